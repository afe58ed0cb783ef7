// How a program that uses the typed API begins and ends. The argument names the case.
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <stdexcept>
#include <string_view>

#ifndef CUMPI_HOST_ONLY
#include <cumpi_sim/control.hpp>
#endif

namespace {

int adopts(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  bool right = true;
  for (int round = 0; round < 2; ++round) {
    const cumpi::environment env(argc, argv);
    right = right && !env.owns_mpi() && env.world().allreduce(1, cumpi::sum) == env.world().size();
  }
  int finalized = 0;
  MPI_Finalized(&finalized);
  MPI_Finalize();
  return right && finalized == 0 ? 0 : 1;
}

int outlives(int argc, char** argv) {
  cumpi::buffer<double> data;
  cumpi::communicator copy;
  cumpi::persistent_request unused;
  {
    const cumpi::environment env(argc, argv);
    data = cumpi::buffer<double>(1000);
    data.fill(2);
    copy = env.world().dup();
    copy.on(nullptr).allreduce(data, cumpi::max);
    copy.on(nullptr).synchronize();
    unused = copy.send_init(data, 0);
  }
  try {
    copy.allreduce(data, cumpi::sum);
  } catch (const cumpi::error& failure) {
    std::puts(failure.what());
    return data.to_vector().back() == 2 ? 0 : 1;
  }
  return 1;
}

/// With `alone`, the other ranks wait for a message that rank 0 never sends.
int throws(int argc, char** argv, bool alone, bool sending) {
  try {
    const cumpi::environment env(argc, argv);
    const cumpi::communicator world = env.world();
    cumpi::buffer<int> data(1 << 18);
    cumpi::request open;
    if (alone && world.rank() != 0) world.recv(data, 0, 1);
    if (alone) open = sending ? world.issend(data, 1, 2) : world.irecv(data, 1, 2);
    throw std::runtime_error("the program's own error");
  } catch (const std::runtime_error& failure) {
    std::puts(failure.what());
  }
  return 0;
}

#ifndef CUMPI_HOST_ONLY
/// The simulator breaks NCCL under a waiting kernel. The job must end with the cause, and not hang.
int loses_nccl(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::stream_communicator queued = env.world().on(nullptr);
  cumpi::buffer<int> data(4);
  queued.allreduce(data, cumpi::sum);
  queued.synchronize();
  cumpi_sim::stream_hold hold(queued.stream());
  queued.allreduce(data, cumpi::sum);
  cumpi_sim::raise_nccl_error();
  hold.release();
  try {
    queued.synchronize();
  } catch (const cumpi::error& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    env.world().abort();
  }
  return 0;
}
#endif

}  // namespace

int main(int argc, char** argv) {
  const std::string_view wanted = argc > 1 ? argv[1] : "";
  if (wanted == "adopts") return adopts(argc, argv);
  if (wanted == "outlives") return outlives(argc, argv);
  if (wanted == "all_throw") return throws(argc, argv, false, false);
  if (wanted == "one_throws_receiving") return throws(argc, argv, true, false);
  if (wanted == "one_throws_sending") return throws(argc, argv, true, true);
#ifndef CUMPI_HOST_ONLY
  if (wanted == "loses_nccl") return loses_nccl(argc, argv);
#endif
  return 2;
}
