// Decodes an MPI datatype into a layout, once, and keeps that on the type.
#pragma once

#include <cstddef>
#include <utility>

#include "../platform/mpi.hpp"
#include "layout.hpp"
#include "layout_builder.hpp"
#include "type_contents.hpp"

namespace cumpi::detail {

// NOLINTBEGIN(misc-no-recursion): as deep as the user nested the type
class datatype_decoder {
 public:
  CUMPI_COLD static layout_ptr decode(MPI_Datatype type) {
    datatype_decoder decoder;
    return decoder.builder_.finish(decoder.piece_of(type), extent_of(type));
  }

 private:
  /// A decoded type, as the constructors of other types use it.
  struct part {
    layout_piece piece;
    std::ptrdiff_t extent = 0;
  };

  CUMPI_COLD layout_piece piece_of(MPI_Datatype type) {
    type_contents contents(type);
    if (is_predefined(type)) return predefined(type, contents);
    if (contents.combiner() == MPI_COMBINER_STRUCT) return structure(contents);
    const part old = part_of(contents.type(0));
    switch (contents.combiner()) {
      case MPI_COMBINER_DUP:
      case MPI_COMBINER_RESIZED: return old.piece;
      case MPI_COMBINER_CONTIGUOUS: return row(old, contents.next_count());
      case MPI_COMBINER_VECTOR: return vector(contents, old, false);
      case MPI_COMBINER_HVECTOR: return vector(contents, old, true);
      case MPI_COMBINER_INDEXED: return indexed(contents, old, false, false);
      case MPI_COMBINER_HINDEXED: return indexed(contents, old, false, true);
      case MPI_COMBINER_INDEXED_BLOCK: return indexed(contents, old, true, false);
      case MPI_COMBINER_HINDEXED_BLOCK: return indexed(contents, old, true, true);
      case MPI_COMBINER_SUBARRAY: return subarray(contents, old);
      case MPI_COMBINER_DARRAY: return darray(contents, old);
      default: fail(MPI_ERR_TYPE, "the datatype was made by an unknown constructor (combiner %d)", contents.combiner());
    }
  }

  part part_of(MPI_Datatype type) { return {piece_of(type), extent_of(type)}; }

  CUMPI_COLD layout_piece row(const part& old, std::ptrdiff_t count) {
    return builder_.repeat(old.piece, {static_cast<std::size_t>(count), old.extent});
  }

  /// Only pairs such as MPI_SHORT_INT have a gap, between the value and the index.
  CUMPI_COLD layout_piece predefined(MPI_Datatype type, const type_contents& contents) {
    const std::size_t size = size_of(type);
    MPI_Count lower = 0;
    MPI_Count span = 0;
    check_mpi(PMPI_Type_get_true_extent_x(type, &lower, &span), "MPI_Type_get_true_extent_x");
    if (size == 0 || static_cast<MPI_Count>(size) == span) return layout_piece::block(size);
    const std::size_t index = contents.type_count() == 2 ? size_of(contents.type(1)) : sizeof(int);
    return builder_.sequence(layout_piece::block(size - index),
                             layout_piece::block(index).moved(span - static_cast<MPI_Count>(index)));
  }

  CUMPI_COLD layout_piece vector(type_contents& contents, const part& old, bool in_bytes) {
    const auto count = static_cast<std::size_t>(contents.next_count());
    const layout_piece block = row(old, contents.next_count());
    return builder_.repeat(block, {count, in_bytes ? contents.next_address() : contents.next_count() * old.extent});
  }

  CUMPI_COLD layout_piece indexed(type_contents& contents, const part& old, bool one_length, bool in_bytes) {
    const auto count = static_cast<std::size_t>(contents.next_count());
    const std::ptrdiff_t* lengths = contents.next_counts(one_length ? 1 : count);
    heap_array<layout_piece> pieces(count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::ptrdiff_t offset = in_bytes ? contents.next_address() : contents.next_count() * old.extent;
      pieces[i] = row(old, lengths[one_length ? 0 : i]).moved(offset);
    }
    return builder_.sequence(std::move(pieces));
  }

  CUMPI_COLD layout_piece structure(type_contents& contents) {
    const auto count = static_cast<std::size_t>(contents.next_count());
    const std::ptrdiff_t* lengths = contents.next_counts(count);
    heap_array<layout_piece> pieces(count);
    part old;
    for (std::size_t i = 0; i < count; ++i) {
      if (i == 0 || contents.type(i) != contents.type(i - 1)) old = part_of(contents.type(i));
      pieces[i] = row(old, lengths[i]).moved(contents.next_address());
    }
    return builder_.sequence(std::move(pieces));
  }

