// The arguments of a halo plan: its arrays and its widths.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <type_traits>

#include "halo_geometry.hpp"
#include "integer_list.hpp"
#include "ranges.hpp"

namespace cumpi::detail {

/// An array as the user gave it. How much it says about its shape depends on its type.
struct halo_field {
  static constexpr std::size_t unknown = ~std::size_t{0};

  void* data = nullptr;
  std::size_t size = unknown;
  bool contiguous = true;
  std::size_t rank = 0;  // of an mdspan
  axis axes[halo_axes];  // its first ones
};

template <class R>
inline constexpr bool is_pointer_like = compiles<pointee, R> && !std::is_array_v<R>;

/// Whether R is one array of T, and not a list of arrays.
template <class T, class R>
constexpr bool is_array_of() {
  if constexpr (is_pointer_like<R>) {
    return std::is_same_v<const pointee<R>, const T>;
  } else if constexpr (form_of<R>() == argument_form::unusable || form_of<R>() == argument_form::value) {
    return false;
  } else {
    return std::is_same_v<value_in<R>, T>;
  }
}

template <class T>
struct halo_field_of : halo_field {
  /// A pointer, a contiguous range or an mdspan.
  template <class Argument, class R = std::remove_reference_t<Argument>,
            class = std::enable_if_t<!std::is_base_of_v<halo_field, R>>>
  halo_field_of(Argument&& array) {  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
    static_assert(is_array_of<T, R>(), "cuMPI: this is not an array of the halo plan's element type");
    if constexpr (is_pointer_like<R>) {
      static_assert(!std::is_const_v<pointee<R>>, "cuMPI: a halo plan writes to its fields, so they cannot be const");
      data = raw_pointer(array);
    } else {
      check_writable<Argument>();
      const array_ref whole = array_in(array);
      data = whole.data;
      size = whole.size;
      contiguous = whole.contiguous();
      if constexpr (form_of<R>() == argument_form::mdspan) {
        if constexpr (compiles<rank_call, R>) rank = array.rank();
        if constexpr (!compiles<rank_call, R>) rank = static_cast<std::size_t>(R::rank);
        for (std::size_t d = 0; d < rank && d < halo_axes; ++d) {
          const auto stride = static_cast<std::ptrdiff_t>(array.stride(d)) * static_cast<std::ptrdiff_t>(sizeof(T));
          axes[d] = {static_cast<std::size_t>(array.extent(d)), stride};
        }
      }
    }
  }
};

/// Borrows a list of fields for the length of a call.
struct halo_fields {
  const void* first = nullptr;
  std::size_t size = 1;
  halo_field (*read)(const void* first, std::size_t i) = nullptr;  // null where there is just `only`
  halo_field only;

  halo_field operator[](std::size_t i) const { return read == nullptr ? only : read(first, i); }
};

template <class R>
using listed_type = std::remove_reference_t<decltype(*std::data(std::declval<R&>()))>;

/// `{u, v}`, a single field, or a container of fields such as std::vector<double*>.
template <class T>
class halo_fields_of : public halo_fields {
 public:
  // NOLINTBEGIN(google-explicit-constructor,bugprone-forwarding-reference-overload)
  halo_fields_of(std::initializer_list<halo_field_of<T>> list) { borrow(list.begin(), list.size()); }

  template <class Argument, class R = std::remove_reference_t<Argument>,
            class = std::enable_if_t<!std::is_base_of_v<halo_fields, R>>>
  halo_fields_of(Argument&& given) {
    if constexpr (is_array_of<T, R>() || !compiles<listed_type, R>) {
      only = halo_field_of<T>(std::forward<Argument>(given));
    } else {
      static_assert(std::is_lvalue_reference_v<Argument> || std::is_trivially_destructible_v<listed_type<R>>,
                    "cuMPI: these temporary fields would be destroyed while the halo plan uses them");
      borrow(std::data(given), std::size(given));
    }
  }
  // NOLINTEND(google-explicit-constructor,bugprone-forwarding-reference-overload)

 private:
  template <class Field>
  void borrow(Field* fields, std::size_t count) {
    first = fields;
    size = count;
    read = [](const void* list, std::size_t i) -> halo_field {
      return halo_field_of<T>(static_cast<Field*>(const_cast<void*>(list))[i]);
    };
  }
};

/// One width for all axes, or one for each.
class halo_widths {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  halo_widths(std::initializer_list<any_integer> list) : each_(list) {}

  template <class Given>
  halo_widths(const Given& given) {
    if constexpr (std::is_integral_v<Given>) {
      all_ = static_cast<std::ptrdiff_t>(given);
    } else {
      each_ = given;
    }
  }
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] std::size_t size() const { return each_.given() ? each_.size() : 1; }
  std::ptrdiff_t operator[](std::size_t d) const { return each_.given() ? each_[size() == 1 ? 0 : d] : all_; }

 private:
  std::ptrdiff_t all_ = 0;
  integer_list each_;
};

}  // namespace cumpi::detail
