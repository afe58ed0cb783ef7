// Device memory shared between the ranks of a node.
#include "job.hpp"

using namespace conformance;

TEST_CASE("a handle names a whole allocation, which other processes can open repeatedly", "[ipc]") {
  use_own_gpu();
  const device_array<int> array(sequence(1 << 20));
  const cudaIpcMemHandle_t handle = handle_from_first_rank(array.data() + 64);
  void* first = nullptr;
  void* second = nullptr;
  if (world_rank() == 0) {
    CHECK(cudaIpcOpenMemHandle(&first, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess);
    cudaGetLastError();
  } else if (world_rank() == 1) {
    ok(cudaIpcOpenMemHandle(&first, handle, cudaIpcMemLazyEnablePeerAccess));
    ok(cudaIpcOpenMemHandle(&second, handle, cudaIpcMemLazyEnablePeerAccess));
    CHECK(first == second);
    ok(cudaIpcCloseMemHandle(second));
    ok(cudaMemcpy(first, array.data() + 500, sizeof(int), cudaMemcpyDefault));
    ok(cudaDeviceSynchronize());
    ok(cudaIpcCloseMemHandle(first));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(array.read().front() == (world_rank() == 0 ? 500 : 0));
}
