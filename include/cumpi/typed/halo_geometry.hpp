// Which cells a halo exchange moves, and where they lie in the messages. There is no communication here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../data/copy_batch.hpp"

namespace cumpi {

/// Which ghost cells an exchange fills.
enum class halo_cells : std::uint8_t { all, faces };

namespace detail {

/// Every plan has three axes inside. One of fewer dimensions gets leading axes of one cell and no width.
inline constexpr std::size_t halo_axes = 3;

/// One padded array. The strides are in bytes.
struct halo_array {
  std::byte* corner = nullptr;  // its element (0, 0, 0), which is a ghost cell
  std::ptrdiff_t strides[halo_axes] = {};
};

/// -1, 0 or 1 along each axis.
struct halo_step {
  int along[halo_axes];

  halo_step operator-() const { return {{-along[0], -along[1], -along[2]}}; }
  [[nodiscard]] int index() const { return (along[0] + 1) * 9 + (along[1] + 1) * 3 + along[2] + 1; }
};

inline constexpr int halo_steps = 27;

/// All that goes to one other rank in an exchange. As much comes back.
struct halo_link {
  int peer = 0;
  std::size_t bytes = 0;
};

struct halo_geometry {
  std::ptrdiff_t interior[halo_axes] = {1, 1, 1};
  std::ptrdiff_t width[halo_axes] = {};
  std::size_t order[halo_axes] = {2, 1, 0};  // the axes as messages hold them, fastest first; the same on all ranks
  std::size_t element_bytes = 0;
  halo_cells cells = halo_cells::all;
  int rank = 0;
  int neighbours[halo_steps] = {};  // by halo_step::index(); MPI_PROC_NULL beyond the grid

  [[nodiscard]] std::ptrdiff_t padded(std::size_t d) const { return interior[d] + 2 * width[d]; }

  /// The n-th step in message order. The two ends of the fastest axis come together, as they share cache lines.
  [[nodiscard]] halo_step step(int n) const {
    constexpr int ends_first[] = {-1, 1, 0};
    halo_step made{};
    for (const std::size_t d : order) {
      made.along[d] = ends_first[n % 3];
      n /= 3;
    }
    return made;
  }

  /// Bytes of one array that cross in that direction, if there is a neighbour.
  [[nodiscard]] std::size_t bytes_across(halo_step way) const {
    const int crossed = way.along[0] * way.along[0] + way.along[1] * way.along[1] + way.along[2] * way.along[2];
    if (crossed == 0 || (crossed > 1 && cells == halo_cells::faces)) return 0;
    return element_bytes * count(way, 0) * count(way, 1) * count(way, 2);
  }

  /// In a message, where every box starts aligned for the widest access.
  [[nodiscard]] std::size_t room_across(halo_step way) const {
    return (bytes_across(way) + widest_word - 1) / widest_word * widest_word;
  }

  [[nodiscard]] std::size_t count(halo_step way, std::size_t d) const {
    return static_cast<std::size_t>(way.along[d] == 0 ? interior[d] : width[d]);
  }

  /// In ascending order of first use.
  [[nodiscard]] CUMPI_COLD heap_array<halo_link> links(std::size_t arrays) const {
    heap_array<halo_link> found;
    for (int n = 0; n < halo_steps; ++n) {
      const int peer = neighbours[step(n).index()];
      if (peer == MPI_PROC_NULL || peer == rank || bytes_across(step(n)) == 0) continue;
      std::size_t i = 0;
      while (i < found.size() && found[i].peer != peer) ++i;
      if (i == found.size()) found.push_back({peer, 0});
      found[i].bytes += arrays * room_across(step(n));
    }
    return found;
  }
};

/// Plans the copies of an exchange. Array i of a batch is the corner of arrays[i].
class halo_copy_planner {
 public:
  /// Where the message to or from a rank starts.
  struct mailbox {
    int peer;
    std::byte* memory;
  };

