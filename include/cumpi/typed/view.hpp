// Views of memory that somebody else owns.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "../engine/array_ref.hpp"
#include "integer_list.hpp"

namespace cumpi {
namespace detail {

template <class T>
T* raw_pointer(T* pointer) {
  return pointer;
}

/// Thrust's pointers, and smart pointers.
template <class Pointer>
auto raw_pointer(const Pointer& pointer) -> decltype(raw_pointer(pointer.get())) {
  return pointer.get();
}

/// Views take their pointer as `Pointer&&`, since a reference to const would make a C array's elements const.
template <class Pointer>
using pointee = std::remove_pointer_t<decltype(raw_pointer(std::declval<Pointer&>()))>;

}  // namespace detail

/// `count` contiguous elements in any kind of memory: `cumpi::view(pointer, count)`.
template <class T>
class view {
 public:
  using element_type = T;

  view() = default;

  template <class Pointer, class = detail::pointee<Pointer>>
  view(Pointer&& pointer, detail::any_integer count)
      : data_(detail::raw_pointer(pointer)), size_(static_cast<std::size_t>(count.value)) {
    if (count.value < 0) detail::fail_in("view", MPI_ERR_COUNT, "the count %td is negative", count.value);
  }

  template <class Mutable, class = std::enable_if_t<std::is_same_v<const Mutable, T>>>
  view(const view<Mutable>& other) : data_(other.data()), size_(other.size()) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t size_bytes() const { return size_ * sizeof(T); }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* begin() const { return data_; }
  [[nodiscard]] T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) const { return data_[i]; }

  [[nodiscard]] view subview(std::size_t offset, std::size_t count) const {
    if (offset > size_ || count > size_ - offset) {
      detail::fail_in("subview", MPI_ERR_COUNT, "%zu elements from offset %zu do not fit in %zu", count, offset, size_);
    }
    return {data_ + offset, count};
  }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

template <class Pointer, class Count>
view(Pointer&&, Count) -> view<detail::pointee<Pointer>>;

/// Elements at regular distances: `cumpi::strided_view(pointer, {rows, columns}, {row_stride, column_stride})`.
/// Strides are in elements and may be negative. The last index varies fastest in a message.
template <class T>
class strided_view {
 public:
  using element_type = T;

  template <class Pointer, class = detail::pointee<Pointer>>
  strided_view(Pointer&& pointer, detail::integer_list extents, detail::integer_list strides)
      : strided_view(detail::raw_pointer(pointer), extents) {
    require_rank("strides", strides);
    for (std::size_t d = 0; d < rank_; ++d) strides_[d] = strides[d];
  }

  /// A whole row-major array, to take blocks from.
  template <class Pointer, class = detail::pointee<Pointer>>
  strided_view(Pointer&& pointer, detail::integer_list extents)
      : data_(detail::raw_pointer(pointer)), rank_(extents.size()) {
    if (rank_ > max_rank) detail::fail_in(name, MPI_ERR_DIMS, "%zu extents are more than %zu", rank_, max_rank);
    std::ptrdiff_t stride = 1;
    for (std::size_t d = rank_; d-- > 0; stride *= extents_[d]) {
      if (extents[d] < 0) detail::fail_in(name, MPI_ERR_COUNT, "the extent %td is negative", extents[d]);
      extents_[d] = extents[d];
      strides_[d] = stride;
    }
  }

  /// The sub-block that starts at index `first`.
  [[nodiscard]] strided_view block(detail::integer_list first, detail::integer_list extents) const {
    require_rank("first indices", first);
    require_rank("block extents", extents);
    strided_view part = *this;
    for (std::size_t d = 0; d < rank_; ++d) {
      if (first[d] < 0 || extents[d] < 0 || first[d] + extents[d] > extents_[d]) {
        detail::fail_in(name, MPI_ERR_COUNT, "%td elements from index %td do not fit in axis %zu, which has %td",
                        extents[d], first[d], d, extents_[d]);
      }
      part.data_ += first[d] * strides_[d];
      part.extents_[d] = extents[d];
    }
    return part;
  }

  [[nodiscard]] T* data_handle() const { return data_; }
  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] std::size_t extent(std::size_t d) const { return static_cast<std::size_t>(extents_[d]); }
  [[nodiscard]] std::ptrdiff_t stride(std::size_t d) const { return strides_[d]; }

 private:
  static constexpr std::size_t max_rank = detail::array_ref::max_axes;
  static constexpr const char* name = "strided_view";

  void require_rank(const char* argument, detail::integer_list list) const {
    if (list.size() != rank_) detail::fail_in(name, MPI_ERR_DIMS, "%zu %s for %zu axes", list.size(), argument, rank_);
  }

  T* data_;
  std::size_t rank_;
  std::ptrdiff_t extents_[max_rank] = {};
  std::ptrdiff_t strides_[max_rank] = {};
};

template <class Pointer>
strided_view(Pointer&&, detail::integer_list, detail::integer_list) -> strided_view<detail::pointee<Pointer>>;
template <class Pointer>
strided_view(Pointer&&, detail::integer_list) -> strided_view<detail::pointee<Pointer>>;

}  // namespace cumpi
