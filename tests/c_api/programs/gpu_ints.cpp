#include "gpu_ints.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#ifndef CUMPI_HOST_ONLY
#include <cuda_runtime_api.h>
#endif

void expect(int holds, const char* text, const char* file, int line) {
  if (holds != 0) return;
  std::fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
  std::_Exit(EXIT_FAILURE);
}

int count_gpus() {
  int gpus = 0;
#ifndef CUMPI_HOST_ONLY
  if (cudaGetDeviceCount(&gpus) != cudaSuccess) return 0;
#endif
  return gpus;
}

void use_gpu_of([[maybe_unused]] int rank) {
#ifndef CUMPI_HOST_ONLY
  if (count_gpus() > 0) EXPECT(cudaSetDevice(rank % count_gpus()) == cudaSuccess);
#endif
}

int* make_ints(int value) {
  int* values = new int[INTS];
  std::fill_n(values, INTS, value);
#ifndef CUMPI_HOST_ONLY
  if (count_gpus() > 0) {
    void* device = nullptr;
    EXPECT(cudaMalloc(&device, sizeof(int) * INTS) == cudaSuccess);
    EXPECT(cudaMemcpy(device, values, sizeof(int) * INTS, cudaMemcpyHostToDevice) == cudaSuccess);
    delete[] values;
    return static_cast<int*>(device);
  }
#endif
  return values;
}

int all_are(const int* values, int value) {
  std::vector<int> copy(INTS);
#ifndef CUMPI_HOST_ONLY
  if (count_gpus() > 0) {
    EXPECT(cudaMemcpy(copy.data(), values, sizeof(int) * INTS, cudaMemcpyDeviceToHost) == cudaSuccess);
    values = copy.data();
  }
#endif
  return std::count(values, values + INTS, value) == INTS ? 1 : 0;
}

void free_ints(int* values) {  // NOLINT(readability-non-const-parameter)
#ifndef CUMPI_HOST_ONLY
  if (count_gpus() > 0) return EXPECT(cudaFree(values) == cudaSuccess);
#endif
  delete[] values;
}
