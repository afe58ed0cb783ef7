#include "halo/grid.hpp"

#include <cuMPI_runtime.h>

#include "harness/group.hpp"

namespace bench {

grid::grid(step ranks, triple interior_cells, triple ghost_width)
    : interior(interior_cells), width(ghost_width), ranks_(ranks) {
  const step periodic{1, 1, 1};
  PMPI_Dims_create(group::world().size(), 3, ranks_.data());
  cuMPI_Cart_create(MPI_COMM_WORLD, 3, ranks_.data(), periodic.data(), 0, &comm_);
  PMPI_Cart_coords(comm_, group::world().rank(), 3, coordinates_.data());
  for (std::size_t axis = 3; axis-- > 0;) {
    const std::size_t length = interior[axis] * static_cast<std::size_t>(ranks_[axis]);
    const std::size_t first = interior[axis] * static_cast<std::size_t>(coordinates_[axis]) + length - width[axis];
    for (std::size_t place = 0; place < padded()[axis]; ++place) {
      terms_[axis].push_back(static_cast<double>((first + place) % length) * global_cells_);
    }
    global_cells_ *= static_cast<double>(length);
  }
}

grid::~grid() { cuMPI_Comm_free(&comm_); }

triple grid::padded() const {
  return {interior[0] + 2 * width[0], interior[1] + 2 * width[1], interior[2] + 2 * width[2]};
}

std::vector<step> grid::directions() const {
  std::vector<step> found;
  for (int index = 0; index < 27; ++index) {
    const step towards{index / 9 - 1, index / 3 % 3 - 1, index % 3 - 1};
    if (towards != step{} && edge(towards).size().count() > 0) found.push_back(towards);
  }
  return found;
}

int grid::neighbour(const step& towards) const {
  const step place{coordinates_[0] + towards[0], coordinates_[1] + towards[1], coordinates_[2] + towards[2]};
  int rank = 0;
  PMPI_Cart_rank(comm_, place.data(), &rank);
  return rank;
}

box grid::edge(const step& towards) const {
  box part{};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    part.first[axis] = towards[axis] > 0 ? interior[axis] : width[axis];
    part.extents[axis] = towards[axis] == 0 ? interior[axis] : width[axis];
  }
  return part;
}

box grid::ghosts(const step& towards) const {
  box part = edge(towards);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (towards[axis] != 0) part.first[axis] = towards[axis] > 0 ? interior[axis] + width[axis] : 0;
  }
  return part;
}

triple grid::position_of(std::size_t cell) const {
  const auto flat = static_cast<std::uint32_t>(cell);
  const box_size size = box{{}, padded()}.size();
  const std::uint32_t line = flat / size.columns;
  return {line / size.rows, line % size.rows, flat % size.columns};
}

double grid::value_of(std::size_t field, std::size_t cell) const {
  const triple at = position_of(cell);
  return static_cast<double>(field) * global_cells_ + terms_[0][at[0]] + terms_[1][at[1]] + terms_[2][at[2]];
}

bool grid::is_inside(std::size_t cell, const triple& margin) const {
  const triple at = position_of(cell);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (at[axis] < width[axis] + margin[axis] || at[axis] + margin[axis] >= width[axis] + interior[axis]) return false;
  }
  return true;
}

checked_buffer grid::make_field(memory_kind memory, std::size_t field) const {
  return {memory, cells(), [&](std::size_t cell) { return is_inside(cell) ? value_of(field, cell) : -1.0; },
          [&](std::size_t cell) { return value_of(field, cell); }};
}

}  // namespace bench
