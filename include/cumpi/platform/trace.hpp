// NVTX ranges in the domain "cuMPI", for Nsight Systems. Without a profiler each costs one test of a pointer.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "config.hpp"

#if !defined(CUMPI_HOST_ONLY) && !defined(NVTX_DISABLE)
#include <nvtx3/nvToolsExt.h>
#endif

namespace cumpi::detail {

enum class trace_event : std::uint8_t { push, pop, start, end, mark };

/// Null unless a profiler is listening. Going through it also keeps NVTX's code out of most files.
CUMPI_SHARED inline std::uint64_t (*tracer)(trace_event, const char*, const char*, std::uint64_t) = nullptr;

inline bool tracing() { return tracer != nullptr; }

/// Only while tracing. `route` may be null. Starting a range returns its id, which ending it takes.
inline std::uint64_t trace(trace_event event, const char* what, const char* route, std::uint64_t range = 0) {
  return tracer(event, what, route, range);
}

#if defined(CUMPI_HOST_ONLY) || defined(NVTX_DISABLE)

inline void attach_to_profiler() {}

#else

CUMPI_SHARED inline nvtxDomainHandle_t trace_domain = nullptr;

CUMPI_COLD inline std::uint64_t send_to_nvtx(trace_event event, const char* what, const char* route,
                                             std::uint64_t range) {
  char text[96];
  std::snprintf(text, sizeof text, route != nullptr ? "%s by %s" : "%s", what, route);
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = text;
  switch (event) {
    case trace_event::push: nvtxDomainRangePushEx(trace_domain, &attributes); break;
    case trace_event::pop: nvtxDomainRangePop(trace_domain); break;
    case trace_event::start: return nvtxDomainRangeStartEx(trace_domain, &attributes);
    case trace_event::end: nvtxDomainRangeEnd(trace_domain, range); break;
    case trace_event::mark: nvtxDomainMarkEx(trace_domain, &attributes); break;
  }
  return 0;
}

/// NVTX gives no domain unless a profiler is listening.
CUMPI_COLD inline void attach_to_profiler() {
  trace_domain = nvtxDomainCreateA("cuMPI");
  if (trace_domain != nullptr) tracer = send_to_nvtx;
}

#endif

/// The time that the calling thread spends in a call.
class traced_call {
 public:
  explicit traced_call(const char* name) {
    if (tracing()) trace(trace_event::push, name, nullptr);
  }
  traced_call(const traced_call&) = delete;
  traced_call& operator=(const traced_call&) = delete;
  ~traced_call() {
    if (tracing()) trace(trace_event::pop, "", nullptr);
  }
};

}  // namespace cumpi::detail