  static std::size_t fastest_first(std::size_t step, std::size_t rank, std::ptrdiff_t order) {
    return order == MPI_ORDER_C ? rank - 1 - step : step;
  }

  CUMPI_COLD layout_piece subarray(type_contents& contents, part slice) {
    const auto rank = static_cast<std::size_t>(contents.next_integer());
    const std::ptrdiff_t* sizes = contents.next_counts(rank);
    const std::ptrdiff_t* subsizes = contents.next_counts(rank);
    const std::ptrdiff_t* starts = contents.next_counts(rank);
    const std::ptrdiff_t order = contents.next_integer();
    for (std::size_t step = 0; step < rank; ++step) {
      const std::size_t d = fastest_first(step, rank, order);
      slice = {row(slice, subsizes[d]).moved(starts[d] * slice.extent), slice.extent * sizes[d]};
    }
    return slice.piece;
  }

  CUMPI_COLD layout_piece darray(type_contents& contents, part slice) {
    const std::ptrdiff_t process = contents.next_integers(2)[1];
    const auto rank = static_cast<std::size_t>(contents.next_integer());
    const std::ptrdiff_t* sizes = contents.next_counts(rank);
    const std::ptrdiff_t* distributions = contents.next_integers(rank);
    const std::ptrdiff_t* arguments = contents.next_integers(rank);
    const std::ptrdiff_t* grid = contents.next_integers(rank);
    const std::ptrdiff_t order = contents.next_integer();
    for (std::size_t step = 0; step < rank; ++step) {
      const std::size_t d = fastest_first(step, rank, order);
      std::ptrdiff_t coordinate = process;  // the process grid is row-major in either order
      for (std::size_t later = d + 1; later < rank; ++later) coordinate /= grid[later];
      std::ptrdiff_t block = arguments[d];
      if (distributions[d] == MPI_DISTRIBUTE_NONE || block == MPI_DISTRIBUTE_DFLT_DARG) {
        block = distributions[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + grid[d] - 1) / grid[d];
      }
      slice = {block_cyclic(slice, sizes[d], block, coordinate % grid[d], grid[d]), slice.extent * sizes[d]};
    }
    return slice.piece;
  }

  /// One process's share of `size` slices that are dealt out in blocks.
  CUMPI_COLD layout_piece block_cyclic(const part& slice, std::ptrdiff_t size, std::ptrdiff_t block,
                                       std::ptrdiff_t process, std::ptrdiff_t processes) {
    const std::ptrdiff_t start = process * block;
    if (start >= size) return {};
    const std::ptrdiff_t round = block * processes;
    const std::ptrdiff_t whole_blocks = (size - start + round - block) / round;
    const std::ptrdiff_t rest = start + whole_blocks * round;
    return builder_.sequence(
        builder_.repeat(row(slice, block), {static_cast<std::size_t>(whole_blocks), round * slice.extent})
            .moved(start * slice.extent),
        row(slice, rest < size ? size - rest : 0).moved(rest * slice.extent));
  }

  layout_builder builder_;
};
// NOLINTEND(misc-no-recursion)

inline int forget_layout(MPI_Datatype /*type*/, int /*key*/, void* cached, void* /*state*/) {
  delete static_cast<layout_ptr*>(cached);
  return MPI_SUCCESS;
}

CUMPI_COLD inline int make_layout_key() {
  int key = MPI_KEYVAL_INVALID;
  check_mpi(PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget_layout, &key, nullptr), "MPI_Type_create_keyval");
  return key;
}

inline const layout_ptr* cached_layout(MPI_Datatype type, int key) {
  layout_ptr* cached = nullptr;
  int found = 0;
  check_mpi(PMPI_Type_get_attr(type, key, static_cast<void*>(&cached), &found), "MPI_Type_get_attr");
  return found != 0 ? cached : nullptr;
}

CUMPI_COLD inline const layout_ptr& decode_and_cache(MPI_Datatype type, int key) {
  static optional_mutex decoding(true);
  const held lock(decoding);
  if (const layout_ptr* cached = cached_layout(type, key)) return *cached;
  owned<layout_ptr> decoded(new layout_ptr(datatype_decoder::decode(type)));
  check_mpi(PMPI_Type_set_attr(type, key, decoded.get()), "MPI_Type_set_attr");
  return *decoded.release();
}

/// The layout of one element. The reference is valid until the type is freed; a copy of it, for ever.
inline const layout_ptr& layout_of(MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL || type == MPI_Datatype{}) fail(MPI_ERR_TYPE, "the datatype is MPI_DATATYPE_NULL");
  static const int key = make_layout_key();
  const layout_ptr* cached = cached_layout(type, key);
  return cached != nullptr ? *cached : decode_and_cache(type, key);
}

}  // namespace cumpi::detail
