// The host copy of one device buffer of a collective.
//
// It has its original's layout, gaps included, so MPI gets the program's own counts, datatypes and operation. Only
// data whose parts lie far apart, such as on the heap and on a GPU, is moved together.
#pragma once

#include "../data/compact_types.hpp"
#include "shape.hpp"

namespace cumpi::detail {

/// Types and displacements that put a buffer's blocks next to each other.
class compact_arguments {
 public:
  /// Leaves `buffer` as it is if the new displacements would not fit the program's `int`.
  CUMPI_COLD void apply(operand& buffer, int blocks) {
    operand compact = buffer;
    if (!buffer.typed_blocks) compact.type = types_.like(buffer.type);
    MPI_Aint next = 0;
    for (int block = 0; buffer.varied && block < blocks; ++block) {
      if (next > INT_MAX && !buffer.displacements.wide()) return;
      wide_displacements_.push_back(next);
      displacements_.push_back(static_cast<int>(next));
      const MPI_Count count = buffer.counts[block];
      if (buffer.typed_blocks) block_types_.push_back(count > 0 ? types_.like(buffer.types[block]) : MPI_BYTE);
      next += buffer.typed_blocks ? compact_types::aligned(count * extent_of(block_types_.back())) : count;
    }
    compact.types = block_types_.data();
    compact.displacements = buffer.displacements.wide() ? integers(wide_displacements_.data()) : displacements_.data();
    buffer = compact;
  }

 private:
  compact_types types_;
  heap_array<MPI_Datatype> block_types_;
  heap_array<int> displacements_;
  heap_array<MPI_Aint> wide_displacements_;
};

class mirror {
 public:
  /// Points `argument` at the copy. A reduction's operation depends on the layout, which must then stay.
  CUMPI_OUTLINE void attach(const side& buffer, gpu* owner, bool keep_layout, operand& argument) {
    if (owner == nullptr) return;
    device_ = owner;
    twin_ = buffer;
    if (!keep_layout && buffer.span > buffer.bytes + most_mirrored_gaps) close_gaps(argument);
    const std::size_t misalignment = bits_of(twin_.first) % 16;
    copy_ = engine().staging.take_host(twin_.span + misalignment, twin_.span <= most_pinned ? device_ : nullptr);
    const auto shift = static_cast<std::ptrdiff_t>(bits_of(copy_.data()) + misalignment - bits_of(twin_.first));
    argument.data = twin_.data = displaced(twin_.data, shift);
    twin_.first = copy_.data() + misalignment;
    twin_.where = copy_.where();
  }

  [[nodiscard]] bool is_attached() const { return device_ != nullptr; }

  /// Packing reads the device, unpacking writes it.
  CUMPI_OUTLINE void transfer(const side& buffer, direction way) {
    if (!is_attached()) return;
    const device_scope scope(device_->device);
    if (buffer.span == buffer.bytes && !buffer.varied) {
      move(dense_region(buffer.first, buffer.bytes, buffer.where), dense_region(twin_.first, twin_.bytes, twin_.where),
           way);
    } else {
      for (int index = 0; index < buffer.parts(); ++index) move(buffer.part(index), twin_.part(index), way);
    }
    done_.set(*device_, device_->outbound);
  }

  bool has_transferred() { return done_.reached(); }

 private:
  static constexpr std::size_t most_pinned = 4 * mebibyte;
  static constexpr std::size_t most_mirrored_gaps = 1024 * mebibyte;

  CUMPI_COLD void close_gaps(operand& argument) {
    compact_ = owned<compact_arguments>(new compact_arguments);
    compact_->apply(argument, twin_.blocks);
    twin_ = side{argument, twin_.blocks};
    for (int index = 0; index < twin_.parts(); ++index) twin_.cover(twin_.part(index));
  }

  CUMPI_OUTLINE void move(const region& original, const region& twin, direction way) const {
    if (original.bytes == 0) return;
    if (original.dense() && twin.dense()) return pack_either_way(way, original, 0, twin, device_->outbound);
    const loan between = engine().staging.take_host(original.bytes, device_);
    const region packed = between.part(0, original.bytes);
    if (way == direction::unpack) pack(twin, 0, packed, nullptr);
    pack_either_way(way, original, 0, packed, device_->outbound);
    synchronize(device_->outbound);  // brief: this stream never waits for a peer or for the program
    if (way == direction::pack) unpack(packed, twin, 0, nullptr);
  }

  gpu* device_ = nullptr;
  loan copy_;
  side twin_;
  owned<compact_arguments> compact_;
  marker done_;
};

}  // namespace cumpi::detail
