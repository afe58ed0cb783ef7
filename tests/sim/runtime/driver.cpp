// The driver functions that can be had from the runtime by name.
#include <cuda.h>

#include <array>
#include <cstring>
#include <map>
#include <string_view>

#include "../core/memory.hpp"
#include "../core/mirrors.hpp"
#include "../core/settings.hpp"
#include "../core/stall.hpp"
#include "../core/streams.hpp"
#include "call.hpp"

using namespace cumpi_sim;

namespace {

// A driver call creates no context, and leaves the runtime's last error alone.
template <class Body>
CUresult driver_call(const char* name, const Body& body) {
  static call_site& site = site_named(name);
  if (runtime_is_unloading()) return CUDA_ERROR_DEINITIALIZED;
  if (!begin_call(site)) return CUDA_ERROR_UNKNOWN;
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const cuda_failure& failure) {
    return static_cast<CUresult>(failure.code);
  }
}

CUcontext context_of(int device) {
  static std::array<char, max_gpus> contexts_by_device{};
  return device < 0 ? nullptr : reinterpret_cast<CUcontext>(&contexts_by_device[device]);
}

std::optional<allocation> allocation_at(CUdeviceptr address) {
  return find_allocation(reinterpret_cast<const void*>(address));
}

template <class Value>
void write_to(void* place, Value value) {
  std::memcpy(place, &value, sizeof value);
}

