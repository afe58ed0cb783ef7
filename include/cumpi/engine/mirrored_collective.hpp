// A collective that MPI carries out on host copies of the device buffers.
//
// A copy has its original's layout, gaps included, so MPI gets the program's own counts, datatypes and operation, and
// other ranks need not know where this one's data lives.
#pragma once

#include "open_collective.hpp"

namespace cumpi::detail {

class mirrored_collective final : public collective_operation, public recycled<mirrored_collective> {
 public:
  mirrored_collective(const collective& arguments, const shape& buffers, comm_state& on)
      : collective_operation(arguments, buffers, on), on_host(arguments) {
    // Reductions on device memory are the first thing that CUDA-aware MPIs lack.
    if (!mpi_takes_device_memory() || c.reduces()) {
      send_.attach(local.send, send_gpu, on_host.send);
      recv_.attach(local.recv, recv_gpu, on_host.recv);
    }
    if (c.kind == pattern::bcast) on_host.recv.data = local.is_root ? on_host.send.data : on_host.recv.data;
    const bool staged = send_.copy || recv_.copy;
    via_ = staged ? route::staged : route::mpi;
    if (staged) count_collective(via_, local.bytes(), "small, or no direct route serves all ranks");
    set_urgent(staged);
    trace_route(via_);
  }

  [[nodiscard]] bool is_staged() const { return via_ == route::staged; }

  /// Polled by the posting call, because collectives must reach MPI in the order of their calls.
  bool is_ready_for_mpi() {
    if (phase_ == phase::awaiting_stream) {
      if (!buffers_are_usable()) return false;
      send_.transfer(local.send, direction::pack);
      // Blocks that no neighbour fills keep their values.
      if (local.in_place || c.among_neighbors()) recv_.transfer(local.recv, direction::pack);
      phase_ = phase::copying_in;
    }
    return send_.done.reached() && recv_.done.reached();
  }

  void post_in_mpi() {
    if (via_ == route::mpi) count_collective(via_, local.bytes(), "memory that MPI takes");
    phase_ = phase::in_mpi;
    if (const int code = c.native(on_host, &native_)) note_mpi_error(code);
    wake();
  }

  /// For a blocking call, whose caller has run it.
  void finished_in_mpi(int code) {
    phase_ = phase::in_mpi;
    if (code != MPI_SUCCESS) note_mpi_error(code);
  }

  bool advance() override {
    if (phase_ == phase::in_mpi) {
      if (native_ != MPI_REQUEST_NULL && !test_native(native_, MPI_STATUS_IGNORE)) return false;
      if (mpi_code == MPI_SUCCESS) recv_.transfer(local.recv, direction::unpack);
      phase_ = phase::copying_out;
    }
    return phase_ == phase::copying_out && recv_.done.reached();
  }

  CUMPI_COLD void report() const override {
    report_waiting(name_of(via_), phase_ == phase::awaiting_stream ? "the default stream" : "the other ranks");
  }

  collective on_host;

 private:
  enum class phase : std::uint8_t { awaiting_stream, copying_in, in_mpi, copying_out };

  struct mirror {
    CUMPI_OUTLINE void attach(const side& buffer, gpu* owner, operand& argument) {
      if (owner == nullptr) return;
      device = owner;
      constexpr std::size_t most_pinned = 4 * mebibyte;
      const std::size_t misalignment = bits_of(buffer.first) % 16;
      copy = engine().staging.take_host(buffer.span + misalignment, buffer.span <= most_pinned ? device : nullptr);
      shift = static_cast<std::ptrdiff_t>(bits_of(copy.data()) + misalignment - bits_of(buffer.first));
      argument.data = displaced(argument.data, shift);
    }

    /// Packing reads the device, unpacking writes it.
    CUMPI_OUTLINE void transfer(const side& buffer, direction way) {
      if (!copy) return;
      const device_scope scope(device->device);
      if (buffer.span == buffer.bytes && !buffer.varied) {
        move(dense_region(buffer.first, buffer.bytes, buffer.where), way);
      } else {
        for (int index = 0; index < buffer.parts(); ++index) move(buffer.part(index), way);
      }
      done.set(*device, device->outbound);
    }

    CUMPI_OUTLINE void move(const region& original, direction way) const {
      if (original.bytes == 0) return;
      region twin = original;
      twin.first = displaced(original.first, shift);
      twin.where = copy.where();
      if (original.dense()) return pack_either_way(way, original, 0, twin, device->outbound);
      const loan between = engine().staging.take_host(original.bytes, device);
      const region packed = between.part(0, original.bytes);
      if (way == direction::unpack) pack(twin, 0, packed, nullptr);
      pack_either_way(way, original, 0, packed, device->outbound);
      synchronize(device->outbound);  // brief: this stream never waits for a peer or for the program
      if (way == direction::pack) unpack(packed, twin, 0, nullptr);
    }

    gpu* device = nullptr;
    loan copy;
    std::ptrdiff_t shift = 0;
    marker done;
  };

  phase phase_ = phase::awaiting_stream;
  route via_ = route::mpi;
  mirror send_;
  mirror recv_;
  MPI_Request native_ = MPI_REQUEST_NULL;
};

}  // namespace cumpi::detail
