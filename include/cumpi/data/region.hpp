// Data somewhere in memory: what a buffer, a count and a datatype describe, or a strided view.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../platform/cuda.hpp"
#include "../platform/mpi.hpp"
#include "datatype.hpp"
#include "element.hpp"
#include "layout.hpp"
#include "layout_builder.hpp"

namespace cumpi::detail {

/// Cheap to copy, and valid after the datatype is freed. Changing `first` and `where` gives the same shape elsewhere.
struct region {
  std::byte* first = nullptr;  // the lowest address touched
  std::size_t bytes = 0;       // packed size
  std::size_t span = 0;        // from `first` to past the highest byte touched
  location where{};

  std::ptrdiff_t origin = 0;  // from `first` to the first block; not 0 where a stride is negative
  box shape;                  // means nothing if dense()
  layout_ptr pattern;         // only for irregular data: each block of `shape` is then one such element

  /// The packed bytes are the memory at [first, first + bytes), in order.
  [[nodiscard]] bool dense() const { return shape.rank == 0 && !pattern; }
};

inline region dense_region(std::byte* first, std::size_t bytes, location where) {
  region data;
  data.first = first;
  data.bytes = data.span = bytes;
  data.where = where;
  return data;
}

/// In integers, because `base` may be MPI_BOTTOM.
inline std::byte* displaced(const void* base, std::ptrdiff_t by) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(by));
}

/// Elements of one layout along an axis, in host memory until the caller says otherwise.
inline region region_of(const void* buffer, const layout_ptr& type, axis elements) {
  if (elements.count == 0 || type->size() == 0) return dense_region(displaced(buffer, 0), 0, {});
  byte_bounds bounds{type->true_lb(), type->true_ub()};
  bounds.repeat(elements);
  region data = dense_region(displaced(buffer, bounds.low), type->size() * elements.count, {});
  data.span = bounds.span();
  data.origin = type->true_lb() - bounds.low;
  if (const box* regular = type->as_box(); regular != nullptr && (data.shape = *regular).repeat(elements)) {
    data.origin += type->root().offset;
  } else {
    data.shape = {type->size(), 1, {elements}};
    data.pattern = type;
  }
  return data;
}

CUMPI_COLD inline region describe_derived(const void* buffer, MPI_Count count, MPI_Datatype type) {
  if (count < 0) fail(MPI_ERR_COUNT, "the count %lld is negative", static_cast<long long>(count));
  const layout_ptr& decoded = layout_of(type);
  return region_of(buffer, decoded, {static_cast<std::size_t>(count), decoded->extent()});
}

/// MPI's three buffer arguments. `where` is left as the host: the caller sets it from locate(first).
inline region describe(const void* buffer, MPI_Count count, MPI_Datatype type) {
  const std::size_t size = named_types::find(type).dense_size;
  if (size == 0 || count < 0) return describe_derived(buffer, count, type);
  return dense_region(displaced(buffer, 0), size * static_cast<std::size_t>(count), {});
}

CUMPI_COLD inline region many_axes_region(const void* start, std::size_t element_bytes, const axis* axes,
                                          std::size_t rank) {
  layout_builder builder;
  layout_piece piece = layout_piece::block(element_bytes);
  for (std::size_t d = rank; d-- > 0;) piece = builder.repeat(piece, axes[d]);
  return region_of(start, builder.finish(piece, 0), {});
}

/// A strided view whose element (0, ..., 0) is at `start`. The axes come slowest first, in packing order. Nothing
/// is allocated unless more than three axes remain after merging. `where` is left as the host.
inline region strided_region(const void* start, std::size_t element_bytes, const axis* axes, std::size_t rank) {
  region data = dense_region(displaced(start, 0), element_bytes, {});
  for (std::size_t d = 0; d < rank; ++d) data.bytes *= axes[d].count;
  if (data.bytes == 0) return dense_region(data.first, 0, {});
  data.shape.block = element_bytes;
  byte_bounds bounds{0, static_cast<std::ptrdiff_t>(element_bytes)};
  for (std::size_t d = rank; d-- > 0;) {
    if (!data.shape.repeat(axes[d])) return many_axes_region(start, element_bytes, axes, rank);
    bounds.repeat(axes[d]);
  }
  data.first += bounds.low;
  data.span = bounds.span();
  data.origin = -bounds.low;
  return data;
}

}  // namespace cumpi::detail
