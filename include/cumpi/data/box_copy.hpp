// A copy between two strided boxes of equal extents, and how the host performs it.
#pragma once

#include <cstddef>
#include <cstring>

#include "layout.hpp"

namespace cumpi::detail {

struct copy_axis {
  std::size_t count = 1;
  std::ptrdiff_t from_stride = 0;
  std::ptrdiff_t to_stride = 0;

  [[nodiscard]] bool continued_by(const copy_axis& outer) const {
    return outer.from_stride == axis{count, from_stride}.period() && outer.to_stride == axis{count, to_stride}.period();
  }
};

/// What to copy, without the two addresses. The order in which the blocks are copied is free.
struct copy_shape {
  std::size_t block = 0;
  copy_axis axes[box::max_axes];  // fastest first

  [[nodiscard]] std::size_t blocks() const { return axes[0].count * axes[1].count * axes[2].count; }
};

/// From one copy's addresses to those of another of the same shape, which is done in the same pass.
struct twin_offsets {
  std::ptrdiff_t from = 0;
  std::ptrdiff_t to = 0;
};

/// Two moves of fixed width, which overlap, cover any block of Width to 2 * Width bytes without a call or a branch.
/// A Width of 0 leaves the block to memcpy.
template <std::size_t Width, bool Exact>
[[gnu::always_inline]] inline void copy_block(const std::byte* from, std::byte* to, std::size_t block) {
  std::memcpy(to, from, Width == 0 ? block : Width);
  if constexpr (!Exact) std::memcpy(to + (block - Width), from + (block - Width), Width);
}

template <bool Twins, std::size_t Width, bool Exact>
void copy_row(const std::byte* from, std::byte* to, std::size_t block, const copy_axis& along, twin_offsets twin) {
  const auto [count, from_stride, to_stride] = along;
  for (std::size_t i = count; i > 0; --i, from += from_stride, to += to_stride) {
    copy_block<Width, Exact>(from, to, block);
    if constexpr (Twins) copy_block<Width, Exact>(from + twin.from, to + twin.to, block);
  }
}

using row_copier = void (*)(const std::byte* from, std::byte* to, std::size_t block, const copy_axis&, twin_offsets);

inline constexpr std::size_t longest_twin_block = 64;

template <bool Twins>
row_copier copier_for(std::size_t block) {
  if constexpr (!Twins) {
    if (block > 128) return copy_row<false, 0, true>;
    if (block > longest_twin_block) return copy_row<false, 64, false>;
  }
  if (block > 32) return copy_row<Twins, 32, false>;
  if (block > 16) return copy_row<Twins, 16, false>;
  if (block == 16) return copy_row<Twins, 16, true>;
  if (block > 8) return copy_row<Twins, 8, false>;
  if (block == 8) return copy_row<Twins, 8, true>;
  if (block > 4) return copy_row<Twins, 4, false>;
  if (block == 4) return copy_row<Twins, 4, true>;
  return block > 1 ? copy_row<Twins, 2, false> : copy_row<Twins, 1, true>;
}

/// The blocks are not empty, and twins' blocks are no longer than longest_twin_block.
template <bool Twins = false>
CUMPI_OUTLINE void copy_on_host(const std::byte* from, std::byte* to, const copy_shape& shape, twin_offsets twin = {}) {
  const row_copier copy = copier_for<Twins>(shape.block);
  // A very short inner loop would cost a call for every few bytes.
  const bool swapped = shape.block <= 128 && shape.axes[0].count < 4 && shape.axes[1].count > shape.axes[0].count;
  const copy_axis& inner = shape.axes[swapped ? 1 : 0];
  const copy_axis middle = shape.axes[swapped ? 0 : 1];
  const copy_axis outer = shape.axes[2];
  for (std::size_t k = outer.count; k > 0; --k, from += outer.from_stride, to += outer.to_stride) {
    for (std::ptrdiff_t j = 0; j < static_cast<std::ptrdiff_t>(middle.count); ++j) {
      copy(from + j * middle.from_stride, to + j * middle.to_stride, shape.block, inner, twin);
    }
  }
}

}  // namespace cumpi::detail
