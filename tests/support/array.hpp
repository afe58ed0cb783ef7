// Test data in any kind of memory. It uses the CUDA runtime alone, so it can judge every layer of cuMPI.
#pragma once

#include <cstddef>
#include <iosfwd>
#include <vector>

namespace cumpi::test {

enum class memory { pageable, pinned, device, managed, stream_ordered };

const char* name(memory kind);
std::ostream& operator<<(std::ostream& out, memory kind);

// Whether this rank sees a GPU, real or simulated.
bool has_gpu();

// All five kinds with a GPU, else only pageable memory.
std::vector<memory> memory_kinds();

// Device memory with a GPU, else pageable memory.
memory default_memory();

// Bytes with guards before and after them. Every method is complete when it returns, and none waits for the work of
// any stream, so a test sees exactly what the call under test has finished.
class guarded_bytes {
 public:
  static constexpr unsigned char fill = 0xA5;

  // `offset` moves the start that many bytes off its 256-byte alignment. All bytes start as `fill`.
  guarded_bytes(memory kind, std::size_t size, std::size_t offset);
  guarded_bytes(guarded_bytes&& other) noexcept;
  guarded_bytes& operator=(guarded_bytes&&) = delete;
  // Fails the running test if a guard was overwritten. Like cudaFree, it may wait for running kernels.
  ~guarded_bytes();

  std::byte* data() const { return allocation_ + front_; }
  std::size_t size() const { return size_; }
  memory kind() const { return kind_; }

  void upload(const void* source, std::size_t size);
  void download(void* destination) const;
  bool guards_intact() const;

 private:
  memory kind_;
  std::size_t front_;
  std::size_t size_;
  std::byte* allocation_;
};

// `count` elements in one kind of memory, `offset` elements off alignment, between guards.
template <class T>
class array {
 public:
  array(memory kind, std::size_t count, std::size_t offset = 0) : bytes_(kind, count * sizeof(T), offset * sizeof(T)) {}

  array(memory kind, const std::vector<T>& values, std::size_t offset = 0) : array(kind, values.size(), offset) {
    upload(values);
  }

  T* data() { return reinterpret_cast<T*>(bytes_.data()); }
  const T* data() const { return reinterpret_cast<const T*>(bytes_.data()); }
  std::size_t size() const { return bytes_.size() / sizeof(T); }
  int count() const { return static_cast<int>(size()); }
  memory kind() const { return bytes_.kind(); }
  bool guards_intact() const { return bytes_.guards_intact(); }

  // Overwrites the first values.size() elements.
  void upload(const std::vector<T>& values) { bytes_.upload(values.data(), values.size() * sizeof(T)); }

  std::vector<T> download() const {
    std::vector<T> values(size());
    bytes_.download(values.data());
    return values;
  }

 private:
  guarded_bytes bytes_;
};

// Whole numbers from 0 to 100 that depend on the index and on `salt` (a rank, say). Every arithmetic type holds them
// exactly, and a block that is shifted by a power of two does not match.
template <class T>
std::vector<T> pattern(std::size_t count, int salt) {
  std::vector<T> values(count);
  T* value = values.data();
  for (std::size_t i = 0; i < count; ++i) {
    value[i] = static_cast<T>(static_cast<int>((i + i / 101 + 37 * static_cast<std::size_t>(salt)) % 101));
  }
  return values;
}

// The index at which two vectors first differ, or -1. Prefer CHECK(first_difference(a, b) == -1) for long ones.
template <class T>
std::ptrdiff_t first_difference(const std::vector<T>& left, const std::vector<T>& right) {
  const std::size_t common = left.size() < right.size() ? left.size() : right.size();
  const T* a = left.data();
  const T* b = right.data();
  for (std::size_t i = 0; i < common; ++i) {
    if (!(a[i] == b[i])) return static_cast<std::ptrdiff_t>(i);
  }
  return left.size() == right.size() ? -1 : static_cast<std::ptrdiff_t>(common);
}

}  // namespace cumpi::test
