// An NCCL communicator of all ranks. MPI only carries its id.
#pragma once

#include <mpi.h>
#include <nccl.h>

#include "fixtures.hpp"
#include "support/world.hpp"

namespace conformance {

using cumpi::test::world_rank;
using cumpi::test::world_size;

inline void ok(ncclResult_t result, int line = __builtin_LINE()) {
  INFO("called from line " << line << ": " << ncclGetLastError(nullptr));
  REQUIRE(result == ncclSuccess);
}

inline void use_own_gpu() {
  int devices = 0;
  ok(cudaGetDeviceCount(&devices));
  ok(cudaSetDevice(world_rank() % devices));
}

inline ncclUniqueId shared_id() {
  ncclUniqueId id{};
  if (world_rank() == 0) ok(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  return id;
}

inline cudaIpcMemHandle_t handle_from_first_rank(void* memory) {
  cudaIpcMemHandle_t handle{};
  ok(cudaIpcGetMemHandle(&handle, memory));
  MPI_Bcast(&handle, sizeof handle, MPI_BYTE, 0, MPI_COMM_WORLD);
  return handle;
}

class world_communicator : not_copyable {
 public:
  world_communicator() {
    use_own_gpu();
    ok(ncclCommInitRank(&handle_, size, shared_id(), rank));
  }
  ~world_communicator() { ncclCommDestroy(handle_); }
  operator ncclComm_t() const { return handle_; }

  void abort() {
    ok(ncclCommAbort(handle_));
    handle_ = nullptr;
  }

  /// Sends to the next rank and receives from the one before, in one group.
  void shift(const int* out, int* in, std::size_t count, cudaStream_t stream) const {
    ok(ncclGroupStart());
    ok(ncclSend(out, count, ncclInt, next, handle_, stream));
    ok(ncclRecv(in, count, ncclInt, previous, handle_, stream));
    ok(ncclGroupEnd());
  }

  const int rank = world_rank();
  const int size = world_size();
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;

 private:
  ncclComm_t handle_ = nullptr;
};

/// Waits until a non-blocking communicator has a result.
inline ncclResult_t settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) ok(ncclCommGetAsyncError(comm, &state));
  return state;
}

}  // namespace conformance
