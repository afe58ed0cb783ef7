// Hands out opaque handles that are never reused, so a destroyed or made-up one is always recognised.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "calls.hpp"
#include "devices.hpp"
#include "scheduler.hpp"
#include "system.hpp"

namespace cumpi_sim {

template <class Handle, class Object, std::int64_t resources::*Counter>
class handle_table {
 public:
  static Handle add(schedule_lock& /*lock*/, std::shared_ptr<Object> object) {
    auto& table = immortal<handle_table>();
    table.last_ += alignof(std::max_align_t);
    const auto handle = reinterpret_cast<Handle>(table.last_);
    table.objects_[handle] = std::move(object);
    count_live(Counter, 1);
    return handle;
  }

  static std::shared_ptr<Object> find(schedule_lock& /*lock*/, Handle handle) {
    const auto& objects = immortal<handle_table>().objects_;
    const auto entry = objects.find(handle);
    require(entry != objects.end(), cudaErrorInvalidResourceHandle);
    return entry->second;
  }

  static void remove(schedule_lock& /*lock*/, Handle handle) {
    require(immortal<handle_table>().objects_.erase(handle) == 1, cudaErrorInvalidResourceHandle);
    count_live(Counter, -1);
  }

  static void remove_all_on(schedule_lock& lock, int device) {
    for (const auto& [handle, object] : all(lock)) {
      if (object->device == device) remove(lock, handle);
    }
  }

  static std::map<Handle, std::shared_ptr<Object>> all(schedule_lock& /*lock*/) {
    return immortal<handle_table>().objects_;
  }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  std::uintptr_t last_ = kib;
};

}  // namespace cumpi_sim
