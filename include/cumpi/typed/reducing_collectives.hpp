// A communicator's reductions. Each takes an input and an output, one array in place, or a value and returns one.
#pragma once

#include <utility>

#include "reducing_calls.hpp"
#include "varied_collectives.hpp"

namespace cumpi::detail {

class reducing_collectives : public varied_collectives {
 public:
  using varied_collectives::varied_collectives;

  template <class In, class Out, class Op>
  void allreduce(const In& in, Out&& out, const Op& op) const {
    run("allreduce", typed_reduction, paired<const In&, Out>(in, out), operation_for<value_in<Out>, false>(op),
        detail::allreduce<large_count>);
  }

  template <class In, class Out, class Op>
  request iallreduce(In&& in, Out&& out, const Op& op) const {
    return post("iallreduce", typed_reduction, paired<In, Out>(in, out), operation_for<value_in<Out>, true>(op),
                detail::allreduce<large_count>);
  }

  template <class Data, class Op, class = if_array<Data>>
  void allreduce(Data&& data, const Op& op) const {
    allreduce(in_place, std::forward<Data>(data), op);
  }

  template <class Data, class Op>
  request iallreduce(Data&& data, const Op& op) const {
    return iallreduce(in_place, std::forward<Data>(data), op);
  }

  template <class T, class Op, class = if_value<T>>
  [[nodiscard]] T allreduce(const T& value, const Op& op) const {
    T result = value;
    allreduce(value, result, op);
    return result;
  }

  /// Only the root uses `out`.
  template <class In, class Out, class Op>
  void reduce(const In& in, Out&& out, const Op& op, int root) const {
    run("reduce", typed_reduce<>, paired<const In&, Out>(in, out), operation_for<value_in<Out>, false>(op), root);
  }

  template <class In, class Out, class Op>
  request ireduce(In&& in, Out&& out, const Op& op, int root) const {
    return post("ireduce", typed_reduce<>, paired<In, Out>(in, out), operation_for<value_in<Out>, true>(op), root);
  }

  template <class Data, class Op, class = if_array<Data>>
  void reduce(Data&& data, const Op& op, int root) const {
    reduce(in_place, std::forward<Data>(data), op, root);
  }

  template <class Data, class Op>
  request ireduce(Data&& data, const Op& op, int root) const {
    return ireduce(in_place, std::forward<Data>(data), op, root);
  }

  /// The other ranks get their own value back.
  template <class T, class Op, class = if_value<T>>
  [[nodiscard]] T reduce(const T& value, const Op& op, int root) const {
    T result = value;
    reduce(value, result, op, root);
    return result;
  }

  template <class In, class Out, class Op>
  void scan(const In& in, Out&& out, const Op& op) const {
    run("scan", typed_reduction, paired<const In&, Out>(in, out), operation_for<value_in<Out>, false>(op),
        detail::scan<large_count>);
  }

  template <class In, class Out, class Op>
  request iscan(In&& in, Out&& out, const Op& op) const {
    return post("iscan", typed_reduction, paired<In, Out>(in, out), operation_for<value_in<Out>, true>(op),
                detail::scan<large_count>);
  }

  template <class Data, class Op, class = if_array<Data>>
  void scan(Data&& data, const Op& op) const {
    scan(in_place, std::forward<Data>(data), op);
  }

  template <class Data, class Op>
  request iscan(Data&& data, const Op& op) const {
    return iscan(in_place, std::forward<Data>(data), op);
  }

  template <class T, class Op, class = if_value<T>>
  [[nodiscard]] T scan(const T& value, const Op& op) const {
    T result = value;
    scan(value, result, op);
    return result;
  }

  /// Rank 0's output is undefined, as in MPI.
  template <class In, class Out, class Op>
  void exscan(const In& in, Out&& out, const Op& op) const {
    run("exscan", typed_reduction, paired<const In&, Out>(in, out), operation_for<value_in<Out>, false>(op),
        detail::exscan<large_count>);
  }

  template <class In, class Out, class Op>
  request iexscan(In&& in, Out&& out, const Op& op) const {
    return post("iexscan", typed_reduction, paired<In, Out>(in, out), operation_for<value_in<Out>, true>(op),
                detail::exscan<large_count>);
  }

  template <class Data, class Op, class = if_array<Data>>
  void exscan(Data&& data, const Op& op) const {
    exscan(in_place, std::forward<Data>(data), op);
  }

  template <class Data, class Op>
  request iexscan(Data&& data, const Op& op) const {
    return iexscan(in_place, std::forward<Data>(data), op);
  }

  /// Rank 0 gets T{}, so that the exscan of sizes gives offsets.
  template <class T, class Op, class = if_value<T>>
  [[nodiscard]] T exscan(const T& value, const Op& op) const {
    T result = value;
    exscan(value, result, op);
    return rank() == 0 ? T{} : result;
  }

  template <class In, class Out, class Op>
  void reduce_scatter(const In& in, Out&& out, integer_list counts, const Op& op) const {
    run("reduce_scatter", typed_reduce_scatter<>, paired<const In&, Out>(in, out),
        operation_for<value_in<Out>, false>(op), counts);
  }

  template <class In, class Out, class Op>
  request ireduce_scatter(In&& in, Out&& out, integer_list counts, const Op& op) const {
    return post("ireduce_scatter", typed_reduce_scatter<>, paired<In, Out>(in, out),
                operation_for<value_in<Out>, true>(op), counts);
  }

  /// In place, the result is the first block.
  template <class In, class Out, class Op>
  void reduce_scatter_block(const In& in, Out&& out, const Op& op) const {
    run("reduce_scatter_block", typed_reduce_scatter<>, paired<const In&, Out>(in, out),
        operation_for<value_in<Out>, false>(op), integer_list());
  }

  template <class In, class Out, class Op>
  request ireduce_scatter_block(In&& in, Out&& out, const Op& op) const {
    return post("ireduce_scatter_block", typed_reduce_scatter<>, paired<In, Out>(in, out),
                operation_for<value_in<Out>, true>(op), integer_list());
  }

  template <class Data, class Op, class = if_array<Data>>
  void reduce_scatter_block(Data&& data, const Op& op) const {
    reduce_scatter_block(in_place, std::forward<Data>(data), op);
  }

  template <class Data, class Op>
  request ireduce_scatter_block(Data&& data, const Op& op) const {
    return ireduce_scatter_block(in_place, std::forward<Data>(data), op);
  }

  /// Without counts it is reduce_scatter_block, as in NCCL.
  template <class In, class Out, class Op>
  void reduce_scatter(const In& in, Out&& out, const Op& op) const {
    reduce_scatter(in, std::forward<Out>(out), {}, op);
  }

  template <class In, class Out, class Op>
  request ireduce_scatter(In&& in, Out&& out, const Op& op) const {
    return ireduce_scatter(std::forward<In>(in), std::forward<Out>(out), {}, op);
  }

  /// inout[i] = in[i] op inout[i], on this rank alone.
  template <class In, class Out, class Op>
  void reduce_local(const In& in, Out&& inout, const Op& op) const {
    static_assert(!std::is_same_v<In, in_place_t>, "cuMPI: cumpi::in_place has no meaning here");
    run("reduce_local", typed_reduce_local, paired<const In&, Out>(in, inout), operation_for<value_in<Out>, false>(op));
  }
};

}  // namespace cumpi::detail
