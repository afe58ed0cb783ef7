// Devices, their contexts, and the errors that belong to a thread or to the whole process.
#pragma once

#include <cuda_runtime_api.h>

namespace cumpi_sim {

/// Thrown inside a simulated call, and returned from it.
struct cuda_failure {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw cuda_failure{otherwise};
}

int device_count();
void require_device(int device);
/// The GPU of this node behind an ordinal.
int gpu_of(int device);

/// This thread's choice; asking creates no context.
int selected_device();
void select_device(int device);

/// The selected device, whose context is created if need be and made this thread's.
int bind_context();
void create_context(int device);
void destroy_context(int device);
bool has_context(int device);
/// The device whose context is current on this thread, or -1.
int bound_device();

/// Whether kernels on `device` may use the memory of `owner`. The setter returns the old value.
bool can_reach(int device, int owner);
bool exchange_peer_access(int device, int owner, bool enabled);

/// A device fault is permanent for the process.
void set_device_fault(cudaError_t fault);
cudaError_t device_fault();

/// True once exit handlers have passed the point of the first CUDA call.
bool runtime_is_unloading();

struct thread_state {
  int selected = 0;
  int bound = -1;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool in_host_function = false;
  /// Set during a _ptsz or _ptds call, in which stream 0 is the per-thread stream.
  bool per_thread_default = false;
};

thread_state& this_thread();

}  // namespace cumpi_sim
