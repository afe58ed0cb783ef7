// Where data lives whose datatype holds absolute addresses. It may join a header on the host to a payload on a GPU.
#pragma once

#include "pack.hpp"

namespace cumpi::detail {

/// Takes one region after another, and asks CUDA about both ends of each run of blocks.
class location_survey final : box_sink {
 public:
  CUMPI_COLD void add(const region& data) { packing{direction::pack, data, 0, nullptr, data.bytes}.walk(*this); }

  /// The first GPU that holds any of it, or else the host.
  [[nodiscard]] location result() const { return {found_.kind, found_.device, found_.on_device() && elsewhere_}; }

 private:
  CUMPI_COLD void copy(const std::byte* from, std::byte* /*to*/, const copy_shape& shape) override {
    byte_bounds run{0, static_cast<std::ptrdiff_t>(shape.block)};
    for (const copy_axis& along : shape.axes) run.repeat({along.count, along.from_stride});
    for (const std::ptrdiff_t end : {run.low, run.high - 1}) {
      const location here = locate(displaced(from, end));
      if (here.on_device() && !found_.on_device()) found_ = here;
      elsewhere_ = elsewhere_ || !here.on_device() || here.device != found_.device;
    }
  }

  location found_;
  bool elsewhere_ = false;
};

}  // namespace cumpi::detail
