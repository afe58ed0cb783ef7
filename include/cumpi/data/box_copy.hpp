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
};

/// What to copy, without the two addresses. The order in which the blocks are copied is free.
struct copy_shape {
  std::size_t block = 0;
  copy_axis axes[box::max_axes];  // fastest first

  [[nodiscard]] std::size_t blocks() const { return axes[0].count * axes[1].count * axes[2].count; }
};

/// Two moves of fixed width, which overlap, cover any block of Width to 2 * Width bytes without a call or a branch.
template <std::size_t Width, bool Exact>
void copy_blocks(const std::byte* from, std::byte* to, std::size_t block, copy_axis along) {
  const std::size_t last = block - Width;
  for (std::size_t i = along.count; i > 0; --i, from += along.from_stride, to += along.to_stride) {
    std::memcpy(to, from, Width);
    if constexpr (!Exact) std::memcpy(to + last, from + last, Width);
  }
}

inline void copy_long_blocks(const std::byte* from, std::byte* to, std::size_t block, copy_axis along) {
  for (std::size_t i = along.count; i > 0; --i, from += along.from_stride, to += along.to_stride) {
    std::memcpy(to, from, block);
  }
}

using block_copier = void (*)(const std::byte* from, std::byte* to, std::size_t block, copy_axis along);

inline block_copier copier_for(std::size_t block) {
  if (block > 128 || block == 0) return copy_long_blocks;
  if (block > 64) return copy_blocks<64, false>;
  if (block > 32) return copy_blocks<32, false>;
  if (block > 16) return copy_blocks<16, false>;
  if (block == 16) return copy_blocks<16, true>;
  if (block > 8) return copy_blocks<8, false>;
  if (block == 8) return copy_blocks<8, true>;
  if (block > 4) return copy_blocks<4, false>;
  if (block == 4) return copy_blocks<4, true>;
  return block > 1 ? copy_blocks<2, false> : copy_blocks<1, false>;
}

inline void copy_on_host(const std::byte* from, std::byte* to, const copy_shape& shape) {
  const block_copier copy = copier_for(shape.block);
  // A very short inner loop would cost a call for every few bytes.
  const bool swapped = shape.axes[0].count < 4 && shape.axes[1].count > shape.axes[0].count;
  const copy_axis inner = shape.axes[swapped ? 1 : 0];
  const copy_axis middle = shape.axes[swapped ? 0 : 1];
  const copy_axis outer = shape.axes[2];
  for (std::ptrdiff_t k = 0; k < static_cast<std::ptrdiff_t>(outer.count); ++k) {
    for (std::ptrdiff_t j = 0; j < static_cast<std::ptrdiff_t>(middle.count); ++j) {
      copy(from + k * outer.from_stride + j * middle.from_stride, to + k * outer.to_stride + j * middle.to_stride,
           shape.block, inner);
    }
  }
}

}  // namespace cumpi::detail
