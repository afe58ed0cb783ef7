// Questions put to the CUDA driver directly, because the runtime would create a context to answer them.
#pragma once

#include "cuda.hpp"

namespace cumpi::detail {

/// Where a pointer lives, and where the CUDA allocation around it ends.
struct allocation {
  location where;
  const std::byte* end = nullptr;
};

#ifdef CUMPI_HOST_ONLY

inline int visible_gpus() { return 0; }
inline allocation allocation_at(const void*) { return {}; }
inline bool is_one_mapped_allocation(const std::byte*, std::size_t) { return false; }
inline bool thread_has_context() { return false; }
inline bool device_has_context(int) { return false; }

#else

struct cuda_driver {
  int gpus = 0;
  decltype(&cuPointerGetAttributes) pointer_attributes = nullptr;
  decltype(&cuMemGetAddressRange) mapping_around = nullptr;
  decltype(&cuCtxGetCurrent) current_context = nullptr;
  decltype(&cuDevicePrimaryCtxGetState) context_state = nullptr;

  CUMPI_COLD cuda_driver() {
    const cudaError_t code = cudaGetDeviceCount(&gpus);
    if (code == cudaErrorNoDevice || code == cudaErrorInsufficientDriver || code == cudaErrorStubLibrary) {
      cudaGetLastError();
      gpus = 0;
      return;
    }
    check_cuda(code, "cudaGetDeviceCount");
    pointer_attributes = reinterpret_cast<decltype(pointer_attributes)>(find("cuPointerGetAttributes"));
    mapping_around = reinterpret_cast<decltype(mapping_around)>(find("cuMemGetAddressRange"));
    current_context = reinterpret_cast<decltype(current_context)>(find("cuCtxGetCurrent"));
    context_state = reinterpret_cast<decltype(context_state)>(find("cuDevicePrimaryCtxGetState"));
  }

  CUMPI_COLD static void* find(const char* name) {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    CUMPI_CALL_CUDA(cudaGetDriverEntryPointByVersion, name, &function, 12000, cudaEnableDefault, nullptr);
#else
    CUMPI_CALL_CUDA(cudaGetDriverEntryPoint, name, &function, cudaEnableDefault, nullptr);
#endif
    if (function == nullptr) fail_in(name, MPI_ERR_OTHER, "the CUDA driver lacks this function");
    return function;
  }
};

inline const cuda_driver& driver() {
  static const cuda_driver loaded;
  return loaded;
}

inline int visible_gpus() { return driver().gpus; }

/// Registered host memory may have another address in a kernel, and then counts as pageable.
inline bool has_one_address(const void* pinned) {
  const auto on_host = reinterpret_cast<CUdeviceptr>(pinned);
  CUdeviceptr on_gpu = 0;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
  void* value = &on_gpu;
  return driver().pointer_attributes(1, &name, &value, on_host) == CUDA_SUCCESS && on_gpu == on_host;
}

CUMPI_OUTLINE inline allocation allocation_at(const void* pointer) {
  const cuda_driver& cuda = driver();
  if (cuda.gpus == 0 || pointer == nullptr) return {};
  unsigned type = 0;
  unsigned managed = 0;
  int device = -1;
  CUdeviceptr start = 0;
  std::size_t size = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&type, &managed, &device, &start, &size};
  const CUresult code = cuda.pointer_attributes(5, names, values, reinterpret_cast<CUdeviceptr>(pointer));
  if (code == CUDA_ERROR_DEINITIALIZED) return {};  // MPI calls from exit handlers
  if (code != CUDA_SUCCESS) fail_in("cuPointerGetAttributes", MPI_ERR_OTHER, "CUDA driver error %d", code);
  const auto* end = reinterpret_cast<const std::byte*>(start + size);
  if (managed != 0) return {{memory_kind::managed, device < 0 ? current_device() : device}, end};
  if (type == CU_MEMORYTYPE_DEVICE) return {{memory_kind::device, device}, end};
  if (type == CU_MEMORYTYPE_HOST && has_one_address(pointer)) return {{memory_kind::pinned, -1}, end};
  return {};
}

/// Whether one copy may cover all these device bytes. A range from cuMemAddressReserve can have holes.
CUMPI_COLD inline bool is_one_mapped_allocation(const std::byte* first, std::size_t bytes) {
  if (allocation_at(first).end < first + bytes) return false;
  const auto end = reinterpret_cast<CUdeviceptr>(first + bytes);
  for (auto next = reinterpret_cast<CUdeviceptr>(first); next < end;) {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    if (driver().mapping_around(&start, &size, next) != CUDA_SUCCESS || start + size <= next) return false;
    next = start + size;
  }
  return true;
}

/// Whether this thread has chosen or used a GPU.
inline bool thread_has_context() {
  CUcontext context = nullptr;
  return visible_gpus() > 0 && driver().current_context(&context) == CUDA_SUCCESS && context != nullptr;
}

/// False before first use, and again after cudaDeviceReset.
inline bool device_has_context(int device) {
  unsigned flags = 0;
  int active = 0;
  return driver().context_state(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

#endif

inline location locate(const void* pointer) { return allocation_at(pointer).where; }

/// Makes the default stream of `device` wait for what is now in that of this thread's GPU, if that is another.
CUMPI_OUTLINE inline void join_default_streams(int device) {
  if (!thread_has_context() || current_device() == device) return;
  const event_handle point = create_event();
  record_event(point, per_thread_stream());
  const device_scope scope(device);
  enqueue_event_wait(per_thread_stream(), point);
  destroy_event(point);
}

}  // namespace cumpi::detail
