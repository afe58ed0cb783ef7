// The address range that holds all simulated memory. One sparse memfd backs it, and is mapped twice: once where the
// program's pointers point, closed except for host-visible allocations, and once as a back door for copies and NCCL.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "system.hpp"

namespace cumpi_sim {

inline constexpr std::size_t arena_bytes = 128 * gib;

/// The start of the file, where other ranks read it.
struct process_status {
  std::atomic<std::int64_t> last_active;
};

struct page_range {
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

struct address_arena {
  address_arena();

  [[nodiscard]] bool contains(const void* pointer) const { return offset_of(pointer) < arena_bytes; }
  [[nodiscard]] std::size_t offset_of(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(front);
  }
  [[nodiscard]] std::byte* behind(const void* pointer) const { return back + offset_of(pointer); }
  [[nodiscard]] process_status& status() const { return *reinterpret_cast<process_status*>(back); }

  file_name file;
  std::byte* front;
  std::byte* back;
};

inline const address_arena& arena() { return immortal<address_arena>(); }

/// Maps part of any rank's file over `address`. False if that rank has ended.
bool map_file(std::byte* address, std::size_t bytes, int protection, file_name file, std::size_t offset);

/// Makes the host's crash on device memory say what it is.
void explain_host_faults();

}  // namespace cumpi_sim
