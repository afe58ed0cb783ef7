// The kernel body for MPI's predefined reductions. One body with a run-time switch keeps .cu files quick to compile;
// all threads take the same branch, so the kernel is still bound by memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "element.hpp"
#include "half.hpp"

namespace cumpi::detail {

/// inout[i] = in[i] op inout[i]
struct fold_body {
  const std::byte* in;
  std::byte* inout;
  reduction operation;
  element type;

  CUMPI_HOST_DEVICE void operator()(std::size_t i) const {
    switch (type) {
      case element::int8: return fold_integer<std::int8_t>(i);
      case element::boolean:
      case element::uint8: return fold_integer<std::uint8_t>(i);
      case element::int16: return fold_integer<std::int16_t>(i);
      case element::uint16: return fold_integer<std::uint16_t>(i);
      case element::int32: return fold_integer<std::int32_t>(i);
      case element::uint32: return fold_integer<std::uint32_t>(i);
      case element::int64: return fold_integer<std::int64_t>(i);
      case element::uint64: return fold_integer<std::uint64_t>(i);
      case element::float16:
      case element::bfloat16: return fold_half(i);
      case element::float32: return fold_real<float>(i);
      case element::float64: return fold_real<double>(i);
      case element::complex64: return fold_complex<float>(i);
      case element::complex128: return fold_complex<double>(i);
      case element::float_int: return fold_pair<float>(i);
      case element::double_int: return fold_pair<double>(i);
      case element::long_int: return fold_pair<long>(i);
      case element::int_int: return fold_pair<int>(i);
      case element::short_int: return fold_pair<short>(i);
      case element::other: return;
    }
  }

 private:
  // A GPU faults on a misaligned access, and MPI programs do pass such buffers.
  template <class T>
  CUMPI_HOST_DEVICE static T load(const std::byte* array, std::size_t i) {
    if (reinterpret_cast<std::uintptr_t>(array) % sizeof(T) == 0) return reinterpret_cast<const T*>(array)[i];
    T value;
    std::memcpy(&value, array + i * sizeof(T), sizeof(T));
    return value;
  }

  template <class T>
  CUMPI_HOST_DEVICE void store(std::size_t i, T value) const {
    if (reinterpret_cast<std::uintptr_t>(inout) % sizeof(T) == 0) {
      reinterpret_cast<T*>(inout)[i] = value;
    } else {
      std::memcpy(inout + i * sizeof(T), &value, sizeof(T));
    }
  }

  template <class T>
  [[nodiscard]] CUMPI_HOST_DEVICE T extreme(T a, T b) const {
    return (operation == reduction::min ? a < b : a > b) ? a : b;
  }

  template <class Real>
  [[nodiscard]] CUMPI_HOST_DEVICE Real arithmetic(Real a, Real b) const {
    if (operation == reduction::sum) return a + b;
    return operation == reduction::prod ? a * b : extreme(a, b);
  }

  /// Unsigned arithmetic wraps, which gives signed types the right bits too.
  [[nodiscard]] CUMPI_HOST_DEVICE std::uint64_t on_bits(std::uint64_t a, std::uint64_t b) const {
    switch (operation) {
      case reduction::land: return static_cast<std::uint64_t>(a != 0 && b != 0);
      case reduction::lor: return static_cast<std::uint64_t>(a != 0 || b != 0);
      case reduction::lxor: return static_cast<std::uint64_t>((a != 0) != (b != 0));
      case reduction::band: return a & b;
      case reduction::bor: return a | b;
      case reduction::bxor: return a ^ b;
      case reduction::prod: return a * b;
      default: return a + b;
    }
  }

  template <class T>
  CUMPI_HOST_DEVICE void fold_integer(std::size_t i) const {
    using bits = std::make_unsigned_t<T>;
    const T a = load<T>(in, i);
    const T b = load<T>(inout, i);
    const bool ordered = operation == reduction::min || operation == reduction::max;
    store(i, ordered ? extreme(a, b) : static_cast<T>(on_bits(static_cast<bits>(a), static_cast<bits>(b))));
  }

  template <class Real>
  CUMPI_HOST_DEVICE void fold_real(std::size_t i) const {
    store(i, arithmetic(load<Real>(in, i), load<Real>(inout, i)));
  }

  CUMPI_HOST_DEVICE void fold_half(std::size_t i) const {
    const auto a = load<std::uint16_t>(in, i);
    const auto b = load<std::uint16_t>(inout, i);
    store(i, type == element::float16 ? to_float16(arithmetic(from_float16(a), from_float16(b)))
                                      : to_bfloat16(arithmetic(from_bfloat16(a), from_bfloat16(b))));
  }

  template <class Real>
  CUMPI_HOST_DEVICE void fold_complex(std::size_t i) const {
    const Real a = load<Real>(in, 2 * i);
    const Real b = load<Real>(in, 2 * i + 1);
    const Real c = load<Real>(inout, 2 * i);
    const Real d = load<Real>(inout, 2 * i + 1);
    const bool sum = operation == reduction::sum;
    store(2 * i, sum ? a + c : a * c - b * d);
    store(2 * i + 1, sum ? b + d : a * d + b * c);
  }

  /// The value and the index each take half of the struct. Its padding is not touched.
  template <class Value>
  CUMPI_HOST_DEVICE void fold_pair(std::size_t i) const {
    constexpr std::size_t half = sizeof(Value) > sizeof(int) ? sizeof(Value) : sizeof(int);
    const std::size_t value_at = 2 * i * (half / sizeof(Value));
    const std::size_t index_at = (2 * i + 1) * (half / sizeof(int));
    const auto a = load<Value>(in, value_at);
    const auto b = load<Value>(inout, value_at);
    const int index = load<int>(in, index_at);
    const bool better = operation == reduction::minloc ? a < b : a > b;
    if (better) store(value_at, a);
    if (better || (a == b && index < load<int>(inout, index_at))) store(index_at, index);
  }
};

}  // namespace cumpi::detail
