// The node of a layout tree, which host code and kernels both read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../platform/config.hpp"

namespace cumpi::detail {

/// `count` repetitions, `stride` apart, of a contiguous block (no children) or of a sequence of other nodes.
/// Children are named by their place in a table, so the table works unchanged in device memory.
struct layout_node {
  std::ptrdiff_t offset = 0;  // of the first repetition, from the parent's current one
  std::size_t count = 1;
  std::ptrdiff_t stride = 0;
  std::size_t size = 0;          // packed bytes of one repetition
  std::size_t packed_begin = 0;  // packed bytes of the earlier siblings
  std::uint32_t first_child = 0;
  std::uint32_t children = 0;

  [[nodiscard]] std::size_t packed_size() const { return count * size; }
  [[nodiscard]] std::size_t address_bits() const { return static_cast<std::size_t>(offset | stride) | size; }
};

/// Which of the `count` entries from `first` on holds `position`, going by their ascending `packed_begin`.
template <class Table>
CUMPI_HOST_DEVICE std::uint32_t entry_holding(const Table& table, std::uint32_t first, std::uint32_t count,
                                              std::size_t position) {
  while (count > 1) {
    const std::uint32_t half = count / 2;
    if (table[first + half].packed_begin <= position) first += half;
    count -= half;
  }
  return first;
}

}  // namespace cumpi::detail
