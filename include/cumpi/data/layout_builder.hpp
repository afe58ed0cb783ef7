// Composes layouts and normalises them on the way: neighbours merge, and regular lists become loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "layout.hpp"

namespace cumpi::detail {

class layout_builder {
 public:
  /// `piece`, repeated along an axis.
  CUMPI_COLD layout_piece repeat(layout_piece piece, axis along) {
    if (along.count == 0 || piece.empty()) return {};
    if (along.count == 1) return piece;
    piece.bounds.repeat(along);
    layout_node& node = piece.node;
    if (is_block(node) && along.stride == static_cast<std::ptrdiff_t>(node.size)) {
      node.size *= along.count;
    } else if (node.count > 1 && along.stride == axis{node.count, node.stride}.period()) {
      node.count *= along.count;
    } else {
      if (node.count > 1) node = parent_of(node);
      node.count = along.count;
      node.stride = along.stride;
    }
    return piece;
  }

  /// The pieces, one after another in the packed form.
  CUMPI_COLD layout_piece sequence(heap_array<layout_piece> pieces) {
    join_neighbours(pieces);
    while (roll_up_runs(pieces)) {
    }
    if (pieces.empty()) return {};
    if (pieces.size() == 1) return pieces[0];
    layout_piece whole{{}, pieces[0].bounds};
    whole.node.first_child = static_cast<std::uint32_t>(nodes_.size());
    whole.node.children = static_cast<std::uint32_t>(pieces.size());
    for (layout_piece& piece : pieces) {
      piece.node.packed_begin = whole.node.size;
      whole.node.size += piece.node.packed_size();
      if (piece.bounds.low < whole.bounds.low) whole.bounds.low = piece.bounds.low;
      if (piece.bounds.high > whole.bounds.high) whole.bounds.high = piece.bounds.high;
      nodes_.push_back(piece.node);
    }
    return whole;
  }

  CUMPI_COLD layout_piece sequence(const layout_piece& first, const layout_piece& second) {
    heap_array<layout_piece> pieces(2);
    pieces[0] = first;
    pieces[1] = second;
    return sequence(std::move(pieces));
  }

  CUMPI_COLD layout_ptr finish(const layout_piece& root, std::ptrdiff_t extent) {
    return layout_ptr(new layout(root, std::move(nodes_), extent));
  }

 private:
  static bool is_block(const layout_node& node) { return node.children == 0 && node.count == 1; }

  static bool same_shape(const layout_node& a, const layout_node& b) {
    return a.count == b.count && a.stride == b.stride && a.size == b.size && a.first_child == b.first_child &&
           a.children == b.children;
  }

  /// Equal children are stored once, so that their parents are recognised as equal too.
  layout_node parent_of(layout_node child) {
    layout_node parent;
    parent.offset = std::exchange(child.offset, 0);
    parent.size = child.packed_size();
    if (nodes_.empty() || !same_shape(nodes_.back(), child) || nodes_.back().offset != 0 ||
        nodes_.back().packed_begin != 0) {
      nodes_.push_back(child);
    }
    parent.first_child = static_cast<std::uint32_t>(nodes_.size() - 1);
    parent.children = 1;
    return parent;
  }

  static void join_neighbours(heap_array<layout_piece>& pieces) {
    std::size_t kept = 0;
    for (const layout_piece& piece : pieces) {
      if (piece.empty()) continue;
      if (layout_piece* last = kept > 0 ? &pieces[kept - 1] : nullptr;
          last != nullptr && is_block(last->node) && is_block(piece.node) && last->bounds.high == piece.bounds.low) {
        last->node.size += piece.node.size;
        last->bounds.high = piece.bounds.high;
      } else {
        pieces[kept++] = piece;
      }
    }
    pieces.truncate(kept);
  }

  /// Turns each run of equal, evenly spaced pieces into a loop. True if there was one.
  bool roll_up_runs(heap_array<layout_piece>& pieces) {
    const std::size_t total = pieces.size();
    std::size_t kept = 0;
    for (std::size_t begin = 0; begin < total;) {
      const auto step_to = [&](std::size_t i) { return pieces[i].node.offset - pieces[i - 1].node.offset; };
      std::size_t end = begin + 1;
      while (end < total && same_shape(pieces[end].node, pieces[begin].node) && step_to(end) == step_to(begin + 1)) {
        ++end;
      }
      // Any two equal pieces are evenly spaced, which says nothing unless they are all there is.
      if (end - begin == 2 && total > 2) --end;
      pieces[kept++] = repeat(pieces[begin], {end - begin, end - begin > 1 ? step_to(begin + 1) : 0});
      begin = end;
    }
    pieces.truncate(kept);
    return kept < total;
  }

  heap_array<layout_node> nodes_;
};

}  // namespace cumpi::detail
