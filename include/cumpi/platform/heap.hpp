// Owners of heap memory. <memory> and further kinds of std::vector would add half a second to every user's compile.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <new>
#include <type_traits>
#include <utility>

#include "config.hpp"

namespace cumpi::detail {

CUMPI_OUTLINE inline void* reallocate(void* memory, std::size_t bytes) {
  void* const moved = std::realloc(memory, bytes == 0 ? 1 : bytes);
  if (moved == nullptr) throw std::bad_alloc();
  return moved;
}

/// A move-only array of plain values, which start uninitialised.
template <class T>
class heap_array {
  static_assert(std::is_trivially_copyable_v<T>);
  static constexpr std::size_t value_bytes = sizeof(T[1]);

 public:
  heap_array() = default;
  explicit heap_array(std::size_t size)
      : data_(static_cast<T*>(reallocate(nullptr, size * value_bytes))), size_(size), capacity_(size) {}
  heap_array(heap_array&& other) noexcept { *this = std::move(other); }
  heap_array& operator=(heap_array&& other) noexcept {
    std::swap(data_, other.data_);
    size_ = std::exchange(other.size_, 0);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~heap_array() { std::free(static_cast<void*>(data_)); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* begin() const { return data_; }
  [[nodiscard]] T* end() const { return data_ + size_; }
  [[nodiscard]] T& back() const { return data_[size_ - 1]; }
  T& operator[](std::size_t i) const { return data_[i]; }

  void push_back(T value) {
    if (size_ == capacity_) {
      data_ = static_cast<T*>(reallocate(static_cast<void*>(data_), (2 * size_ + 1) * value_bytes));
      capacity_ = 2 * size_ + 1;
    }
    data_[size_++] = value;
  }

  /// Keeps the first `size` values.
  void truncate(std::size_t size) { size_ = size; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// The sole owner of an object that `new` made.
template <class T>
class owned {
 public:
  owned() = default;
  explicit owned(T* object) : object_(object) {}
  owned(owned&& other) noexcept : object_(other.release()) {}
  owned& operator=(owned&& other) noexcept {
    delete std::exchange(object_, other.release());
    return *this;
  }
  ~owned() { delete object_; }

  explicit operator bool() const { return object_ != nullptr; }
  [[nodiscard]] T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  T* release() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

}  // namespace cumpi::detail
