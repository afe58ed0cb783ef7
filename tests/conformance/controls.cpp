// What only the simulator does: its worst cases that end nothing, and its controls.
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cumpi_sim/control.hpp>

#include "job.hpp"

using namespace conformance;

TEST_CASE("fresh memory is poisoned, also where it was used before", "[simulator]") {
  for (int use = 0; use < 2; ++use) {
    const device_array<double> array(1000);
    for (const double value : array.read()) REQUIRE(std::isnan(value));
    ok(cudaMemset(array.data(), 0, array.bytes()));
  }
}

TEST_CASE("a missing dependency gives wrong data", "[simulator]") {
  const owned_stream writer(cudaStreamNonBlocking);
  const device_array<int> value({0});
  cumpi_sim::stream_hold hold(writer);
  ok(cudaMemsetAsync(value.data(), 1, 1, writer));
  CHECK(value.read().front() == 0);
  hold.release();
  ok(cudaStreamSynchronize(writer));
  CHECK(value.read().front() == 1);
}

TEST_CASE("delays let one stream overtake another", "[simulator]") {
  const owned_stream first;
  const owned_stream second;
  const device_array<char> value(1);
  bool overtaken = false;
  for (int attempt = 0; attempt < 2000 && !overtaken; ++attempt) {
    ok(cudaMemsetAsync(value.data(), 1, 1, first));
    ok(cudaMemsetAsync(value.data(), 2, 1, second));
    overtaken = value.read().front() == 1;
  }
  CHECK(overtaken);
}

TEST_CASE("calls, bytes and live objects are counted", "[simulator]") {
  const cumpi_sim::resources before = cumpi_sim::live();
  const auto copies = cumpi_sim::calls("cudaMemcpy*");
  const auto sent = cumpi_sim::bytes("ncclSend");
  {
    const world_communicator comm;
    const owned_stream stream;
    const device_array<int> array({1, 2, 3, 4});
    comm.shift(array.data(), array.data() + 2, 2, stream);
    CHECK(cumpi_sim::live().device_bytes == before.device_bytes + 16);
    CHECK(cumpi_sim::live().streams == before.streams + 1);
    CHECK(cumpi_sim::live().nccl_communicators == before.nccl_communicators + 1);
  }
  CHECK(cumpi_sim::calls("cudaMemcpy*") == copies + 1);
  CHECK(cumpi_sim::bytes("ncclSend") == sent + 8);
  CHECK(cumpi_sim::live().allocations == before.allocations);
  CHECK(cumpi_sim::live().nccl_communicators == before.nccl_communicators);
}

TEST_CASE("any call can be made to fail, once or for good", "[simulator]") {
  const auto before = cumpi_sim::failures();
  int version = 0;
  cumpi_sim::fail("*", 2);
  ok(cudaDeviceSynchronize());
  CHECK(ncclGetVersion(&version) == ncclSystemError);
  ok(ncclGetVersion(&version));
  cumpi_sim::fail_from("cudaDeviceSynchronize");
  for (int call = 0; call < 2; ++call) fails_with(cudaErrorUnknown, cudaDeviceSynchronize());
  cumpi_sim::clear_failures();
  ok(cudaDeviceSynchronize());
  CHECK(cumpi_sim::failures() == before + 3);
}

TEST_CASE("memory runs out at its limit, and a huge allocation is cheap", "[simulator]") {
  void* memory = nullptr;
  cumpi_sim::limit_memory(1000, 0);
  {
    const device_array<char> most(999);
    fails_with(cudaErrorMemoryAllocation, cudaMalloc(&memory, 2));
    fails_with(cudaErrorMemoryAllocation, cudaMallocHost(&memory, 1));
  }
  cumpi_sim::limit_memory(cumpi_sim::unlimited, cumpi_sim::unlimited);
  // More than the machine has, and more than the arena holds unless freed ranges merge.
  for (const std::size_t gibibytes : {100, 110, 120}) const device_array<char> huge(gibibytes << 30U);
}

TEST_CASE("an asynchronous error leaves kernels spinning until the abort", "[simulator]") {
  world_communicator comm;
  const device_array<int> array(2);
  const owned_stream stream;
  {
    const cumpi_sim::stream_hold hold(stream);
    comm.shift(array.data(), array.data() + 1, 1, stream);
    cumpi_sim::raise_nccl_error();
  }
  CHECK(settle(comm) == ncclRemoteError);
  CHECK(is_held_up(stream));
  comm.abort();
  ok(cudaStreamSynchronize(stream));
}

TEST_CASE("creation that a failed peer never joins can be aborted", "[simulator]") {
  use_own_gpu();
  ncclConfig_t options = NCCL_CONFIG_INITIALIZER;
  options.blocking = 0;
  ncclComm_t comm = nullptr;
  if (world_rank() == 1) cumpi_sim::fail("ncclCommInitRankConfig");
  CHECK(ncclCommInitRankConfig(&comm, world_size(), shared_id(), world_rank(), &options) ==
        (world_rank() == 1 ? ncclSystemError : ncclInProgress));
  MPI_Barrier(MPI_COMM_WORLD);
  ok(ncclCommAbort(comm));
}

