#include "mirrors.hpp"

#include <map>
#include <mutex>
#include <vector>

namespace cumpi_sim {
namespace {

using mirror_word = std::atomic<std::uint64_t>;

struct mirror {
  allocation block;
  /// What both sides held when they last agreed.
  std::vector<std::uint64_t> agreed;
};

struct mirror_table {
  std::mutex mutex;
  std::map<std::uint64_t, mirror> by_registration;
};

std::uint64_t mask_of_changed_bytes(std::uint64_t difference) {
  std::uint64_t mask = 0;
  for (std::uint64_t byte = 0xFF; byte != 0; byte <<= 8U) mask |= (difference & byte) != 0 ? byte : 0;
  return mask;
}

void reconcile(mirror_word& host, mirror_word& device, std::uint64_t& agreed) {
  std::uint64_t on_device = device;
  std::uint64_t on_host = host;
  if (on_device != agreed) {
    const std::uint64_t mask = mask_of_changed_bytes(on_device ^ agreed);
    while (!host.compare_exchange_weak(on_host, (on_host & ~mask) | (on_device & mask))) continue;
    agreed = on_device;
    on_host = host;
  }
  if (on_host != agreed && device.compare_exchange_strong(on_device, on_host)) agreed = on_host;
}

}  // namespace

void* mirrored_address(const allocation& registered, const void* pointer) {
  auto& table = immortal<mirror_table>();
  const std::lock_guard lock(table.mutex);
  if (table.by_registration.count(registered.id) == 0) {
    // It starts as the original is aligned, and covers whole words.
    const std::size_t lead = reinterpret_cast<std::uintptr_t>(registered.start) % 256;
    const std::size_t bytes = round_up(lead + registered.bytes, sizeof(mirror_word));
    const allocation block = allocate_mirror(registered.start - lead, bytes, registered.device);
    table.by_registration[registered.id] = {block, std::vector<std::uint64_t>(bytes / sizeof(mirror_word))};
  }
  const allocation& block = table.by_registration[registered.id].block;
  return block.start + (static_cast<const std::byte*>(pointer) - block.original);
}

void drop_mirror(const allocation& registered) {
  auto& table = immortal<mirror_table>();
  const std::lock_guard lock(table.mutex);
  if (const auto entry = table.by_registration.extract(registered.id)) release(entry.mapped().block);
}

bool reconcile_mirrors() {
  auto& table = immortal<mirror_table>();
  const std::lock_guard lock(table.mutex);
  for (auto& entry : table.by_registration) {
    auto& [block, agreed] = entry.second;
    auto* const host = reinterpret_cast<mirror_word*>(block.original);
    auto* const device = reinterpret_cast<mirror_word*>(arena().behind(block.start));
    for (std::size_t i = 0; i < agreed.size(); ++i) reconcile(host[i], device[i], agreed[i]);
  }
  return !table.by_registration.empty();
}

}  // namespace cumpi_sim
