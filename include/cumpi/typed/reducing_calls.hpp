// The typed reductions, with the types erased.
#pragma once

#include <climits>

#include "collective_call.hpp"

namespace cumpi::detail {

/// Passing one array twice means in place.
inline const void* reduced_input(collective_call& call, const array_pair& data) {
  return data.in.same_as(data.out) ? MPI_IN_PLACE : call.input(data.in);
}

/// Calls reduce_piece(in, out, count) as often as it takes to keep the count an int, which user operations need.
template <class ReducePiece>
void in_pieces(const void* in, void* out, const array_ref& data, ReducePiece reduce_piece) {
  const std::size_t most = data.size <= INT_MAX ? data.size : std::size_t{1} << 30U;
  std::size_t done = 0;
  do {
    const std::size_t count = data.size - done < most ? data.size - done : most;
    const auto offset = static_cast<std::ptrdiff_t>(done * data.element_bytes);
    reduce_piece(in == MPI_IN_PLACE || in == nullptr ? in : displaced(in, offset),
                 out == nullptr ? nullptr : displaced(out, offset), static_cast<large_count>(count));
    done += count;
  } while (done < data.size);
}

/// The engine's allreduce, scan or exscan.
using rootless_reduction = int (*)(call_site, const void*, void*, large_count, MPI_Datatype, const reducer&, MPI_Comm,
                                   MPI_Request*);

inline void typed_reduction(collective_call& call, const array_pair& data, element_operation op,
                            rootless_reduction run) {
  check_equal_sizes(call.site.name, data);
  MPI_Datatype type = call.prepare(op, data.out);
  in_pieces(reduced_input(call, data), call.output(data.out), data.out, [&](const void* in, void* out, auto count) {
    call.check(run(call.site, in, out, count, type, op.engine, call.comm, call.next_request()));
  });
}

/// In place, the other ranks send what the root reduces into.
template <class Count = large_count>
void typed_reduce(collective_call& call, const array_pair& data, element_operation op, int root) {
  const bool is_root = call.is_root(root);
  const bool sends = call.has_block(root);
  if (is_root && sends) check_equal_sizes(call.site.name, data);
  const array_ref& own = data.in.in_place() || !sends ? data.out : data.in;
  MPI_Datatype type = call.prepare(op, own);
  const void* const input = is_root && sends ? reduced_input(call, data) : call.input(own, sends);
  in_pieces(input, call.output(data.out, is_root), own, [&](const void* in, void* out, Count count) {
    call.check(reduce(call.site, in, out, count, type, op.engine, root, call.comm, call.next_request()));
  });
}

/// Without counts the blocks are equal. In place, the result is at the start of the array.
template <class Count = large_count>
void typed_reduce_scatter(collective_call& call, const array_pair& data, element_operation op, integer_list counts) {
  const bool in_place = data.in.in_place() || data.in.same_as(data.out);
  const array_ref& whole = in_place ? data.out : data.in;
  MPI_Datatype type = call.prepare(op, whole);
  const auto input_apart_from = [&](std::size_t own_block) {
    const bool starts_together = data.in.size > 0 && data.out.data == data.in.data;  // even an empty block
    const bool within = !in_place && (starts_together || is_block_of(data.out, data.in, own_block));
    return within ? call.copy_of_input(data.in) : reduced_input(call, data);
  };
  if (!counts.given()) {
    const std::size_t each =
        block_size(call.site.name, "input", whole, call.comm.size(), in_place ? nullptr : &data.out);
    return call.check(reduce_scatter_block<Count>(
        call.site, input_apart_from(each * static_cast<std::size_t>(call.comm.rank())), call.output(data.out),
        call.narrow(each), type, op.engine, call.comm, call.next_request()));
  }
  const workspace::blocks& all = call.blocks({counts}, call.comm.size(), &whole, false);
  const auto own = static_cast<std::size_t>(all.counts[static_cast<std::size_t>(call.comm.rank())]);
  if (data.out.size < own) {
    fail_in(call.site.name, MPI_ERR_COUNT, "the output holds %zu elements, but its count is %zu", data.out.size, own);
  }
  const auto start = static_cast<std::size_t>(all.offsets[static_cast<std::size_t>(call.comm.rank())]);
  call.check(reduce_scatter<Count>(call.site, input_apart_from(start), call.output(data.out), all.counts.data(), type,
                                   op.engine, call.comm, call.next_request()));
}

inline void typed_reduce_local(collective_call& call, const array_pair& data, element_operation op) {
  check_equal_sizes(call.site.name, data);
  MPI_Datatype type = call.prepare(op, data.out);
  const typed_errors_returned scope(call.site, call.comm);
  in_pieces(call.input(data.in), call.output(data.out), data.out, [&](const void* in, void* out, auto count) {
    call.check(reduce_local(call.site, in, out, count, type, op.engine));
  });
}

}  // namespace cumpi::detail