TEST_CASE("two ranks must both group their first send and receive, or neither", "[simulator]") {
  const world_communicator comm;
  const device_array<int> array(2);
  ok(ncclGroupStart());
  if (comm.rank == 0) ok(ncclSend(array.data(), 1, ncclInt, comm.next, comm, nullptr));
  ok(ncclRecv(array.data() + 1, 1, ncclInt, comm.next, comm, nullptr));
  CHECK(ncclGroupEnd() == ncclInternalError);
}

TEST_CASE("a send to self needs its receive in the same group", "[simulator]") {
  const world_communicator comm;
  const device_array<int> array(1);
  CHECK(ncclSend(array.data(), 1, ncclInt, comm.rank, comm, nullptr) == ncclInvalidUsage);
}

TEST_CASE("one process can drive several GPUs", "[simulator]") {
  ok(cudaSetDevice(1));
  const device_array<int> second({2});
  ok(cudaSetDevice(0));
  const device_array<int> first({1});
  std::vector<ncclComm_t> comms(2);
  ok(ncclCommInitAll(comms.data(), 2, nullptr));
  ok(ncclGroupStart());
  ok(ncclAllReduce(first.data(), first.data(), 1, ncclInt, ncclSum, comms[0], nullptr));
  ok(ncclAllReduce(second.data(), second.data(), 1, ncclInt, ncclSum, comms[1], nullptr));
  ok(ncclGroupEnd());
  for (ncclComm_t comm : comms) ok(ncclCommDestroy(comm));
  CHECK(first.read().front() == 3);
  CHECK(second.read().front() == 3);
}

TEST_CASE("a peer whose GPU is busy is not taken for a deadlock", "[.busy_peer]") {
  const world_communicator comm;
  const device_array<int> values({comm.rank, -1});
  {
    const cumpi_sim::stream_hold hold(nullptr);
    comm.shift(values.data(), values.data() + 1, 1, nullptr);
    if (comm.rank == 0) std::this_thread::sleep_for(std::chrono::seconds(3));
  }
  CHECK(values.read().back() == comm.previous);
}

TEST_CASE("GPUs of two nodes have one bus id, share no memory, and notice a peer's end", "[.two_nodes]") {
  world_communicator comm;
  const device_array<int> array(2);
  const cudaIpcMemHandle_t handle = handle_from_first_rank(array.data());
  void* mapped = nullptr;
  CHECK(cudaIpcOpenMemHandle(&mapped, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess);
  comm.shift(array.data(), array.data() + 1, 1, nullptr);
  ok(cudaDeviceSynchronize());
  if (comm.rank == 0) {
    ok(ncclRecv(array.data(), 1, ncclInt, 1, comm, nullptr));
    while (settle(comm) == ncclSuccess) pause_briefly();
    CHECK(settle(comm) == ncclRemoteError);
  }
  comm.abort();
}

TEST_CASE("a rank that sees no GPU is told so", "[.no_gpu]") {
  int devices = -1;
  CHECK(cudaGetDeviceCount(&devices) == cudaErrorNoDevice);
  CHECK(cudaGetLastError() == cudaErrorNoDevice);
}

TEST_CASE("eager sends finish before their receives", "[.eager_sends]") {
  const world_communicator comm;
  const device_array<int> values({comm.rank, -1});
  comm.shift(values.data(), values.data() + 1, 0, nullptr);
  ok(ncclSend(values.data(), 1, ncclInt, comm.next, comm, nullptr));
  ok(ncclRecv(values.data() + 1, 1, ncclInt, comm.previous, comm, nullptr));
  CHECK(values.read().back() == comm.previous);
}

TEST_CASE("CUMPI_SIM_FAIL picks a call and a rank", "[.injected_failure]") {
  for (int call = 1; call <= 3; ++call) {
    void* memory = nullptr;
    CHECK(cudaMalloc(&memory, 8) == (call == 2 && world_rank() == 1 ? cudaErrorMemoryAllocation : cudaSuccess));
  }
}

TEST_CASE("the executor ends with a process that is killed", "[.killed_rank]") {
  // Any program that loads the simulator gets an executor. This process adopts the orphan, to see it end.
  REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  Dl_info simulator{};
  REQUIRE(dladdr(cumpi_sim::find_controls(), &simulator) != 0);
  const std::string library = simulator.dli_fname;
  const std::string folder = "LD_LIBRARY_PATH=" + library.substr(0, library.rfind('/'));
  const std::string preload = "LD_PRELOAD=" + library.substr(library.rfind('/') + 1);
  const std::array<const char*, 3> variables{folder.c_str(), preload.c_str(), nullptr};
  const std::array<const char*, 4> command{"sh", "-c", "kill -KILL $$", nullptr};
  pid_t shell = 0;
  REQUIRE(posix_spawn(&shell, "/bin/sh", nullptr, nullptr, const_cast<char**>(command.data()),
                      const_cast<char**>(variables.data())) == 0);
  int status = 0;
  REQUIRE(waitpid(shell, &status, 0) == shell);
  CHECK(WTERMSIG(status) == SIGKILL);
  CHECK(wait(nullptr) > 0);
}
