#include "support/array.hpp"

#ifndef CUMPI_HOST_ONLY
#include <cuda_runtime_api.h>
#endif

#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <new>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>

namespace cumpi::test {
namespace {

constexpr std::size_t guard_size = 256;

#ifdef CUMPI_HOST_ONLY

int count_gpus() { return 0; }
std::byte* allocate_with_cuda(memory /*kind*/, std::size_t /*size*/) { throw std::logic_error("built without CUDA"); }
void free_with_cuda(memory /*kind*/, void* /*pointer*/) {}
void copy_with_cuda(void* /*to*/, const void* /*from*/, std::size_t /*size*/) {}

#else

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(std::string("test array: ") + cudaGetErrorString(result));
}

// A non-blocking stream for one step, so that the step waits for no other work, and no stream outlives it.
template <class Step>
void on_private_stream(Step step) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(step(stream));
  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));
}

int count_gpus() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

std::byte* allocate_with_cuda(memory kind, std::size_t size) {
  void* pointer = nullptr;
  if (kind == memory::pinned) check(cudaMallocHost(&pointer, size));
  if (kind == memory::device) check(cudaMalloc(&pointer, size));
  if (kind == memory::managed) check(cudaMallocManaged(&pointer, size));
  if (kind == memory::stream_ordered) {
    on_private_stream([&](cudaStream_t stream) { return cudaMallocAsync(&pointer, size, stream); });
  }
  return static_cast<std::byte*>(pointer);
}

void free_with_cuda(memory kind, void* pointer) {
  if (kind == memory::stream_ordered) {
    on_private_stream([&](cudaStream_t stream) { return cudaFreeAsync(pointer, stream); });
  } else {
    check(kind == memory::pinned ? cudaFreeHost(pointer) : cudaFree(pointer));
  }
}

void copy_with_cuda(void* to, const void* from, std::size_t size) {
  on_private_stream([&](cudaStream_t stream) { return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream); });
}

#endif

constexpr std::align_val_t host_alignment{guard_size};

std::byte* allocate(memory kind, std::size_t size) {
  if (kind != memory::pageable) return allocate_with_cuda(kind, size);
  return static_cast<std::byte*>(::operator new(size, host_alignment));
}

void copy(memory kind, void* to, const void* from, std::size_t size) {
  if (size == 0) return;
  if (kind == memory::pageable || kind == memory::pinned) {
    std::memcpy(to, from, size);
  } else {
    copy_with_cuda(to, from, size);
  }
}

bool is_filled(memory kind, const std::byte* start, std::size_t size) {
  std::vector<unsigned char> bytes(size);
  copy(kind, bytes.data(), start, size);
  return bytes == std::vector<unsigned char>(size, guarded_bytes::fill);
}

}  // namespace

const char* name(memory kind) {
  constexpr const char* names[] = {"pageable", "pinned", "device", "managed", "stream-ordered"};
  return names[static_cast<int>(kind)];
}

std::ostream& operator<<(std::ostream& out, memory kind) { return out << name(kind); }

bool has_gpu() {
  static const bool present = count_gpus() > 0;
  return present;
}

std::vector<memory> memory_kinds() {
  if (!has_gpu()) return {memory::pageable};
  return {memory::pageable, memory::pinned, memory::device, memory::managed, memory::stream_ordered};
}

memory default_memory() { return has_gpu() ? memory::device : memory::pageable; }

guarded_bytes::guarded_bytes(memory kind, std::size_t size, std::size_t offset)
    : kind_(kind), front_(guard_size + offset), size_(size), allocation_(allocate(kind, front_ + size + guard_size)) {
  const std::string filled(front_ + size_ + guard_size, static_cast<char>(fill));
  copy(kind_, allocation_, filled.data(), filled.size());
}

guarded_bytes::guarded_bytes(guarded_bytes&& other) noexcept
    : kind_(other.kind_),
      front_(other.front_),
      size_(other.size_),
      allocation_(std::exchange(other.allocation_, nullptr)) {}

guarded_bytes::~guarded_bytes() {
  if (allocation_ == nullptr) return;
  try {
    if (!guards_intact()) FAIL_CHECK("a guard around " << size_ << " bytes of " << kind_ << " memory was overwritten");
    if (kind_ == memory::pageable) {
      ::operator delete(allocation_, host_alignment);
    } else {
      free_with_cuda(kind_, allocation_);
    }
  } catch (const std::exception& error) {
    FAIL_CHECK(error.what());
  }
}

void guarded_bytes::upload(const void* source, std::size_t size) {
  if (size > size_) throw std::length_error("test array: more values than elements");
  copy(kind_, data(), source, size);
}

void guarded_bytes::download(void* destination) const { copy(kind_, destination, data(), size_); }

bool guarded_bytes::guards_intact() const {
  return is_filled(kind_, allocation_, front_) && is_filled(kind_, data() + size_, guard_size);
}

}  // namespace cumpi::test
