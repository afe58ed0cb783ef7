// Each case is a program that the simulator must end, with the report that CMakeLists.txt expects.
#include "job.hpp"

using namespace conformance;

namespace {

// Two ranks that have made first contact in both directions.
struct connected_pair {
  connected_pair() {
    comm.shift(buffer(0), buffer(1), 1, stream);
    ok(cudaStreamSynchronize(stream));
  }
  ~connected_pair() {
    cudaDeviceSynchronize();
    MPI_Barrier(MPI_COMM_WORLD);
  }

  [[nodiscard]] int* buffer(int index) const { return array.data() + index * std::size_t{8}; }
  void send(int index, std::size_t count = 8) const {
    ok(ncclSend(buffer(index), count, ncclInt, comm.next, comm, stream));
  }
  void receive(int index) const { ok(ncclRecv(buffer(index), 8, ncclInt, comm.next, comm, stream)); }

  const world_communicator comm;
  const owned_stream stream;
  const device_array<int> array{sequence(32)};
  const bool first = comm.rank == 0;
};

}  // namespace

TEST_CASE("host code reads device memory", "[.host_access]") {
  const device_array<int> array({1});
  CHECK(*array.data() == 1);
}

TEST_CASE("a plain MPI is given device memory", "[.mpi_access]") {
  const device_array<int> array({1});
  MPI_Bcast(array.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
}

TEST_CASE_METHOD(connected_pair, "both ranks send before they receive", "[.sends_first]") {
  send(0);
  receive(1);
}

TEST_CASE_METHOD(connected_pair, "a receive holds up a send in another stream", "[.serial_communicator]") {
  const owned_stream other;
  receive(0);
  ok(ncclSend(buffer(1), 8, ncclInt, comm.next, comm, other));
}

TEST_CASE_METHOD(connected_pair, "a group needs its second round to finish its first", "[.one_round_at_a_time]") {
  if (first) {
    ok(ncclGroupStart());
    send(0);
    send(1);
    receive(2);
    ok(ncclGroupEnd());
  } else {
    receive(0);
    receive(1);
    send(2);
  }
}

TEST_CASE_METHOD(connected_pair, "cudaFree comes between a receive and its send", "[.free_while_receiving]") {
  void* doomed = nullptr;
  ok(cudaMalloc(&doomed, 1));
  if (first) {
    receive(0);
    ok(cudaFree(doomed));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (!first) send(0);
}

TEST_CASE("a first send waits for a peer that is in a barrier", "[.first_contact]") {
  const world_communicator comm;
  const device_array<int> array(1);
  if (comm.rank == 0) ok(ncclSend(array.data(), 1, ncclInt, 1, comm, nullptr));
  MPI_Barrier(MPI_COMM_WORLD);
  if (comm.rank == 1) ok(ncclRecv(array.data(), 1, ncclInt, 0, comm, nullptr));
}

TEST_CASE("creation waits for a peer that is in a barrier", "[.creation]") {
  use_own_gpu();
  const ncclUniqueId id = shared_id();
  ncclComm_t comm = nullptr;
  if (world_rank() == 0) ok(ncclCommInitRank(&comm, 2, id, 0));
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() == 1) ok(ncclCommInitRank(&comm, 2, id, 1));
}

TEST_CASE_METHOD(connected_pair, "a receive is larger than its send", "[.mismatched_sizes]") {
  if (first) send(0, 7);
  if (!first) receive(0);
}

TEST_CASE_METHOD(connected_pair, "ranks disagree on a collective's count", "[.mismatched_collective]") {
  ok(ncclAllReduce(buffer(0), buffer(0), first ? 8 : 7, ncclInt, ncclSum, comm, stream));
}

TEST_CASE_METHOD(connected_pair, "NCCL is given pageable memory", "[.pageable_pointer]") {
  std::vector<int> pageable(8);
  ok(ncclAllReduce(pageable.data(), buffer(0), 8, ncclInt, ncclSum, comm, stream));
}

TEST_CASE_METHOD(connected_pair, "NCCL is given another GPU's memory", "[.foreign_pointer]") {
  ok(cudaSetDevice(comm.next));
  const device_array<int> foreign(8);
  ok(ncclAllReduce(foreign.data(), buffer(0), 8, ncclInt, ncclSum, comm, stream));
}

TEST_CASE("a communicator is destroyed before a graph that captured it", "[.graph_outlives_communicator]") {
  world_communicator comm;
  const owned_stream stream;
  const device_array<int> array(2);
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  comm.shift(array.data(), array.data() + 1, 1, stream);
  const captured_graph graph(stream);
  ok(ncclCommDestroy(comm));
}

TEST_CASE("memory is freed while another rank has it open", "[.free_while_imported]") {
  const device_array<int> array(1);
  const cudaIpcMemHandle_t handle = handle_from_first_rank(array.data());
  void* mapped = nullptr;
  if (world_rank() == 1) ok(cudaIpcOpenMemHandle(&mapped, handle, cudaIpcMemLazyEnablePeerAccess));
  MPI_Barrier(MPI_COMM_WORLD);
}
