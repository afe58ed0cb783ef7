// What every simulated runtime call does around its own work.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "../core/calls.hpp"
#include "../core/devices.hpp"

namespace cumpi_sim {

/// Counts the call, fails it if it must, and keeps the thread's last error.
cudaError_t run_call(call_site& site, cudaError_t (*invoke)(const void* body), const void* body);

/// `body` fails by throwing cuda_failure. It may return a result that is no error, such as cudaErrorNotReady.
template <class Body>
cudaError_t runtime_call(const char* name, const Body& body) {
  static call_site& site = site_named(name);
  const auto invoke = [](const void* erased) {
    if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
      (*static_cast<const Body*>(erased))();
      return cudaSuccess;
    } else {
      return (*static_cast<const Body*>(erased))();
    }
  };
  return run_call(site, invoke, &body);
}

/// The place for a result, which must not be null.
template <class Value>
Value& output(Value* pointer) {
  if (pointer == nullptr) throw cuda_failure{cudaErrorInvalidValue};
  return *pointer;
}

/// Begins a call that changes the device's memory map. It is barred during capture, and waits for NCCL's kernels.
int begin_mapping_call();

}  // namespace cumpi_sim
