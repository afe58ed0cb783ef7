// Blocking Barrier, Bcast, Reduce and Allreduce on host data, for communicators within one node.
#pragma once

#include "../data/pack.hpp"
#include "../routes/host_combiner.hpp"
#include "collective.hpp"
#include "memory_wait.hpp"

namespace cumpi::detail {

CUMPI_COLD inline void consider_node_group(comm_state& comm) {
  comm.node.state = node_group::phase::unavailable;
  if (comm.inter || comm.size < 2 || comm.size > node_group::most_ranks || !process.ranks->options.allows_peer())
    return;
  comm.survey(*process.ranks);
  if (comm.within_node) comm.node.state = node_group::phase::waiting;
}

/// The state of a communicator that has, or may later get, node-local collectives. Otherwise null.
inline comm_state* node_candidate(MPI_Comm handle) {
  optional_mutex unshared;
  const held lock(engine_runs() ? engine().mutex : unshared);
  comm_state& comm = state_of(handle);
  if (comm.node.state == node_group::phase::unknown) consider_node_group(comm);
  return comm.node.state == node_group::phase::unavailable ? nullptr : &comm;
}

/// Whether this call goes through shared memory. `now` sets it up however little the communicator has been used.
CUMPI_OUTLINE inline bool enter_node_group(call_site call, comm_state& comm, std::size_t bytes, bool now = false) {
  node_group& node = comm.node;
  if (node.state == node_group::phase::waiting && (now || node.pays_after(bytes))) {
    node.set_up(comm.handle, comm.rank, comm.size, wait_in_set_up);
  }
  if (node.state != node_group::phase::running) return false;
  count_collective(route::peer, bytes, "the ranks share a node, and the communicator is in steady use");
  progress_now_and_then(call, node.calls);
  return true;
}

class collective_pause : public memory_pause {
 public:
  explicit collective_pause(call_site call) : memory_pause(call), call_(call.name) {}

  /// No error handler could help: the ranks no longer agree on which data belongs to which call.
  [[noreturn]] CUMPI_COLD void disagree(node_signature own, int rank, node_signature theirs) const {
    static constexpr const char* kinds[] = {"a barrier", "a broadcast", "a reduction"};
    say("%s is %s of %zu bytes with root %d, but rank %d of its communicator is in %s of %zu bytes with root %d", call_,
        kinds[own.kind()], own.bytes(), own.root(), rank, kinds[theirs.kind()], theirs.bytes(), theirs.root());
    end_job("the ranks disagree on a collective");
  }

 private:
  const char* call_;
};

inline node_algorithms<collective_pause> algorithms_of(comm_state& comm, call_site call) {
  return {comm.node.seat, collective_pause(call)};
}

inline bool node_bcast(const collective& c, comm_state& comm) {
  const region data = describe(c.recv.data, c.recv.count, c.recv.type);
  if (data.bytes > process.ranks->sizes.shared_bcast_bytes) return false;
  if (data.bytes == 0 || !enter_node_group(c.call, comm, data.bytes)) return false;

  const bool sending = comm.rank == c.root;
  algorithms_of(comm, c.call).bcast(data.bytes, c.root, [&](std::byte* chunk, std::size_t at, std::size_t length) {
    if (!data.dense()) return pack_on_host({sending ? direction::pack : direction::unpack, data, at, chunk, length});
    if (sending) return comm.node.seat.one_way_copy(chunk, data.first + at, length);
    std::memcpy(data.first + at, chunk, length);
  });
  return true;
}

/// Sums in the order that shared memory will use later, so that the same input gives the same bits in every call.
CUMPI_COLD inline void reduce_by_gathering(call_site call, const comm_state& comm, const std::byte* in, std::byte* out,
                                           std::size_t bytes, const host_combiner& combine) {
  count_collective(route::mpi, bytes, "the communicator has not been used much yet");
  const auto ranks = static_cast<std::size_t>(comm.size);
  const auto count = static_cast<int>(bytes);
  const heap_array<std::byte> all(bytes * ranks);
  const typed_errors_returned scope(call, comm.handle);
  if (engine_runs()) {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(PMPI_Iallgather(in, count, MPI_BYTE, all.data(), count, MPI_BYTE, comm.handle, &request), call.name);
    check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
  } else {
    check_mpi(PMPI_Allgather(in, count, MPI_BYTE, all.data(), count, MPI_BYTE, comm.handle), call.name);
  }
  for (std::size_t rank = 1; rank < ranks && out != nullptr; ++rank) {
    combine(out, rank == 1 ? all.data() : out, all.data() + rank * bytes, bytes);
  }
}

inline bool node_reduce(const collective& c, comm_state& comm) {
  const host_combiner combine(c.recv.type, c.op.op, c.recv.count);
  const int root = c.kind == pattern::allreduce ? every_rank : c.root;
  auto* const out = static_cast<std::byte*>(root == every_rank || root == comm.rank ? c.recv.writable() : nullptr);
  const auto* const in = static_cast<const std::byte*>(c.send.data == MPI_IN_PLACE ? out : c.send.data);
  if (combine.element_bytes() == 0 || in == nullptr || out == MPI_IN_PLACE) return false;

  constexpr std::size_t most_gathered = 256 * kibibyte;
  const std::size_t bytes = combine.element_bytes() * static_cast<std::size_t>(c.recv.count);
  if (bytes > process.ranks->sizes.shared_reduction_bytes) return false;
  const bool order_matters = combine.rounds() && comm.size > 2;
  if (enter_node_group(c.call, comm, bytes,
                       order_matters && bytes * static_cast<std::size_t>(comm.size) > most_gathered)) {
    algorithms_of(comm, c.call).reduce(in, out, bytes, root, combine);
    return true;
  }
  if (!order_matters || comm.node.state != node_group::phase::waiting) return false;
  reduce_by_gathering(c.call, comm, in, out, bytes, combine);
  return true;
}

/// Takes checked arguments. Returns false, on all ranks alike, where it leaves the call to MPI.
CUMPI_OUTLINE inline bool run_on_node(const collective& c) {
  const bool reduces = c.kind == pattern::allreduce || c.kind == pattern::reduce;
  if (c.kind != pattern::barrier && ((!reduces && c.kind != pattern::bcast) || c.recv.count == 0)) return false;
  comm_state* const comm = node_candidate(c.comm);
  if (comm == nullptr) return false;
  if (reduces) return node_reduce(c, *comm);
  if (c.kind == pattern::bcast) return node_bcast(c, *comm);
  if (!enter_node_group(c.call, *comm, 0)) return false;
  algorithms_of(*comm, c.call).barrier();
  return true;
}

}  // namespace cumpi::detail
