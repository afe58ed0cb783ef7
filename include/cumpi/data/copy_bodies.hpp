// The kernel bodies that move non-contiguous data. Each thread moves one word, as wide as the alignment allows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "box_copy.hpp"
#include "layout_node.hpp"

namespace cumpi::detail {

inline constexpr std::size_t widest_word = 16;

/// The widest access that is aligned for all the addresses, strides and sizes ORed into `address_bits`.
CUMPI_HOST_DEVICE inline std::size_t word_for(std::size_t address_bits) {
  address_bits |= widest_word;
  return address_bits & (~address_bits + 1);
}

CUMPI_HOST_DEVICE inline std::size_t bits_of(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

/// Leaves the remainder in `value`. A GPU divides 32-bit numbers several times faster than 64-bit ones.
CUMPI_HOST_DEVICE inline std::ptrdiff_t divide(std::size_t& value, std::size_t by) {
  const std::size_t quotient =
      (value | by) >> 32U == 0 ? static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(by) : value / by;
  value -= quotient * by;
  return static_cast<std::ptrdiff_t>(quotient);
}

template <class Word>
CUMPI_HOST_DEVICE void copy_as(const std::byte* from, std::byte* to) {
  *reinterpret_cast<Word*>(to) = *reinterpret_cast<const Word*>(from);
}

struct alignas(widest_word) wide_word {
  std::uint64_t low;
  std::uint64_t high;
};

CUMPI_HOST_DEVICE inline void copy_word(const std::byte* from, std::byte* to, std::size_t word) {
  switch (word) {
    case 16: return copy_as<wide_word>(from, to);
    case 8: return copy_as<std::uint64_t>(from, to);
    case 4: return copy_as<std::uint32_t>(from, to);
    case 2: return copy_as<std::uint16_t>(from, to);
    default: *to = *from;
  }
}

/// Packs or unpacks a byte range of one region of any layout.
struct pack_body {
  /// Small trees travel whole in the kernel's arguments, so they need no device memory.
  static constexpr std::uint32_t max_carried = 12;

  std::byte* first;
  std::byte* packed;
  std::size_t offset;
  std::size_t word;
  bool packing;
  std::uint32_t mirrored_count;  // nodes from this index on are in `carried`
  const layout_node* mirrored;
  layout_node root;
  layout_node carried[max_carried];

  CUMPI_HOST_DEVICE layout_node operator[](std::uint32_t index) const {
    if (index < mirrored_count) return mirrored[index];
    return carried[index - mirrored_count];
  }

  CUMPI_HOST_DEVICE void operator()(std::size_t index) const {
    std::size_t position = offset + index * word;
    std::byte* memory = first;
    for (layout_node node = root;;) {
      memory += node.offset + (node.count > 1 ? divide(position, node.size) * node.stride : 0);
      if (node.children == 0) break;
      node = (*this)[entry_holding(*this, node.first_child, node.children, position)];
      position -= node.packed_begin;
    }
    std::byte* const in_order = packed + index * word;
    memory += position;
    copy_word(packing ? memory : in_order, packing ? in_order : memory, word);
  }
};

/// One end of a planned copy: a fixed address, or an offset into an array that is named at each launch.
struct copy_end {
  static constexpr std::int32_t fixed = -1;

  std::uintptr_t offset = 0;
  std::int32_t array = fixed;

  static copy_end at(const std::byte* address) { return {bits_of(address), fixed}; }
};

struct planned_copy {
  copy_end from;
  copy_end to;
  copy_shape shape;
  std::size_t word = 1;
  std::size_t packed_begin = 0;  // the first thread that works on it
  bool has_twin = false;         // the host does the next copy in the same pass
};

/// Performs a whole table of box copies.
struct batch_body {
  static constexpr std::int32_t max_arrays = 64;

  const planned_copy* copies;
  std::uint32_t count;
  std::byte* arrays[max_arrays];

  [[nodiscard]] CUMPI_HOST_DEVICE std::byte* address_of(copy_end end) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>((end.array < 0 ? 0 : bits_of(arrays[end.array % max_arrays])) + end.offset);
  }

  CUMPI_HOST_DEVICE void operator()(std::size_t index) const {
    const planned_copy& copy = copies[entry_holding(copies, 0, count, index)];
    const copy_axis* const axes = copy.shape.axes;
    std::size_t position = (index - copy.packed_begin) * copy.word;
    auto row = static_cast<std::size_t>(divide(position, copy.shape.block));
    auto slice = static_cast<std::size_t>(divide(row, axes[0].count));
    const std::ptrdiff_t k = axes[2].count > 1 ? divide(slice, axes[1].count) : 0;
    const auto j = static_cast<std::ptrdiff_t>(slice);
    const auto i = static_cast<std::ptrdiff_t>(row);
    const std::byte* const from = address_of(copy.from) + position +
                                  (i * axes[0].from_stride + j * axes[1].from_stride + k * axes[2].from_stride);
    std::byte* const to =
        address_of(copy.to) + position + (i * axes[0].to_stride + j * axes[1].to_stride + k * axes[2].to_stride);
    // The arrays may be less aligned than the plan hoped.
    const std::size_t step = word_for(bits_of(from) | bits_of(to) | copy.word);
    for (std::size_t done = 0; done < copy.word; done += step) copy_word(from + done, to + done, step);
  }
};

}  // namespace cumpi::detail
