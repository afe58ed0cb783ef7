// Kernel launches, and the entry points that nvcc's generated code calls.
#include <array>
#include <cumpi_sim/shape.hpp>

#include "../core/kernels.hpp"
#include "../core/system.hpp"
#include "call.hpp"
#include "per_thread.hpp"

using namespace cumpi_sim;

namespace {

struct call_configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};

// A stack, since evaluating one launch's arguments may launch another kernel.
struct configuration_stack {
  std::array<call_configuration, 8> entries;
  std::size_t depth;
};

thread_local configuration_stack configurations;

void prepare_kernel(const void* identity) {
  require(identity != nullptr, cudaErrorInvalidDeviceFunction);
  load_kernel(identity);
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* identity, dim3 grid, dim3 block, void** arguments, std::size_t /*shared*/,
                             cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    kernel_launch launch = twin_launch(identity, arguments);
    launch.valid_shape = is_valid_shape(grid, block);
    launch_kernel(launch, handle);
  });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* identity, void** arguments) {
  return cudaLaunchKernel(identity, launch->gridDim, launch->blockDim, arguments, launch->dynamicSmemBytes,
                          launch->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* identity) {
  return runtime_call(__func__, [&] {
    prepare_kernel(identity);
    output(attributes) = {};
    attributes->maxThreadsPerBlock = max_block_threads;
    attributes->binaryVersion = attributes->ptxVersion = 90;
  });
}

cudaError_t cudaFuncSetAttribute(const void* identity, cudaFuncAttribute /*attribute*/, int /*value*/) {
  return runtime_call(__func__, [&] { prepare_kernel(identity); });
}

cudaError_t cudaFuncSetCacheConfig(const void* identity, cudaFuncCache /*preference*/) {
  return runtime_call(__func__, [&] { prepare_kernel(identity); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* identity, int block_threads,
                                                                   std::size_t /*shared*/, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    prepare_kernel(identity);
    output(blocks) = block_threads > 0 ? 2 * static_cast<int>(max_block_threads) / block_threads : 0;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* identity, int block_threads,
                                                          std::size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, identity, block_threads, shared, 0);
}

// The names are nvcc's.
extern "C" {

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* module = nullptr;
  return &module;
}

// Device code is never loaded, so there is nothing to finish, to unload, or to bind a variable to.
void __cudaRegisterFatBinaryEnd(void** /*module*/) {}
void __cudaUnregisterFatBinary(void** /*module*/) {}
void __cudaRegisterVar(void** /*module*/, char* /*host_variable*/, ...) {}
char __cudaInitModule(void** /*module*/) { return 1; }

void __cudaRegisterManagedVar(void** /*module*/, void** /*pointer*/, char* /*address*/, const char* name, ...) {
  refuse("__managed__ variables, such as %s, are not simulated", name);
}

void __cudaRegisterFunction(void** /*module*/, const char* identity, char* /*device_function*/, const char* name, ...) {
  register_kernel(identity, name);
}

cudaError_t __cudaGetKernel(void** kernel, const void* identity) {
  *kernel = const_cast<void*>(identity);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, std::size_t shared,
                               cudaStream_t handle) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, handle);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared, cudaStream_t handle) {
  if (configurations.depth == configurations.entries.size()) return 1;
  configurations.entries[configurations.depth++] = {grid, block, shared, handle};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, cudaStream_t* handle) {
  if (configurations.depth == 0) return cudaErrorMissingConfiguration;
  const call_configuration& pushed = configurations.entries[--configurations.depth];
  *grid = pushed.grid;
  *block = pushed.block;
  *shared = pushed.shared_bytes;
  *handle = pushed.stream;
  return cudaSuccess;
}
}

CUMPI_SIM_PER_THREAD(__cudaLaunchKernel, _ptsz);
