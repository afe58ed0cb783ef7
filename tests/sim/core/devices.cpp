#include "devices.hpp"

#include <array>
#include <atomic>
#include <cstdlib>

#include "calls.hpp"
#include "settings.hpp"

namespace cumpi_sim {
namespace {

std::array<std::atomic<bool>, max_gpus> contexts{};
std::array<std::array<std::atomic<bool>, max_gpus>, max_gpus> peer_access{};
std::atomic<cudaError_t> first_fault{cudaSuccess};
std::atomic<bool> unloading{false};

}  // namespace

int device_count() { return static_cast<int>(config().visible_gpus.size()); }

void require_device(int device) { require(device >= 0 && device < device_count(), cudaErrorInvalidDevice); }

int gpu_of(int device) {
  require_device(device);
  return config().visible_gpus[device];
}

int selected_device() { return this_thread().selected; }

void select_device(int device) {
  create_context(device);
  this_thread().selected = this_thread().bound = device;
}

int bind_context() {
  require(device_fault() == cudaSuccess, device_fault());
  select_device(selected_device());
  return selected_device();
}

void create_context(int device) {
  require_device(device);
  if (has_context(device) || contexts[device].exchange(true)) return;
  count_live(&resources::contexts, 1);
  ++site_named("context").calls;
}

void destroy_context(int device) {
  for (auto& enabled : peer_access[device]) enabled = false;
  if (contexts[device].exchange(false)) count_live(&resources::contexts, -1);
}

bool has_context(int device) { return contexts[device]; }

int bound_device() { return this_thread().bound; }

bool can_reach(int device, int owner) { return device == owner || peer_access[device][owner]; }

bool exchange_peer_access(int device, int owner, bool enabled) { return peer_access[device][owner].exchange(enabled); }

void set_device_fault(cudaError_t fault) {
  cudaError_t none = cudaSuccess;
  first_fault.compare_exchange_strong(none, fault);
}

cudaError_t device_fault() { return first_fault; }

bool runtime_is_unloading() {
  static const bool watching = std::atexit([] { unloading = true; }) == 0;
  return watching && unloading;
}

thread_state& this_thread() {
  thread_local thread_state state;
  return state;
}

}  // namespace cumpi_sim
