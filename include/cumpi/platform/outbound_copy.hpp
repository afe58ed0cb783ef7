// Copies into memory that another core reads next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "config.hpp"

namespace cumpi::detail {

/// Ordinary stores are twice as fast between cores that share a cache, and stores that bypass the caches between cores
/// that do not. Virtual machines hide which it is and ranks move, so this times both and keeps to the cheaper.
class outbound_copy {
 public:
  /// A release store after it publishes the bytes.
  void operator()(std::byte* to, const std::byte* from, std::size_t bytes) {
#ifdef __x86_64__
    if (bytes >= worth_timing && reinterpret_cast<std::uintptr_t>(to) % line == 0) return timed_copy(to, from, bytes);
#endif
    std::memcpy(to, from, bytes);
  }

#ifdef __x86_64__
 private:
  static constexpr std::size_t line = 64;
  static constexpr std::size_t worth_timing = 16384;
  static constexpr unsigned probe_interval = 17;

  CUMPI_OUTLINE void timed_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    // Bypassing also makes the reader go to main memory, which the writer's time does not show.
    const bool bypass = (3 * bypassing_cost_ < 2 * ordinary_cost_) != (++copies_ % probe_interval == 0);
    const std::uint64_t start = __builtin_ia32_rdtsc();
    const std::size_t streamed = bypass ? bytes / line * line : 0;
    for (std::size_t at = 0; at < streamed; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    std::memcpy(to + streamed, from + streamed, bytes - streamed);
    _mm_sfence();  // release ordering does not cover such stores
    const std::uint64_t sample = (__builtin_ia32_rdtsc() - start) * 1024 / bytes;
    // An interrupt makes one sample far too high, so an estimate falls at once but rises slowly.
    std::uint64_t& cost = bypass ? bypassing_cost_ : ordinary_cost_;
    const std::uint64_t ceiling = cost == 0 ? sample : cost + cost / 4 + 1;
    cost = sample < ceiling ? sample : ceiling;
  }

  std::uint64_t ordinary_cost_ = 0;  // ticks per KiB; 0 until measured
  std::uint64_t bypassing_cost_ = 0;
  unsigned copies_ = 0;
#endif
};

}  // namespace cumpi::detail
