// MPI_THREAD_MULTIPLE. Catch2's assertions are not thread-safe, so threads only count what is wrong.
#include <atomic>
#include <thread>

#include "cases.hpp"

using namespace cumpi::test;

TEST_CASE("Threads share a communicator for messages, and each has its own for collectives", "[.threads]") {
  int level = 0;
  cuMPI_Query_thread(&level);
  REQUIRE(level == MPI_THREAD_MULTIPLE);
  const ring world;
  constexpr int threads = 3;
  const forgiving_world comms[threads];
  std::vector<ints> out;
  std::vector<ints> in;
  std::vector<ints> spread;
  constexpr int steps = 12;
  for (int job = 0; job < threads * steps; ++job) {
    const int count = sizes[(job + job / steps) % 4];
    const memory kind = job % 5 == 4 ? memory::pageable : default_memory();
    out.push_back(filled(count, job + world.me, kind));
    in.push_back(fresh(count));
    spread.push_back(filled(count, job + world.me, kind));
  }

  std::atomic<int> wrong = 0;
  const auto work = [&](int thread) {
    for (int job = thread * steps; job < (thread + 1) * steps; ++job) {
      const int count = out[job].count();
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Status status{};
      cuMPI_Isend(out[job].data(), count, MPI_INT, world.next, thread, MPI_COMM_WORLD, &request);
      if (job % 3 == 0) {
        MPI_Message matched = MPI_MESSAGE_NULL;
        cuMPI_Mprobe(MPI_ANY_SOURCE, thread, MPI_COMM_WORLD, &matched, &status);
        cuMPI_Mrecv(in[job].data(), count_in(status), MPI_INT, &matched, &status);
      } else {
        cuMPI_Recv(in[job].data(), count, MPI_INT, world.previous, thread, MPI_COMM_WORLD, &status);
      }
      cuMPI_Wait(&request, MPI_STATUS_IGNORE);
      int ranks = 1;
      cuMPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, comms[thread]);
      const int code = cuMPI_Bcast(spread[job].data(), count, MPI_INT, 0, comms[thread]);
      if (code != MPI_SUCCESS || ranks != world.size || count_in(status) != count) ++wrong;
    }
    MPI_Comm copy = MPI_COMM_NULL;
    cuMPI_Comm_dup(comms[thread], &copy);
    cuMPI_Comm_free(&copy);
  };
  std::vector<std::thread> running;
  running.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
  for (std::thread& thread : running) thread.join();

  CHECK(wrong == 0);
  for (int job = 0; job < threads * steps; ++job) {
    CAPTURE(job);
    CHECK(holds(in[job], job + world.previous));
    CHECK(holds(spread[job], job));
  }
}
