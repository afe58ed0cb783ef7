// An array of equal elements, as the typed and the stream-ordered calls take it, and the rules for its size.
#pragma once

#include <cstddef>

#include "../data/region.hpp"
#include "../platform/driver.hpp"

namespace cumpi::detail {

struct array_ref {
  static constexpr std::size_t max_axes = 8;

  array_ref() {}  // NOLINT(modernize-use-equals-default): the union would delete it
  array_ref(void* first, std::size_t count, std::size_t bytes_each, MPI_Datatype type)
      : data(first), size(count), element_bytes(bytes_each), element_type(type) {}

  void* data = nullptr;  // element (0, ..., 0), or MPI_IN_PLACE
  std::size_t size = 0;  // in elements
  std::size_t element_bytes = 0;
  MPI_Datatype element_type = MPI_DATATYPE_NULL;
  std::size_t rank = 0;   // 0 for contiguous data
  union {                 // so that a contiguous array does not pay for initialising them
    axis axes[max_axes];  // slowest first
  };

  [[nodiscard]] bool in_place() const { return data == MPI_IN_PLACE; }
  [[nodiscard]] bool contiguous() const { return rank == 0; }
  [[nodiscard]] std::size_t bytes() const { return size * element_bytes; }

  /// Adds an axis that is faster than those so far. The first call finds `size` at 1.
  void add_axis(axis along) {
    size *= along.count;
    if (along.count == 1) return;
    if (rank > 0 && axes[rank - 1].stride == along.period()) {
      axes[rank - 1] = {axes[rank - 1].count * along.count, along.stride};
    } else if (rank < max_axes) {
      axes[rank++] = along;
    } else {
      fail_in("view", MPI_ERR_DIMS, "a view has more than %zu strided axes", max_axes);
    }
  }

  /// After the last add_axis().
  void drop_axes_if_contiguous() {
    if (size == 0 || (rank == 1 && axes[0].stride == static_cast<std::ptrdiff_t>(element_bytes))) rank = 0;
  }

  /// Its memory, with `where` left as the host.
  [[nodiscard]] region memory() const {
    if (contiguous()) return dense_region(static_cast<std::byte*>(data), bytes(), {});
    return strided_region(data, element_bytes, axes, rank);
  }

  [[nodiscard]] bool has_shape_of(const array_ref& other) const {
    if (size != other.size || element_type != other.element_type || rank != other.rank) return false;
    for (std::size_t d = 0; d < rank; ++d) {
      if (axes[d].count != other.axes[d].count || axes[d].stride != other.axes[d].stride) return false;
    }
    return true;
  }

  [[nodiscard]] bool same_as(const array_ref& other) const { return data == other.data && has_shape_of(other); }
};

/// The two arrays of a collective, which have one element type.
struct array_pair {
  array_ref in;
  array_ref out;
};

/// MPI forbids passing a block of the output as the input, where NCCL's users expect it to mean in place.
inline bool is_block_of(const array_ref& part, const array_ref& whole, std::size_t offset) {
  return part.size > 0 && part.contiguous() && whole.contiguous() &&
         part.data == displaced(whole.data, static_cast<std::ptrdiff_t>(offset * whole.element_bytes));
}

inline void check_equal_sizes(const char* call, const array_pair& data) {
  if (data.in.in_place() || data.in.size == data.out.size) return;
  fail_in(call, MPI_ERR_COUNT, "the output holds %zu elements, but the input holds %zu", data.out.size, data.in.size);
}

/// The elements in each of the equal blocks that `whole` consists of. `part`, unless in place, is one such block.
inline std::size_t block_size(const char* call, const char* argument, const array_ref& whole, int blocks,
                              const array_ref* part = nullptr) {
  const auto count = static_cast<std::size_t>(blocks);
  if (part != nullptr && !part->in_place()) {
    if (whole.size == part->size * count) return part->size;
    fail_in(call, MPI_ERR_COUNT, "the %s holds %zu elements, but %d blocks of %zu make %zu", argument, whole.size,
            blocks, part->size, part->size * count);
  }
  if (count == 0 ? whole.size == 0 : whole.size % count == 0) return count == 0 ? 0 : whole.size / count;
  fail_in(call, MPI_ERR_COUNT, "the %s holds %zu elements, which do not divide into %d equal blocks", argument,
          whole.size, blocks);
}

}  // namespace cumpi::detail
