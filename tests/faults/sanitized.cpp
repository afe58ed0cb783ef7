// The workload on two threads at once, for the sanitizers.
#include <cstdio>
#include <thread>

#include "workload.hpp"

int main(int argc, char** argv) try {
  const cumpi::environment env(argc, argv, MPI_THREAD_MULTIPLE);
  const int device = env.device();
  bool right[2] = {};
  const auto work = [device](const cumpi::communicator& comm, bool& verdict) {
    cudaSetDevice(device);
    cumpi::test::workload mine(comm);
    for (int round = 0; round < 3; ++round) mine.run();
    verdict = mine.results_are_right();
  };
  std::thread other(work, env.world().dup(), std::ref(right[1]));
  work(env.world(), right[0]);
  other.join();
  return right[0] && right[1] ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return EXIT_FAILURE;
}