  halo_copy_planner(const halo_geometry& geometry, const heap_array<halo_array>& arrays)
      : geometry_(geometry), arrays_(arrays) {}

  /// Adds the packing of all messages to `packs`, and the copies of a rank that is its own neighbour to `wraps`.
  CUMPI_COLD void plan_sending(heap_array<mailbox> outgoing, copy_batch& packs, copy_batch& wraps) const {
    for_each_box(false, [&](std::size_t array, halo_step way, int peer) {
      const side edge = cells_of(array, way, false);
      if (peer == geometry_.rank) return add(wraps, way, edge, cells_of(array, -way, true));
      add(packs, way, edge, next_in(outgoing, peer, way));
    });
  }

  CUMPI_COLD void plan_receiving(heap_array<mailbox> incoming, copy_batch& unpacks) const {
    for_each_box(true, [&](std::size_t array, halo_step way, int peer) {
      if (peer != geometry_.rank) add(unpacks, way, next_in(incoming, peer, way), cells_of(array, way, true));
    });
  }

 private:
  /// One end of a copy.
  struct side {
    copy_end start;
    std::ptrdiff_t strides[halo_axes];
  };

  /// What one rank sends in a direction, the other receives from the opposite one.
  template <class Visit>
  void for_each_box(bool receiving, Visit visit) const {
    for (std::size_t array = 0; array < arrays_.size(); ++array) {
      for (int n = 0; n < halo_steps; ++n) {
        const halo_step way = receiving ? -geometry_.step(n) : geometry_.step(n);
        const int peer = geometry_.neighbours[way.index()];
        if (peer != MPI_PROC_NULL && geometry_.bytes_across(way) != 0) visit(array, way, peer);
      }
    }
  }

  /// The ghost cells in a direction, or the interior cells next to them.
  [[nodiscard]] CUMPI_COLD side cells_of(std::size_t array, halo_step way, bool ghosts) const {
    side cells{{0, static_cast<std::int32_t>(array)}, {}};
    for (std::size_t d = 0; d < halo_axes; ++d) {
      std::ptrdiff_t first = way.along[d] > 0 ? geometry_.interior[d] : geometry_.width[d];
      if (ghosts) first += way.along[d] * geometry_.width[d];
      cells.strides[d] = arrays_[array].strides[d];
      cells.start.offset += static_cast<std::uintptr_t>(first * cells.strides[d]);
    }
    return cells;
  }

  CUMPI_COLD side next_in(heap_array<mailbox>& mailboxes, int peer, halo_step way) const {
    mailbox* message = mailboxes.data();
    while (message->peer != peer) ++message;
    side packed{copy_end::at(message->memory), {}};
    message->memory += geometry_.room_across(way);
    std::size_t stride = geometry_.element_bytes;
    for (const std::size_t d : geometry_.order) {
      packed.strides[d] = static_cast<std::ptrdiff_t>(stride);
      stride *= geometry_.count(way, d);
    }
    return packed;
  }

  CUMPI_COLD void add(copy_batch& batch, halo_step way, const side& from, const side& to) const {
    copy_shape shape;
    shape.block = geometry_.element_bytes;
    std::size_t rank = 0;
    for (const std::size_t d : geometry_.order) {
      const copy_axis along{geometry_.count(way, d), from.strides[d], to.strides[d]};
      const auto block = static_cast<std::ptrdiff_t>(shape.block);
      if (along.count == 1) continue;
      if (rank == 0 && along.from_stride == block && along.to_stride == block) {
        shape.block *= along.count;
      } else if (rank > 0 && shape.axes[rank - 1].continued_by(along)) {
        shape.axes[rank - 1].count *= along.count;
      } else {
        shape.axes[rank++] = along;
      }
    }
    batch.add(from.start, to.start, shape);
  }

  const halo_geometry& geometry_;
  const heap_array<halo_array>& arrays_;
};

}  // namespace detail
}  // namespace cumpi
