// A global array split unevenly over a process grid, in which every cell knows its right value.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cumpi/cumpi.hpp>
#include <vector>

#include "support/world.hpp"

namespace cumpi::test {

struct grid_spec {
  std::vector<int> smallest;  // the interior of the first rank; later ones get up to two more cells
  std::vector<int> width;
  std::vector<int> periodic;
  std::vector<int> ranks{};  // as MPI_Dims_create takes them; empty lets it choose all
  halo_cells cells = halo_cells::all;
};

class grid {
 public:
  static constexpr double untouched = -1;

  explicit grid(grid_spec given) : spec(std::move(given)), interior(spec.smallest), padded(interior) {
    const auto rank = static_cast<int>(interior.size());
    spec.ranks.resize(interior.size());
    MPI_Dims_create(world_size(), rank, spec.ranks.data());
    MPI_Cart_create(MPI_COMM_WORLD, rank, spec.ranks.data(), spec.periodic.data(), 0, &cart);
    int here[3] = {};
    MPI_Cart_coords(cart, world_rank(), rank, here);
    for (std::size_t d = 0; d < interior.size(); ++d) {
      for (int i = 0; i < spec.ranks[d]; ++i) {
        if (i == here[d]) first_[d] = global_[d];
        global_[d] += spec.smallest[d] + i % 3;
      }
      interior[d] += here[d] % 3;
      padded[d] = interior[d] + 2 * spec.width[d];
      size *= static_cast<std::size_t>(padded[d]);
    }
  }
  grid(const grid&) = delete;
  grid& operator=(const grid&) = delete;
  ~grid() { MPI_Comm_free(&cart); }

  /// Row-major. `salt` tells fields and rounds apart.
  [[nodiscard]] std::vector<double> before(int salt) const { return values(salt, 0); }
  [[nodiscard]] std::vector<double> after(int salt) const {
    return values(salt, spec.cells == halo_cells::all ? 3 : 1);
  }

  grid_spec spec;
  MPI_Comm cart = MPI_COMM_NULL;
  std::vector<int> interior;
  std::vector<int> padded;
  std::size_t size = 1;

 private:
  /// A cell holds its global index, unless it is beyond the domain or a ghost along too many axes.
  [[nodiscard]] std::vector<double> values(int salt, int most_ghost_axes) const {
    std::vector<double> cells(size);
    const int* const width = spec.width.data();
    for (std::size_t cell = 0; cell < size; ++cell) {
      int rest = static_cast<int>(cell);
      int ghost_axes = 0;
      double value = salt;
      for (std::size_t d = interior.size(); d-- > 0; rest /= padded[d]) {
        const int local = rest % padded[d] - width[d];
        const int index = first_[d] + local;
        if (local < 0 || local >= interior[d]) ++ghost_axes;
        if (spec.periodic[d] == 0 && (index < 0 || index >= global_[d])) ghost_axes += 4;
        value = value * 1000 + (index + global_[d]) % global_[d];
      }
      cells[cell] = ghost_axes <= most_ghost_axes ? value : untouched;
    }
    return cells;
  }

  std::array<int, 3> first_{};
  std::array<int, 3> global_{};
};

}  // namespace cumpi::test
