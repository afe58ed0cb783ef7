// Many box copies, planned once and then performed together: on a GPU, in one launch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "copy_bodies.hpp"
#include "pack.hpp"

namespace cumpi::detail {

/// The copies must not depend on each other. The batch must outlive the work and the graphs that it enqueues.
class copy_batch {
 public:
  /// Ends that lie in arrays lie in the same one. One launch serves 64 arrays, so add them in ascending order.
  CUMPI_COLD void add(copy_end from, copy_end to, const copy_shape& shape) {
    if (shape.block * shape.blocks() == 0) return;
    std::size_t bits = from.offset | to.offset | shape.block;
    for (const copy_axis& along : shape.axes) bits |= static_cast<std::size_t>(along.from_stride | along.to_stride);
    const std::int32_t array = std::max(from.array, to.array);
    const std::int32_t first_array = array < 0 ? 0 : array - array % batch_body::max_arrays;
    if (launches_.empty() || (array >= 0 && launches_.back().first_array != first_array)) {
      launches_.push_back({first_array, 0, 0, 0});
    }
    launch_plan& current = launches_.back();
    // Short blocks from the two ends of an array's rows share cache lines and pages, so one pass halves the misses.
    const bool is_twin = twin_wanted_ && std::memcmp(&copies_.back().shape, &shape, sizeof shape) == 0;
    if (is_twin) copies_.back().has_twin = true;
    twin_wanted_ = !is_twin && shape.block <= longest_twin_block;
    copies_.push_back({from, to, shape, word_for(bits), current.threads});
    current.arrays = std::max(current.arrays, array + 1 - current.first_array);
    current.copies += 1;
    current.threads += shape.block * shape.blocks() / word_for(bits);
  }

  /// Adds the packing or unpacking of a whole region.
  CUMPI_COLD void add(direction way, const region& data, std::byte* packed) {
    struct planning_sink final : box_sink {
      explicit planning_sink(copy_batch& target) : batch(target) {}
      void copy(const std::byte* from, std::byte* to, const copy_shape& shape) override {
        batch.add(copy_end::at(from), copy_end::at(to), shape);
      }
      copy_batch& batch;
    } sink(*this);
    box_walk::run(way, data, 0, packed, data.bytes, sink);
  }

  /// Ends the planning of a batch for `device`, which is current and can address all its memory.
  CUMPI_COLD void upload(int device, stream_handle stream) {
    if (copies_.empty() || !has_kernels_on(device)) return;
    const std::size_t bytes = copies_.size() * sizeof(planned_copy);
    table_ = owned(new recycled_memory({memory_kind::device, device}, bytes));
    copy_async(table_->data(), copies_.data(), bytes, stream);
    synchronize(stream);
  }

  /// Allocates nothing, does not wait, and can be captured. Without kernels it takes a few calls for each copy.
  CUMPI_OUTLINE void enqueue(std::byte* const* arrays, stream_handle stream) const {
    if (!table_) {
      for (const planned_copy& copy : copies_) {
        pitched_copy(copy.shape).enqueue(address_of(copy.from, arrays), address_of(copy.to, arrays), stream);
      }
      return;
    }
    batch_body body{reinterpret_cast<const planned_copy*>(table_->data()), 0, {}};
    for (const launch_plan& each : launches_) {
      body.copies += body.count;
      body.count = each.copies;
      for (std::int32_t i = 0; i < each.arrays; ++i) body.arrays[i] = arrays[each.first_array + i];
      kernels.batch(stream, each.threads, body);
    }
  }

  CUMPI_OUTLINE void run_on_host(std::byte* const* arrays) const {
    for (const planned_copy* copy = copies_.begin(); copy != copies_.end(); ++copy) {
      const std::byte* const from = address_of(copy->from, arrays);
      std::byte* const to = address_of(copy->to, arrays);
      if (copy->has_twin) {
        ++copy;
        const twin_offsets twin{static_cast<std::ptrdiff_t>(bits_of(address_of(copy->from, arrays)) - bits_of(from)),
                                static_cast<std::ptrdiff_t>(bits_of(address_of(copy->to, arrays)) - bits_of(to))};
        copy_on_host<true>(from, to, copy->shape, twin);
      } else {
        copy_on_host(from, to, copy->shape);
      }
    }
  }

 private:
  struct launch_plan {
    std::int32_t first_array;
    std::int32_t arrays;
    std::uint32_t copies;
    std::size_t threads;
  };

  static std::byte* address_of(copy_end end, std::byte* const* arrays) {
    return displaced(end.array < 0 ? nullptr : arrays[end.array], static_cast<std::ptrdiff_t>(end.offset));
  }

  heap_array<planned_copy> copies_;
  heap_array<launch_plan> launches_;
  bool twin_wanted_ = false;
  owned<recycled_memory> table_;
};

}  // namespace cumpi::detail
