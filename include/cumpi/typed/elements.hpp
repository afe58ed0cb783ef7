// What C++ element types are to MPI and to cuMPI's reductions.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "../data/element.hpp"
#include "../engine/datatype_cache.hpp"

// Named here so that CUDA's slow headers for them stay the user's choice.
struct __half;         // NOLINT(bugprone-reserved-identifier)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier)

namespace cumpi {

/// The element of cumpi::minloc and cumpi::maxloc.
template <class T>
struct value_index {
  T value;
  int index;
};

namespace detail {

template <class Void, template <class...> class Expression, class... Arguments>
inline constexpr bool compiles_given = false;
template <template <class...> class Expression, class... Arguments>
inline constexpr bool compiles_given<std::void_t<Expression<Arguments...>>, Expression, Arguments...> = true;

template <template <class...> class Expression, class... Arguments>
inline constexpr bool compiles = compiles_given<void, Expression, Arguments...>;

template <class T, class... Candidates>
inline constexpr bool is_one_of = (std::is_same_v<T, Candidates> || ...);

template <class T, class Part = typename T::value_type>
using complex_part = std::enable_if_t<sizeof(T) == 2 * sizeof(Part) && std::is_floating_point_v<Part>,
                                      decltype(std::declval<T>().real() + std::declval<T>().imag())>;

/// Recognises the complex numbers of the standard library, libcu++, Thrust and Kokkos by their interface.
template <class T, class Part>
constexpr bool is_complex_of() {
  if constexpr (compiles<complex_part, T>) {
    return std::is_same_v<complex_part<T>, Part>;
  } else {
    return false;
  }
}

template <class T>
inline constexpr bool is_element = std::is_trivially_copyable_v<T> || compiles<complex_part, T>;

template <class T>
constexpr element element_for() {
  if constexpr (std::is_same_v<T, bool>) {
    return element::boolean;
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::byte>) {
    constexpr bool sign = std::is_signed_v<T>;
    if (sizeof(T) == 1) return sign ? element::int8 : element::uint8;
    if (sizeof(T) == 2) return sign ? element::int16 : element::uint16;
    if (sizeof(T) == 4) return sign ? element::int32 : element::uint32;
    if (sizeof(T) == 8) return sign ? element::int64 : element::uint64;
  }
  if (std::is_same_v<T, float>) return element::float32;
  if (std::is_same_v<T, double>) return element::float64;
  if (std::is_same_v<T, __half>) return element::float16;
  if (std::is_same_v<T, __nv_bfloat16>) return element::bfloat16;
  if (is_complex_of<T, float>()) return element::complex64;
  if (is_complex_of<T, double>()) return element::complex128;
  if (std::is_same_v<T, value_index<float>>) return element::float_int;
  if (std::is_same_v<T, value_index<double>>) return element::double_int;
  if (std::is_same_v<T, value_index<long>>) return element::long_int;
  if (std::is_same_v<T, value_index<int>>) return element::int_int;
  if (std::is_same_v<T, value_index<short>>) return element::short_int;
  return element::other;
}

/// MPI_DATATYPE_NULL where not every MPI has a name for it.
inline MPI_Datatype named_type_for(element type) {
  switch (type) {
    case element::int8: return MPI_SIGNED_CHAR;
    case element::uint8: return MPI_UNSIGNED_CHAR;
    case element::int16: return MPI_SHORT;
    case element::uint16: return MPI_UNSIGNED_SHORT;
    case element::int32: return MPI_INT;
    case element::uint32: return MPI_UNSIGNED;
    case element::int64: return MPI_INT64_T;
    case element::uint64: return MPI_UINT64_T;
    case element::float32: return MPI_FLOAT;
    case element::float64: return MPI_DOUBLE;
    case element::complex64: return MPI_C_FLOAT_COMPLEX;
    case element::complex128: return MPI_C_DOUBLE_COMPLEX;
    case element::boolean: return MPI_C_BOOL;
    case element::float_int: return MPI_FLOAT_INT;
    case element::double_int: return MPI_DOUBLE_INT;
    case element::long_int: return MPI_LONG_INT;
    case element::int_int: return MPI_2INT;
    case element::short_int: return MPI_SHORT_INT;
    default: return MPI_DATATYPE_NULL;
  }
}

constexpr bool is_half(element type) { return type == element::float16 || type == element::bfloat16; }

template <std::size_t Bytes>
MPI_Datatype opaque_type() {
  static MPI_Datatype type = datatype_cache::instance().make_opaque(Bytes);
  return type;
}

}  // namespace detail

/// The MPI datatype in which a T travels: MPI's own for numbers, and otherwise sizeof(T) bytes. Do not free it.
template <class T>
MPI_Datatype datatype_of() {
  static_assert(detail::is_element<T>, "cuMPI: elements are sent byte for byte, so they must be trivially copyable");
  constexpr detail::element kind = detail::element_for<std::remove_cv_t<T>>();
  if constexpr (std::is_same_v<const T, const long double>) {
    return MPI_LONG_DOUBLE;
  } else if constexpr (detail::is_complex_of<T, long double>()) {
    return MPI_C_LONG_DOUBLE_COMPLEX;
  } else if constexpr (kind == detail::element::other || detail::is_half(kind) || detail::is_pair(kind)) {
    return detail::opaque_type<sizeof(T)>();
  } else {
    return detail::named_type_for(kind);
  }
}

}  // namespace cumpi
