// Derives the variant of a call that code compiled with a per-thread default stream links to.
#pragma once

#include "../core/devices.hpp"

namespace cumpi_sim {

template <auto Function, class... Arguments>
cudaError_t with_per_thread_default(Arguments... arguments) {
  this_thread().per_thread_default = true;
  const cudaError_t result = Function(arguments...);
  this_thread().per_thread_default = false;
  return result;
}

}  // namespace cumpi_sim

// An indirect function gives a template's instance a C name without repeating its parameters. The second macro first
// expands names that CUDA's headers redefine.
#define CUMPI_SIM_PER_THREAD_EXPANDED(name, suffix)                                                          \
  extern "C" auto resolve_##name()->decltype(&(name)) { return cumpi_sim::with_per_thread_default<(name)>; } \
  extern "C" [[gnu::ifunc("resolve_" #name)]] decltype(name) name##suffix
#define CUMPI_SIM_PER_THREAD(name, suffix) CUMPI_SIM_PER_THREAD_EXPANDED(name, suffix)
