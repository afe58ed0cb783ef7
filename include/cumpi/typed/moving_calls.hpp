// The typed collectives that only move data, with the types erased. They are templates on the count type so that
// a program compiles only those that it calls.
#pragma once

#include "../engine/stream_calls.hpp"
#include "collective_call.hpp"

namespace cumpi::detail {

/// So many elements of an array, in the count type of this MPI.
template <class Count>
struct block_type : counted_type {
  block_type(const array_ref& data, std::size_t size)
      : counted_type({nullptr, size, data.element_bytes, data.element_type}, collective_call::most_elements) {}

  [[nodiscard]] Count narrow() const { return static_cast<Count>(count); }
};

/// Whose blocks a rank sends and receives: every rank's, or its neighbours' in the communicator's topology.
enum class among : std::uint8_t { all, neighbors };

struct partner_counts {
  int sources;
  int destinations;
};

inline partner_counts partners_of(const collective_call& call, among whom, const array_ref& in) {
  if (whom == among::all) return {call.comm.remote_size(), call.comm.remote_size()};
  if (in.in_place()) fail_in(call.site.name, MPI_ERR_BUFFER, "a neighbourhood collective cannot be in place");
  if (!started()) fail_in(call.site.name, MPI_ERR_OTHER, "cuMPI is not running; make a cumpi::environment first");
  optional_mutex unlocked;
  const held lock(engine_runs() ? engine().mutex : unlocked);
  const neighborhood& around = state_of(call.comm).neighbors(call.site);
  return {static_cast<int>(around.sources.size()), static_cast<int>(around.destinations.size())};
}

inline const void* own_block(collective_call& call, const array_pair& data, std::size_t offset) {
  return !call.comm.is_inter() && is_block_of(data.in, data.out, offset) ? MPI_IN_PLACE : call.input(data.in);
}

inline std::size_t block_offset(const collective_call& call, std::size_t each) {
  return each * static_cast<std::size_t>(call.comm.rank());
}

inline std::size_t block_offset(const collective_call& call, const workspace::blocks& all) {
  return call.comm.is_inter() ? 0 : static_cast<std::size_t>(all.offsets[static_cast<std::size_t>(call.comm.rank())]);
}

inline void check_own_count(const collective_call& call, const array_ref& part, const workspace::blocks& all) {
  if (part.in_place() || call.comm.is_inter()) return;
  const auto listed = static_cast<std::size_t>(all.counts[static_cast<std::size_t>(call.comm.rank())]);
  if (listed == part.size) return;
  fail_in(call.site.name, MPI_ERR_COUNT, "this rank's block holds %zu elements, but its count is %zu", part.size,
          listed);
}

template <class Count = large_count>
void typed_bcast(collective_call& call, const array_ref& data, int root) {
  if (!data.contiguous()) check_pointer(call.site, "buffer", data.data, data.bytes());
  const counted_type whole(data, collective_call::most_elements);
  call.check(
      bcast(call.site, data.data, static_cast<Count>(whole.count), whole.type, root, call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_gather(collective_call& call, const array_pair& data, int root) {
  const bool is_root = call.is_root(root);
  const bool sends = call.has_block(root);
  check_in_place_at_root(call.site, data.in, is_root);
  const std::size_t each =
      is_root ? block_size(call.site.name, "output", data.out, call.comm.remote_size(), sends ? &data.in : nullptr)
              : data.in.size;
  const block_type<Count> block(data.in, is_root || sends ? each : 0);
  const void* const in =
      is_root && sends ? own_block(call, data, block_offset(call, each)) : call.input(data.in, sends);
  call.check(gather(call.site, in, block.narrow(), block.type, call.output(data.out, is_root), block.narrow(),
                    block.type, root, call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_scatter(collective_call& call, const array_pair& data, int root) {
  const bool is_root = call.is_root(root);
  const bool receives = call.has_block(root);
  check_in_place_at_root(call.site, data.out, is_root);
  const std::size_t each =
      is_root ? block_size(call.site.name, "input", data.in, call.comm.remote_size(), receives ? &data.out : nullptr)
              : data.out.size;
  const block_type<Count> block(data.out, is_root || receives ? each : 0);
  const bool stays = is_root && receives && is_block_of(data.out, data.in, block_offset(call, each));
  call.check(scatter(call.site, call.input(data.in, is_root), block.narrow(), block.type,
                     stays ? MPI_IN_PLACE : call.output(data.out, receives), block.narrow(), block.type, root,
                     call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_allgather(collective_call& call, const array_pair& data, among whom) {
  const std::size_t each = block_size(call.site.name, "output", data.out, partners_of(call, whom, data.in).sources,
                                      call.comm.is_inter() ? nullptr : &data.in);
  const block_type<Count> sent(data.in, data.in.in_place() ? each : data.in.size);
  const block_type<Count> received(data.out, each);
  const void* const in = whom == among::all ? own_block(call, data, block_offset(call, each)) : call.input(data.in);
  call.check((whom == among::all ? allgather<Count> : neighbor_allgather<Count>)(call.site, in, sent.narrow(),
                                                                                 sent.type, call.output(data.out),
                                                                                 received.narrow(), received.type,
                                                                                 call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_alltoall(collective_call& call, const array_pair& data, among whom) {
  const partner_counts partners = partners_of(call, whom, data.in);
  const bool symmetric = whom == among::all && !call.comm.is_inter();
  if (symmetric) check_equal_sizes(call.site.name, data);
  const block_type<Count> sent(data.in, block_size(call.site.name, "input", data.in, partners.destinations));
  const block_type<Count> received(data.out, block_size(call.site.name, "output", data.out, partners.sources));
  const void* const in = symmetric && data.in.same_as(data.out) ? MPI_IN_PLACE : call.input(data.in);
  call.check((whom == among::all ? alltoall<Count> : neighbor_alltoall<Count>)(call.site, in, sent.narrow(), sent.type,
                                                                               call.output(data.out), received.narrow(),
                                                                               received.type, call.comm,
                                                                               call.next_request()));
}

template <class Count = large_count>
void typed_gatherv(collective_call& call, const array_pair& data, const block_list& list, int root) {
  const bool is_root = call.is_root(root);
  const bool sends = call.has_block(root);
  check_in_place_at_root(call.site, data.in, is_root);
  const workspace::blocks& all = call.blocks(list, call.comm.remote_size(), is_root ? &data.out : nullptr, false);
  if (is_root) check_own_count(call, data.in, all);
  MPI_Datatype type = data.in.element_type;
  const void* const in = is_root && sends ? own_block(call, data, block_offset(call, all)) : call.input(data.in, sends);
  call.check(gatherv<Count>(call.site, in, call.narrow(sends ? data.in.size : 0), type, call.output(data.out, is_root),
                            all.counts.data(), all.offsets.data(), type, root, call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_scatterv(collective_call& call, const array_pair& data, const block_list& list, int root) {
  const bool is_root = call.is_root(root);
  const bool receives = call.has_block(root);
  check_in_place_at_root(call.site, data.out, is_root);
  const workspace::blocks& all = call.blocks(list, call.comm.remote_size(), is_root ? &data.in : nullptr, true);
  if (is_root) check_own_count(call, data.out, all);
  MPI_Datatype type = data.in.element_type;
  const bool stays = is_root && receives && is_block_of(data.out, data.in, block_offset(call, all));
  call.check(scatterv<Count>(call.site, call.input(data.in, is_root), all.counts.data(), all.offsets.data(), type,
                             stays ? MPI_IN_PLACE : call.output(data.out, receives),
                             call.narrow(receives ? data.out.size : 0), type, root, call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_allgatherv(collective_call& call, const array_pair& data, const block_list& list, among whom) {
  const workspace::blocks& all = call.blocks(list, partners_of(call, whom, data.in).sources, &data.out, false);
  if (whom == among::all) check_own_count(call, data.in, all);
  MPI_Datatype type = data.in.element_type;
  const void* const in = whom == among::all ? own_block(call, data, block_offset(call, all)) : call.input(data.in);
  call.check(
      (whom == among::all ? allgatherv<Count> : neighbor_allgatherv<Count>)(call.site, in, call.narrow(data.in.size),
                                                                            type, call.output(data.out),
                                                                            all.counts.data(), all.offsets.data(), type,
                                                                            call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_alltoallv(collective_call& call, const array_pair& data, const block_list& sent_list,
                     const block_list& received_list, among whom) {
  const partner_counts partners = partners_of(call, whom, data.in);
  const workspace::blocks& received = call.blocks(received_list, partners.sources, &data.out, false);
  const workspace::blocks& sent =
      data.in.in_place() ? received : call.blocks(sent_list, partners.destinations, &data.in, true);
  MPI_Datatype type = data.in.element_type;
  call.check((whom == among::all ? alltoallv<Count>
                                 : neighbor_alltoallv<Count>)(call.site, call.input(data.in), sent.counts.data(),
                                                              sent.offsets.data(), type, call.output(data.out),
                                                              received.counts.data(), received.offsets.data(), type,
                                                              call.comm, call.next_request()));
}

template <class Count = large_count>
void typed_alltoallw(collective_call& call, const separate_blocks& sent, const separate_blocks& received, among whom) {
  const auto exchange = [&](auto run, auto offsets) {
    call.check(run(call.site, MPI_BOTTOM, sent.counts.data(), (sent.*offsets).data(), sent.types.data(), MPI_BOTTOM,
                   received.counts.data(), (received.*offsets).data(), received.types.data(), call.comm,
                   call.next_request()));
  };
  whom == among::all ? exchange(alltoallw<Count>, &separate_blocks::offsets)
                     : exchange(neighbor_alltoallw<Count>, &separate_blocks::neighbor_offsets);
}

}  // namespace cumpi::detail
