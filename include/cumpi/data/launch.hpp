// The one kernel, which runs a function object for each index. Empty outside .cu files.
#pragma once

#include <cstddef>
#include <type_traits>

#include "../platform/cuda.hpp"

#if defined(__CUDACC__) && !defined(CUMPI_HOST_ONLY)

// Without it, indexing an array in the body would first copy the whole body to each thread's stack.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define CUMPI_GRID_CONSTANT
#else
#define CUMPI_GRID_CONSTANT __grid_constant__
#endif

namespace cumpi::detail {

template <class Body>
__global__ void for_each_index(const CUMPI_GRID_CONSTANT Body body, std::size_t count) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) body(i);
}

template <class Body>
auto kernel_for() {
  void (*const kernel)(Body, std::size_t) = &for_each_index<Body>;
#if defined(__NVCC__) && CUDART_VERSION < 13000
  return reinterpret_cast<const void*>(kernel);  // early CUDA 12 takes no function pointer
#else
  return kernel;
#endif
}

/// Enqueues body(0) to body(count - 1), in no order, on a stream of the current device.
template <class Body>
void launch(stream_handle stream, std::size_t count, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>, "a kernel body is copied to the GPU byte for byte");
  if (count == 0) return;
  constexpr unsigned threads = 256;
  constexpr std::size_t max_blocks = std::size_t{1} << 20U;
  const std::size_t blocks = (count + threads - 1) / threads;
  void* arguments[] = {const_cast<Body*>(&body), &count};
  CUMPI_CALL_CUDA(cudaLaunchKernel, kernel_for<Body>(),
                  dim3(static_cast<unsigned>(blocks < max_blocks ? blocks : max_blocks)), dim3(threads), arguments, 0,
                  stream);
}

/// False if the current device cannot run the kernel.
template <class Body>
bool try_load() {
  cudaFuncAttributes attributes{};
  return CUMPI_TRY_CUDA(cudaFuncGetAttributes, &attributes, kernel_for<Body>());
}

}  // namespace cumpi::detail
#endif
