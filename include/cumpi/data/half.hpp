// The 16-bit floating-point formats, as bits. CUDA's own headers for them are slow to compile and need the toolkit.
#pragma once

#include <cstdint>
#include <cstring>

#include "../platform/config.hpp"

namespace cumpi::detail {

CUMPI_HOST_DEVICE inline float float_with_bits(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

CUMPI_HOST_DEVICE inline std::uint32_t bits_of_float(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

/// Drops the lowest bits, rounding to nearest with ties to even.
CUMPI_HOST_DEVICE inline std::uint32_t rounded_shift(std::uint32_t bits, unsigned dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >> dropped;
}

CUMPI_HOST_DEVICE inline float from_bfloat16(std::uint16_t bits) { return float_with_bits(std::uint32_t{bits} << 16U); }

CUMPI_HOST_DEVICE inline std::uint16_t to_bfloat16(float value) {
  const std::uint32_t bits = bits_of_float(value);
  const bool not_a_number = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<std::uint16_t>(not_a_number ? 0x7FFFU : rounded_shift(bits, 16));
}

/// The difference between the two formats' exponent biases, in a float's exponent field.
inline constexpr std::uint32_t float16_rebias = (127U - 15U) << 23U;

CUMPI_HOST_DEVICE inline float from_float16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  std::uint32_t wide = (magnitude << 13U) + float16_rebias;
  if (magnitude >= 0x7C00U) wide += float16_rebias;                                         // infinite or not a number
  if (magnitude < 0x0400U) wide = bits_of_float(static_cast<float>(magnitude) * 0x1p-24F);  // subnormal
  return float_with_bits(wide | (bits & 0x8000U) << 16U);
}

CUMPI_HOST_DEVICE inline std::uint16_t to_float16(float value) {
  const std::uint32_t magnitude = bits_of_float(value) & 0x7FFFFFFFU;
  std::uint32_t narrow = rounded_shift(magnitude - float16_rebias, 13);
  if (magnitude >= bits_of_float(0x1p16F)) narrow = magnitude > 0x7F800000U ? 0x7FFFU : 0x7C00U;
  // Adding one half leaves a subnormal's bits, rounded, at the bottom of the sum.
  if (magnitude < bits_of_float(0x1p-14F)) narrow = bits_of_float(float_with_bits(magnitude) + 0.5F) & 0x7FFU;
  return static_cast<std::uint16_t>(narrow | (bits_of_float(value) >> 16U & 0x8000U));
}

}  // namespace cumpi::detail
