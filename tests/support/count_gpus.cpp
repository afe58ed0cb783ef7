// Prints how many GPUs the CUDA runtime sees, and on the error stream why there are none.
#include <cuda_runtime_api.h>

#include <cstdio>

int main() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result != cudaSuccess) std::fprintf(stderr, "no GPU: %s\n", cudaGetErrorString(result));
  std::printf("%d\n", result == cudaSuccess ? count : 0);
}
