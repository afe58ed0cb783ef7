// Allocations in the arena, other ranks' allocations mapped into it, and registered host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "arena.hpp"

namespace cumpi_sim {

enum class memory_kind { device, pool, imported, managed, pinned, registered, mirror };

struct allocation {
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  memory_kind kind = memory_kind::device;
  int device = 0;
  unsigned flags = 0;
  /// Never reused.
  std::uint64_t id = 0;
  page_range pages;
  /// For a mirror, the registered memory that it shows to kernels.
  std::byte* original = nullptr;
  bool closed_to_kernels = false;

  [[nodiscard]] bool on_host() const { return kind >= memory_kind::pinned; }
  [[nodiscard]] bool device_only() const { return !on_host() && kind != memory_kind::managed; }
  [[nodiscard]] bool holds(const void* pointer, std::size_t count) const {
    return count <= bytes - static_cast<std::size_t>(static_cast<const std::byte*>(pointer) - start);
  }
};

/// What another rank needs to map an allocation.
struct exported_memory {
  file_name file;
  page_range pages;
  std::size_t bytes = 0;
  std::uint64_t id = 0;
  int node = 0;
};

/// Lies in the closed page after an allocation, which its importers map too.
struct export_record {
  std::uint64_t id;
  std::atomic<int> importers;
};

inline export_record& export_record_of(page_range pages) {
  return *reinterpret_cast<export_record*>(arena().back + pages.offset + pages.bytes);
}

/// Nothing for pageable memory.
std::optional<allocation> find_allocation(const void* pointer);
std::vector<allocation> allocations_on(int device);

/// Where the simulator itself can read and write the memory that the program calls `pointer`.
std::byte* back_door(const void* pointer);

void* allocate(memory_kind kind, std::size_t bytes, int device, unsigned flags = 0);
void* import_memory(const exported_memory& source, int device);
void register_memory(void* start, std::size_t bytes, int device, unsigned flags);
/// Memory for kernels alone that stands for `original`.
allocation allocate_mirror(std::byte* original, std::size_t bytes, int device);
/// Undoes any of the four.
void release(const allocation& block);

/// Lasts as long as a kernel, and closes to the executor the memory that no running kernel's device can reach.
class kernel_on_device {
 public:
  explicit kernel_on_device(int device);
  kernel_on_device(const kernel_on_device&) = delete;
  kernel_on_device& operator=(const kernel_on_device&) = delete;
  ~kernel_on_device();

 private:
  int device_;
};

void set_memory_limits(std::size_t device_bytes, std::size_t pinned_bytes);
std::size_t device_capacity();
std::size_t device_bytes_free(int device);

}  // namespace cumpi_sim
