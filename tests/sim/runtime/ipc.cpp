// Sharing device memory between the ranks of a node.
#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

#include "../core/memory.hpp"
#include "../core/scheduler.hpp"
#include "../core/settings.hpp"
#include "call.hpp"

using namespace cumpi_sim;

namespace {

struct ipc_mapping {
  exported_memory source;
  allocation block;
  int references = 0;
};

struct ipc_mappings {
  std::mutex mutex;
  std::vector<ipc_mapping> open;
};

// A device reset unmaps without closing.
bool is_still_mapped(const ipc_mapping& mapping) {
  return find_allocation(mapping.block.start).value_or(allocation{}).id == mapping.block.id;
}

}  // namespace

extern "C" {

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return runtime_call(__func__, [&] {
    bind_context();
    const allocation block = find_allocation(pointer).value_or(allocation{});
    require(block.start != nullptr && block.kind == memory_kind::device);
    const exported_memory source{arena().file, block.pages, block.bytes, block.id, config().node};
    static_assert(sizeof source <= sizeof handle->reserved);
    output(handle) = {};
    export_record_of(block.pages).id = block.id;
    std::memcpy(handle->reserved, &source, offsetof(exported_memory, node) + sizeof source.node);
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    exported_memory source;
    std::memcpy(static_cast<void*>(&source), handle.reserved, sizeof source);
    require(pointer != nullptr && flags == cudaIpcMemLazyEnablePeerAccess && source.id != 0);
    require(source.node == config().node, cudaErrorInvalidResourceHandle);
    require(source.file.process != arena().file.process, cudaErrorDeviceUninitialized);
    const int device = begin_mapping_call();
    auto& mappings = immortal<ipc_mappings>();
    const std::lock_guard lock(mappings.mutex);
    auto mapping = std::find_if(mappings.open.begin(), mappings.open.end(), [&](const ipc_mapping& open) {
      return open.source.file.process == source.file.process && open.source.id == source.id &&
             open.block.device == device && is_still_mapped(open);
    });
    if (mapping == mappings.open.end()) {
      const allocation block = find_allocation(import_memory(source, device)).value_or(allocation{});
      mapping = mappings.open.insert(mapping, {source, block});
    }
    ++mapping->references;
    output(pointer) = mapping->block.start;
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return runtime_call(__func__, [&] {
    begin_mapping_call();
    auto& mappings = immortal<ipc_mappings>();
    std::unique_lock lock(mappings.mutex);
    const auto mapping = std::find_if(mappings.open.begin(), mappings.open.end(), [&](const ipc_mapping& open) {
      return open.block.start == pointer && is_still_mapped(open);
    });
    require(mapping != mappings.open.end());
    if (--mapping->references > 0) return;
    const allocation block = mapping->block;
    mappings.open.erase(mapping);
    lock.unlock();
    await_device(block.device);
    release(block);
  });
}

}  // extern "C"
