// Included first in a .cu file that host-cuda has rewritten: its kernels become host functions, which the simulator
// calls once for each thread of the grid.
#pragma once

#define CUMPI_SIM_HOST_CUDA 1

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "device_functions.hpp"
#include "interface.hpp"
#include "shape.hpp"
#include "typed_calls.hpp"

// cuRAND declares constants of these names for host code, and only its Mersenne twister uses them.
#if __has_include(<curand_mtgp32_kernel.h>)
#define blockDim curand_block_dim
#define threadIdx curand_thread_idx
#include <curand_mtgp32_kernel.h>
#undef blockDim
#undef threadIdx
#undef QUALIFIERS
#endif

inline thread_local uint3 threadIdx;
inline thread_local uint3 blockIdx;
inline thread_local dim3 blockDim;
inline thread_local dim3 gridDim;

namespace cumpi_sim {

struct launch_shape {
  const char* name;
  dim3 grid;
  dim3 block;
  cudaStream_t stream;
};

template <class Call>
struct grid_of_calls {
  dim3 grid;
  dim3 block;
  Call call;

  static void run(const void* parameters, std::size_t first, std::size_t last) {
    const auto& self = *static_cast<const grid_of_calls*>(parameters);
    gridDim = self.grid;
    blockDim = self.block;
    blockIdx = position_in(self.grid, first / size_of(self.block));
    threadIdx = position_in(self.block, first % size_of(self.block));
    for (std::size_t thread = first; thread < last; ++thread) {
      self.call();
      if (step_wraps(threadIdx, self.block)) step_wraps(blockIdx, self.grid);
    }
  }
};

/// `kernel` tells kernels apart for lazy loading; null if it has no address.
template <class Call>
cudaError_t launch_grid(const launch_shape& shape, const void* kernel, const Call& call) {
  if (find_controls() == nullptr) {
    std::fputs("this program's kernels were compiled for the host, so it runs only on the simulator\n", stderr);
    std::abort();
  }
  cudaStream_t stream = shape.stream;
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (stream == nullptr) stream = cudaStreamPerThread;
#endif
  const grid_of_calls<Call> parameters{shape.grid, shape.block, call};
  const kernel_function run = grid_of_calls<Call>::run;
  return static_cast<cudaError_t>(find_controls()->launch(
      {shape.name, kernel != nullptr ? kernel : reinterpret_cast<const void*>(run), run, &parameters, sizeof parameters,
       size_of(shape.grid) * size_of(shape.block), is_valid_shape(shape.grid, shape.block)},
      stream));
}

/// Converts the arguments on the host, as a real launch does.
template <class... Parameters>
auto launcher_of(const launch_shape& shape, void (*kernel)(Parameters...)) {
  return [=](Parameters... arguments) {
    return launch_grid(shape, reinterpret_cast<const void*>(kernel), [=] { kernel(arguments...); });
  };
}

struct address_probe {
  template <class... Parameters>
  auto operator()(void (*kernel)(Parameters...)) const {
    return kernel;
  }
};

/// What kernel<<<grid, block, shared, stream>>> becomes.
template <class Find, class Call>
auto configure(const char* name, Find find, Call call, dim3 grid, dim3 block, std::size_t /*shared*/ = 0,
               cudaStream_t stream = nullptr) {
  const launch_shape shape{name, grid, block, stream};
  if constexpr (std::is_invocable_v<Find, address_probe>) {
    return launcher_of(shape, find(address_probe{}));
  } else {
    return [=](auto... arguments) { launch_grid(shape, nullptr, [=] { call(arguments...); }); };
  }
}

template <class... Parameters, std::size_t... Index>
cudaError_t launch_with(const launch_shape& shape, void (*kernel)(Parameters...), [[maybe_unused]] void** arguments,
                        std::index_sequence<Index...> /*indices*/) {
  return launcher_of(shape, kernel)(*static_cast<Parameters*>(arguments[Index])...);
}

}  // namespace cumpi_sim

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared*/ = 0, cudaStream_t stream = nullptr) {
  return cumpi_sim::launch_with({"given to cudaLaunchKernel", grid, block, stream}, kernel, arguments,
                                std::index_sequence_for<Parameters...>{});
}

// __CUDACC__ does not stay defined, since the toolkit's headers would take it for nvcc.
#if __has_include(<cumpi/data/launch.hpp>) && __has_include(<mpi.h>)
#include <cumpi/platform/cuda.hpp>
#define __CUDACC__
#include <cumpi/data/launch.hpp>
#undef __CUDACC__
#endif
