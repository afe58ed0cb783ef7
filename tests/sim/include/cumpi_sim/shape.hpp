// The launch shapes that a GPU accepts.
#pragma once

#include <vector_types.h>

#include <climits>
#include <cstddef>

namespace cumpi_sim {

inline constexpr unsigned max_block_threads = 1024;

inline std::size_t size_of(dim3 shape) { return std::size_t{shape.x} * shape.y * shape.z; }

inline uint3 position_in(dim3 shape, std::size_t index) {
  return {static_cast<unsigned>(index % shape.x), static_cast<unsigned>(index / shape.x % shape.y),
          static_cast<unsigned>(index / shape.x / shape.y)};
}

/// Moves to the next position. True if that is the first again.
inline bool step_wraps(uint3& position, dim3 shape) {
  const auto wraps = [](unsigned& index, unsigned size) { return (index = index + 1 == size ? 0 : index + 1) == 0; };
  return wraps(position.x, shape.x) && wraps(position.y, shape.y) && wraps(position.z, shape.z);
}

inline bool is_valid_shape(dim3 grid, dim3 block) {
  return size_of(grid) > 0 && grid.x <= INT_MAX && grid.y <= 65535 && grid.z <= 65535 && size_of(block) > 0 &&
         size_of(block) <= max_block_threads && block.z <= 64;
}

}  // namespace cumpi_sim
