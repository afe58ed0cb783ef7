// Breaks any byte range of a region's packed form into a few box copies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "box_copy.hpp"
#include "region.hpp"

namespace cumpi::detail {

enum class direction : std::uint8_t { pack, unpack };

/// A region as a layout tree, whether it is a box or has a pattern.
class region_tree {
 public:
  explicit region_tree(const region& data) : pattern_(data.pattern.get()) {
    if (pattern_ != nullptr) {
      // The root of a pattern is not in its table, so it takes the index just past the end.
      own_[0] = pattern_->root();
      root = {data.origin, data.shape.axes[0].count, data.shape.axes[0].stride, pattern_->size(), 0, shared_count(), 1};
      return;
    }
    root.size = data.dense() ? data.bytes : data.shape.block;
    for (std::uint32_t d = 0; d < data.shape.rank; ++d) {
      if (d > 0) {
        own_[d - 1] = root;
        root = {0, 1, 0, root.packed_size(), 0, d - 1, 1};
      }
      root.count = data.shape.axes[d].count;
      root.stride = data.shape.axes[d].stride;
    }
    root.offset = data.origin;
  }

  static constexpr std::uint32_t own_count = box::max_axes - 1;

  /// How many nodes, from index 0 on, belong to the pattern. This tree's own follow them.
  [[nodiscard]] std::uint32_t shared_count() const {
    return pattern_ != nullptr ? static_cast<std::uint32_t>(pattern_->nodes().size()) : 0;
  }

  const layout_node& operator[](std::uint32_t index) const {
    const std::uint32_t shared = shared_count();
    return index < shared ? pattern_->nodes()[index] : own_[index - shared];
  }

  layout_node root;  // its offset counts from the region's `first`

 private:
  const layout* pattern_;
  layout_node own_[own_count];
};

/// Receives the copies of a walk.
class box_sink {
 public:
  virtual void copy(const std::byte* from, std::byte* to, const copy_shape& shape) = 0;

 protected:
  ~box_sink() = default;
};

/// Loops move inside lists, so an array of structs yields one copy for each member and not for each element.
// NOLINTBEGIN(misc-no-recursion): as deep as the layout is nested
class box_walk {
 public:
  /// Covers bytes [offset, offset + bytes) of the packed form of `data`, which belong at `packed`.
  static void run(direction way, const region& data, std::size_t offset, std::byte* packed, std::size_t bytes,
                  box_sink& sink) {
    box_walk walk(way, data, sink);
    walk.visit(walk.tree_.root, data.first, packed, offset, offset + bytes);
  }

 private:
  box_walk(direction way, const region& data, box_sink& sink) : way_(way), tree_(data), sink_(sink) {}

  /// Bytes [begin, end) of the node's packed form. Inside a loop, that is always all of it.
  CUMPI_OUTLINE void visit(const layout_node& node, std::byte* parent, std::byte* packed, std::size_t begin,
                           std::size_t end) {
    while (begin < end) {
      const std::size_t index = begin == 0 ? 0 : begin / node.size;
      const std::size_t within = begin - index * node.size;
      std::byte* const memory = parent + node.offset + static_cast<std::ptrdiff_t>(index) * node.stride;
      std::size_t done = std::min(node.size - within, end - begin);
      if (within == 0 && end - begin >= 2 * node.size && depth_ < box::max_axes) {
        const std::size_t count = end - begin == node.packed_size() ? node.count : (end - begin) / node.size;
        const auto packed_stride = static_cast<std::ptrdiff_t>(node.size);
        loops_[depth_++] = way_ == direction::pack ? copy_axis{count, node.stride, packed_stride}
                                                   : copy_axis{count, packed_stride, node.stride};
        visit_once(node, memory, packed, 0, node.size);
        --depth_;
        done = count * node.size;
      } else {
        visit_once(node, memory, packed, within, within + done);
      }
      begin += done;
      packed += done;
    }
  }

  CUMPI_OUTLINE void visit_once(const layout_node& node, std::byte* memory, std::byte* packed, std::size_t begin,
                                std::size_t end) {
    if (node.children == 0) return emit(memory + begin, packed, end - begin);
    const layout_node* const children = &tree_[node.first_child];
    for (std::uint32_t i = begin == 0 ? 0 : entry_holding(children, 0, node.children, begin); begin < end; ++i) {
      const layout_node& child = children[i];
      const std::size_t stop = std::min(end, child.packed_begin + child.packed_size());
      visit(child, memory, packed, begin - child.packed_begin, stop - child.packed_begin);
      packed += stop - begin;
      begin = stop;
    }
  }

  void emit(std::byte* memory, std::byte* packed, std::size_t block) {
    copy_shape shape;
    shape.block = block;
    for (std::size_t d = 0; d < depth_; ++d) shape.axes[d] = loops_[depth_ - 1 - d];
    const bool packing = way_ == direction::pack;
    sink_.copy(packing ? memory : packed, packing ? packed : memory, shape);
  }

  direction way_;
  region_tree tree_;
  box_sink& sink_;
  copy_axis loops_[box::max_axes];  // outermost first
  std::size_t depth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace cumpi::detail
