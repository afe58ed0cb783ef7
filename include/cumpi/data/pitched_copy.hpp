// Box copies by CUDA's copy engines, for when no kernel can do them.
#pragma once

#include <climits>
#include <cstddef>
#include <utility>

#include "../platform/cuda.hpp"
#include "box_copy.hpp"

namespace cumpi::detail {

/// Arranges a box so that as few 1-D, 2-D or 3-D copies as possible cover it.
class pitched_copy {
 public:
  CUMPI_COLD explicit pitched_copy(const copy_shape& shape) : block_(shape.block) {
    for (std::size_t d = 0; d < box::max_axes; ++d) loops_[d] = shape.axes[d];
    std::size_t best = 1;
    copy_axis* rows = nullptr;
    copy_axis* slices = nullptr;
    for (copy_axis& inner : loops_) {
      if (!fits(inner.from_stride) || !fits(inner.to_stride)) continue;
      for (copy_axis& outer : loops_) {
        const bool stacked = &outer != &inner && stacks(inner.count, inner.from_stride, outer.from_stride) &&
                             stacks(inner.count, inner.to_stride, outer.to_stride);
        const std::size_t covered = inner.count * (stacked ? outer.count : 1);
        if (covered <= best) continue;
        best = covered;
        rows = &inner;
        slices = stacked ? &outer : nullptr;
      }
    }
    if (rows != nullptr) rows_ = std::exchange(*rows, {});
    if (slices != nullptr) slices_ = std::exchange(*slices, {});
  }

  [[nodiscard]] std::size_t calls() const { return loops_[0].count * loops_[1].count * loops_[2].count; }

  CUMPI_COLD void enqueue(const std::byte* from, std::byte* to, stream_handle stream) const {
    for (std::size_t call = 0; call < calls(); ++call) {
      const std::byte* source = from;
      std::byte* target = to;
      std::size_t rest = call;
      for (const copy_axis& loop : loops_) {
        source += static_cast<std::ptrdiff_t>(rest % loop.count) * loop.from_stride;
        target += static_cast<std::ptrdiff_t>(rest % loop.count) * loop.to_stride;
        rest /= loop.count;
      }
      enqueue_one(source, target, stream);
    }
  }

 private:
  [[nodiscard]] bool fits(std::ptrdiff_t pitch) const {
    return pitch >= static_cast<std::ptrdiff_t>(block_) && pitch <= INT_MAX;
  }

  static bool stacks(std::size_t rows, std::ptrdiff_t pitch, std::ptrdiff_t slice) {
    return slice % pitch == 0 && slice / pitch >= static_cast<std::ptrdiff_t>(rows) && slice <= INT_MAX;
  }

  void enqueue_one(const std::byte* from, std::byte* to, stream_handle stream) const {
    const auto from_pitch = static_cast<std::size_t>(rows_.from_stride);
    const auto to_pitch = static_cast<std::size_t>(rows_.to_stride);
    if (rows_.count == 1) {
      copy_async(to, from, block_, stream);
    } else if (slices_.count == 1) {
      copy_2d_async(to, to_pitch, from, from_pitch, block_, rows_.count, stream);
    } else {
      copy_3d_async({to, to_pitch, static_cast<std::size_t>(slices_.to_stride) / to_pitch},
                    {from, from_pitch, static_cast<std::size_t>(slices_.from_stride) / from_pitch}, block_, rows_.count,
                    slices_.count, stream);
    }
  }

  std::size_t block_;
  copy_axis rows_;
  copy_axis slices_;
  copy_axis loops_[box::max_axes];
};

/// Copy engines cannot run backwards. This goes forwards to the host, reverses the blocks there, and goes forwards
/// again. It synchronises the stream.
CUMPI_COLD inline void copy_reversing_on_host(const std::byte* from, std::byte* to, const copy_shape& shape,
                                              stream_handle stream) {
  copy_shape gather = shape;
  copy_shape reverse = shape;
  copy_shape scatter = shape;
  auto step = static_cast<std::ptrdiff_t>(shape.block);
  std::ptrdiff_t reversed_origin = 0;
  for (std::size_t d = 0; d < box::max_axes; ++d) {
    const auto [count, from_stride, to_stride] = shape.axes[d];
    const auto last = static_cast<std::ptrdiff_t>(count - 1);
    if (from_stride < 0) from += last * from_stride;
    if (to_stride < 0) to += last * to_stride;
    const bool flipped = (from_stride < 0) != (to_stride < 0);
    if (flipped) reversed_origin += last * step;
    gather.axes[d] = {count, std::abs(from_stride), step};
    reverse.axes[d] = {count, step, flipped ? -step : step};
    scatter.axes[d] = {count, step, std::abs(to_stride)};
    step *= last + 1;
  }
  const heap_array<std::byte> host(2 * static_cast<std::size_t>(step));
  pitched_copy(gather).enqueue(from, host.data(), stream);
  synchronize(stream);
  copy_on_host(host.data(), host.data() + step + reversed_origin, reverse);
  pitched_copy(scatter).enqueue(host.data() + step, to, stream);
  synchronize(stream);
}

CUMPI_COLD inline void copy_without_kernel(const std::byte* from, std::byte* to, const copy_shape& shape,
                                           stream_handle stream) {
  constexpr std::size_t many_calls = 64;
  std::size_t backward_calls = 1;
  for (const copy_axis& along : shape.axes) {
    if (along.from_stride < 0 || along.to_stride < 0) backward_calls *= along.count;
  }
  if (backward_calls > many_calls && !is_capturing(stream)) return copy_reversing_on_host(from, to, shape, stream);
  pitched_copy(shape).enqueue(from, to, stream);
}

/// For blocks in different allocations, which one pitched copy may not span.
CUMPI_COLD inline void copy_block_by_block(const std::byte* from, std::byte* to, const copy_shape& shape,
                                           stream_handle stream, int axes = box::max_axes) {
  if (axes == 0) return copy_async(to, from, shape.block, stream);
  const copy_axis& along = shape.axes[axes - 1];
  for (std::ptrdiff_t i = 0; i < static_cast<std::ptrdiff_t>(along.count); ++i) {
    copy_block_by_block(from + i * along.from_stride, to + i * along.to_stride, shape, stream, axes - 1);
  }
}

}  // namespace cumpi::detail
