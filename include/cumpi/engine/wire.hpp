// Contiguous stand-ins for the pieces of a plan that cannot travel as they are.
#pragma once

#include "plan.hpp"

namespace cumpi::detail {

class wire {
 public:
  /// Gives each piece that cannot travel as it is a part of one scratch block.
  void place(plan& round, bool must_be_dense, bool sends_repeat, gpu* device) {
    const auto repeats = [](const piece* before, const piece& next) {
      return before != nullptr && next.outgoing && before->data.first == next.data.first &&
             before->data.bytes == next.data.bytes;
    };
    for (const bool measuring : {true, false}) {
      std::size_t used = 0;
      const piece* previous_out = nullptr;
      for (piece& each : round.pieces) {
        each.copied = each.copied || (must_be_dense && !each.data.dense());
        if (!each.copied) {
          each.wire = each.data;
        } else if (sends_repeat && repeats(previous_out, each)) {
          each.wire = previous_out->wire;
        } else {
          if (!measuring) each.wire = block_.part(used, each.data.bytes);
          used += (each.data.bytes + 15) / 16 * 16;
        }
        if (each.outgoing) previous_out = &each;
      }
      if (used == 0) return;
      if (measuring) block_ = device != nullptr ? device->memory.take(used) : engine().staging.take_host(used, nullptr);
    }
  }

  /// Packs the outgoing pieces, or unpacks the incoming ones.
  CUMPI_OUTLINE static void copy(const plan& round, bool outgoing, gpu* device, marker& done) {
    const device_scope scope(device != nullptr ? device->device : -1);
    const std::byte* previous = nullptr;
    for (const piece& each : round.pieces) {
      if (!each.copied || each.outgoing != outgoing || each.wire.first == previous) continue;
      previous = each.wire.first;
      pack_either_way(outgoing ? direction::pack : direction::unpack, each.data, 0, each.wire,
                      device != nullptr ? device->outbound : nullptr);
    }
    if (previous != nullptr && device != nullptr) done.set(*device, device->outbound);
  }

 private:
  loan block_;
};

}  // namespace cumpi::detail
