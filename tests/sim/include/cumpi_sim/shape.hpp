// The launch shapes that a GPU accepts.
#pragma once

#include <vector_types.h>

#include <climits>
#include <cstddef>

namespace cumpi_sim {

inline constexpr unsigned max_block_threads = 1024;

inline std::size_t size_of(dim3 shape) { return std::size_t{shape.x} * shape.y * shape.z; }

inline bool is_valid_shape(dim3 grid, dim3 block) {
  return size_of(grid) > 0 && grid.x <= INT_MAX && grid.y <= 65535 && grid.z <= 65535 && size_of(block) > 0 &&
         size_of(block) <= max_block_threads && block.z <= 64;
}

}  // namespace cumpi_sim
