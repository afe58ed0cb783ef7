// The normalised description of non-contiguous data: a small tree of loops around contiguous blocks.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "../platform/config.hpp"
#include "layout_node.hpp"
#include "recycled_memory.hpp"

namespace cumpi::detail {

/// One dimension of strided data. The stride is in bytes and may be zero or negative.
struct axis {
  std::size_t count = 1;
  std::ptrdiff_t stride = 0;

  /// From the first repetition to the last.
  [[nodiscard]] std::ptrdiff_t reach() const { return static_cast<std::ptrdiff_t>(count - 1) * stride; }
  /// The stride that an outer axis has when it merely continues this one.
  [[nodiscard]] std::ptrdiff_t period() const { return static_cast<std::ptrdiff_t>(count) * stride; }
};

/// The offsets [low, high) that hold some data.
struct byte_bounds {
  std::ptrdiff_t low = 0;
  std::ptrdiff_t high = 0;

  void repeat(axis along) { (along.stride < 0 ? low : high) += along.reach(); }
  [[nodiscard]] std::size_t span() const { return static_cast<std::size_t>(high - low); }
};

/// A contiguous block, repeated along a few axes. Nearly all real data is of this form.
struct box {
  static constexpr std::size_t max_axes = 3;

  std::size_t block = 0;
  std::size_t rank = 0;
  axis axes[max_axes];  // fastest first; those beyond `rank` have a count of 1

  /// Repeats the whole box along a slower axis, merged where possible. False if that takes too many axes.
  [[nodiscard]] bool repeat(axis along) {
    if (along.count == 1) return true;
    if (rank == 0 && along.stride == static_cast<std::ptrdiff_t>(block)) {
      block *= along.count;
    } else if (rank > 0 && along.stride == axes[rank - 1].period()) {
      axes[rank - 1].count *= along.count;
    } else if (rank < max_axes) {
      axes[rank++] = along;
    } else {
      return false;
    }
    return true;
  }
};

/// A subtree under construction. Its children are in the builder's table.
struct layout_piece {
  layout_node node;
  byte_bounds bounds;

  static layout_piece block(std::size_t bytes) {
    layout_piece piece;
    piece.node.size = bytes;
    piece.bounds.high = static_cast<std::ptrdiff_t>(bytes);
    return piece;
  }

  [[nodiscard]] bool empty() const { return node.size == 0; }

  [[nodiscard]] layout_piece moved(std::ptrdiff_t by) const {
    layout_piece piece = *this;
    piece.node.offset += by;
    piece.bounds = {bounds.low + by, bounds.high + by};
    return piece;
  }
};

/// One element of a datatype. Immutable, so threads and pending operations share it freely.
class layout {
 public:
  CUMPI_COLD layout(const layout_piece& root, heap_array<layout_node> nodes, std::ptrdiff_t extent)
      : root_(root.node), nodes_(std::move(nodes)), bounds_(root.bounds), extent_(extent) {
    root_.offset -= bounds_.low;
    address_bits_ = root_.address_bits();
    for (const layout_node& node : nodes_) address_bits_ |= node.address_bits();
    regular_ = add_to_box(root_);
  }

  /// Packed bytes.
  [[nodiscard]] std::size_t size() const { return root_.packed_size(); }
  [[nodiscard]] std::ptrdiff_t extent() const { return extent_; }
  [[nodiscard]] std::ptrdiff_t true_lb() const { return bounds_.low; }
  [[nodiscard]] std::ptrdiff_t true_ub() const { return bounds_.high; }

  /// The top of the tree. Its offset counts from true_lb().
  [[nodiscard]] const layout_node& root() const { return root_; }
  [[nodiscard]] const heap_array<layout_node>& nodes() const { return nodes_; }
  /// The OR of every offset, stride and block size: its lowest set bit is the widest aligned access.
  [[nodiscard]] std::size_t address_bits() const { return address_bits_; }
  /// The same data as a box that starts at root().offset, or null if it is irregular.
  [[nodiscard]] const box* as_box() const { return regular_ ? &box_ : nullptr; }

  /// A copy of nodes() on `device`, which is current. It lives as long as this layout.
  [[nodiscard]] const layout_node* nodes_on(int device, stream_handle stream) const {
    return static_cast<const layout_node*>(mirrors_.on(device, nodes_.data(), nodes_.size() * sizeof root_, stream));
  }

 private:
  CUMPI_COLD bool add_to_box(const layout_node& node) {  // NOLINT(misc-no-recursion): as deep as the type is nested
    if (node.children == 0) {
      box_.block = node.size;
    } else if (const layout_node& child = nodes_[node.first_child];
               node.children > 1 || child.offset != 0 || !add_to_box(child)) {
      return false;
    }
    return box_.repeat({node.count, node.stride});
  }

  layout_node root_;
  heap_array<layout_node> nodes_;
  byte_bounds bounds_;
  std::ptrdiff_t extent_;
  std::size_t address_bits_ = 0;
  box box_;
  bool regular_ = false;
  mutable device_mirrors mirrors_;
  mutable std::atomic<std::size_t> owners_{1};

  friend class layout_ptr;
};

/// Shares a layout. Its work is out of line and skipped when it is null, since every region holds one.
class layout_ptr {
 public:
  layout_ptr() = default;
  /// Takes over a layout that `new` has just made.
  explicit layout_ptr(const layout* made) : layout_(made) {}
  layout_ptr(const layout_ptr& other) : layout_(other.layout_) {
    if (layout_ != nullptr) layout_->owners_.fetch_add(1, std::memory_order_relaxed);
  }
  layout_ptr(layout_ptr&& other) noexcept : layout_(std::exchange(other.layout_, nullptr)) {}
  layout_ptr& operator=(layout_ptr other) noexcept {
    std::swap(layout_, other.layout_);
    return *this;
  }
  ~layout_ptr() {
    if (layout_ != nullptr) release(layout_);
  }

  explicit operator bool() const { return layout_ != nullptr; }
  [[nodiscard]] const layout* get() const { return layout_; }
  const layout* operator->() const { return layout_; }

 private:
  CUMPI_COLD static void release(const layout* shared) noexcept {
    if (shared->owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete shared;
  }

  const layout* layout_ = nullptr;
};

}  // namespace cumpi::detail