void write_attribute(void* place, CUpointer_attribute attribute, CUdeviceptr address, const allocation& block) {
  const bool known = block.start != nullptr;
  const auto flag = [known](bool set) { return known && set ? 1U : 0U; };
  const unsigned type = block.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return write_to(place, known ? type : 0U);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return write_to(place, flag(block.kind == memory_kind::managed));
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return write_to(place, flag(block.kind == memory_kind::device));
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return write_to(place, known ? block.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return write_to<void*>(place, context_of(known && block.kind != memory_kind::pool ? block.device : -1));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      if (!known || block.kind != memory_kind::registered) return write_to(place, known ? address : 0);
      return write_to(place, mirrored_address(block, reinterpret_cast<const void*>(address)));
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return write_to(place, block.device_only() ? 0 : address);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return write_to(place, block.id);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return write_to(place, block.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return write_to(place, block.bytes);
    default: throw cuda_failure{cudaErrorInvalidValue};
  }
}

CUresult get_pointer_attributes(unsigned count, CUpointer_attribute* attributes, void** places, CUdeviceptr address) {
  return driver_call("cuPointerGetAttributes", [&] {
    const allocation block = allocation_at(address).value_or(allocation{});
    for (unsigned i = 0; i < count; ++i) write_attribute(places[i], attributes[i], address, block);
  });
}

CUresult get_pointer_attribute(void* place, CUpointer_attribute attribute, CUdeviceptr address) {
  return driver_call("cuPointerGetAttribute", [&] {
    const allocation block = allocation_at(address).value_or(allocation{});
    require(block.start != nullptr);
    write_attribute(place, attribute, address, block);
  });
}

CUresult get_address_range(CUdeviceptr* start, std::size_t* bytes, CUdeviceptr address) {
  return driver_call("cuMemGetAddressRange", [&] {
    require(bound_device() >= 0, cudaErrorDeviceUninitialized);
    const allocation block = allocation_at(address).value_or(allocation{});
    require(block.start != nullptr, cudaErrorSymbolNotFound);
    if (start != nullptr) *start = reinterpret_cast<CUdeviceptr>(block.start);
    if (bytes != nullptr) *bytes = block.bytes;
  });
}

CUresult get_current_context(CUcontext* context) {
  return driver_call("cuCtxGetCurrent", [&] { output(context) = context_of(bound_device()); });
}

CUresult get_context_device(CUdevice* device) {
  return driver_call("cuCtxGetDevice", [&] {
    require(bound_device() >= 0, cudaErrorDeviceUninitialized);
    output(device) = bound_device();
  });
}

CUresult get_device(CUdevice* device, int ordinal) {
  return driver_call("cuDeviceGet", [&] {
    require_device(ordinal);
    output(device) = ordinal;
  });
}

CUresult get_primary_context_state(CUdevice device, unsigned* flags, int* active) {
  return driver_call("cuDevicePrimaryCtxGetState", [&] {
    require_device(device);
    output(flags) = 0;
    output(active) = has_context(device) ? 1 : 0;
  });
}

template <class Word>
Word* word_at(CUdeviceptr address) {
  const allocation block = allocation_at(address).value_or(allocation{});
  require(block.start != nullptr && address % sizeof(Word) == 0);
  require(block.kind != memory_kind::managed && block.kind != memory_kind::registered);
  return reinterpret_cast<Word*>(back_door(reinterpret_cast<const void*>(address)));
}

template <class Word>
bool satisfies(Word found, Word wanted, unsigned condition) {
  switch (condition) {
    case CU_STREAM_WAIT_VALUE_EQ: return found == wanted;
    case CU_STREAM_WAIT_VALUE_AND: return (found & wanted) != 0;
    case CU_STREAM_WAIT_VALUE_NOR: return (found | wanted) != ~Word{0};
    default: return static_cast<std::make_signed_t<Word>>(found - wanted) >= 0;
  }
}

template <class Word>
CUresult wait_for_value(CUstream handle, CUdeviceptr address, Word value, unsigned flags) {
  return driver_call(sizeof(Word) == 4 ? "cuStreamWaitValue32" : "cuStreamWaitValue64", [&] {
    require((flags & CU_STREAM_WAIT_VALUE_FLUSH) == 0, cudaErrorNotSupported);
    const auto arrived = [word = word_at<Word>(address), value, flags] {
      return satisfies(__atomic_load_n(word, __ATOMIC_ACQUIRE), value, flags);
    };
    enqueue(handle, {[arrived] { poll_until(arrived, "a stream has waited in cuStreamWaitValue"); }});
  });
}

template <class Word>
CUresult write_value(CUstream handle, CUdeviceptr address, Word value, unsigned /*flags*/) {
  return driver_call(sizeof(Word) == 4 ? "cuStreamWriteValue32" : "cuStreamWriteValue64", [&] {
    enqueue(handle, {[word = word_at<Word>(address), value] { __atomic_store_n(word, value, __ATOMIC_RELEASE); }});
  });
}

void find_entry_point(std::string_view symbol, void** function, cudaDriverEntryPointQueryResult* status) {
  const std::map<std::string_view, void*> functions{
      {"cuPointerGetAttributes", reinterpret_cast<void*>(get_pointer_attributes)},
      {"cuPointerGetAttribute", reinterpret_cast<void*>(get_pointer_attribute)},
      {"cuMemGetAddressRange", reinterpret_cast<void*>(get_address_range)},
      {"cuCtxGetCurrent", reinterpret_cast<void*>(get_current_context)},
      {"cuCtxGetDevice", reinterpret_cast<void*>(get_context_device)},
      {"cuStreamWaitValue32", reinterpret_cast<void*>(wait_for_value<std::uint32_t>)},
      {"cuStreamWaitValue64", reinterpret_cast<void*>(wait_for_value<std::uint64_t>)},
      {"cuStreamWriteValue32", reinterpret_cast<void*>(write_value<std::uint32_t>)},
      {"cuStreamWriteValue64", reinterpret_cast<void*>(write_value<std::uint64_t>)},
      {"cuDeviceGet", reinterpret_cast<void*>(get_device)},
      {"cuDevicePrimaryCtxGetState", reinterpret_cast<void*>(get_primary_context_state)},
  };
  const auto entry = functions.find(symbol);
  const bool found = entry != functions.end();
  output(function) = found ? entry->second : nullptr;
  if (status != nullptr) *status = found ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
}

}  // namespace

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* status) {
  return runtime_call(__func__, [&] { find_entry_point(symbol, function, status); });
}

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                                        unsigned long long /*flags*/,
                                                        cudaDriverEntryPointQueryResult* status) {
  return runtime_call(__func__, [&] {
    require(version <= CUDART_VERSION);
    find_entry_point(symbol, function, status);
  });
}
