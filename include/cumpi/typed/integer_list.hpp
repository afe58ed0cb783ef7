// A list of integers as an argument: counts, displacements, extents.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>

namespace cumpi::detail {

/// Lets a braced list mix integer types without narrowing errors.
struct any_integer {
  template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
  any_integer(Integer number) : value(static_cast<std::ptrdiff_t>(number)) {}  // NOLINT(google-explicit-constructor)

  std::ptrdiff_t value;
};

/// Borrows a braced list, or an array or container of any integer type in host memory, for the length of a call.
class integer_list {
  template <class Integer>
  using if_integer = std::enable_if_t<std::is_integral_v<Integer>>;

 public:
  integer_list() = default;

  // NOLINTBEGIN(google-explicit-constructor)
  integer_list(std::initializer_list<any_integer> list) : integer_list(list.size(), list.begin()) {}

  template <class Integer, std::size_t Size, class = if_integer<Integer>>
  integer_list(const Integer (&array)[Size]) : integer_list(Size, array) {}

  template <class Container, class = if_integer<std::remove_pointer_t<decltype(std::declval<Container&>().data())>>>
  integer_list(const Container& container) : integer_list(container.size(), container.data()) {}
  // NOLINTEND(google-explicit-constructor)

  /// False for a list that was left out, which differs from an empty one.
  [[nodiscard]] bool given() const { return read_ != nullptr; }
  [[nodiscard]] const void* data() const { return first_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  std::ptrdiff_t operator[](std::size_t i) const { return read_(first_, i); }

 private:
  template <class Integer>
  integer_list(std::size_t size, const Integer* first)
      : first_(first), size_(size), read_([](const void* array, std::size_t i) {
          return any_integer(static_cast<const Integer*>(array)[i]).value;
        }) {}

  const void* first_ = nullptr;
  std::size_t size_ = 0;
  std::ptrdiff_t (*read_)(const void*, std::size_t) = nullptr;
};

}  // namespace cumpi::detail
