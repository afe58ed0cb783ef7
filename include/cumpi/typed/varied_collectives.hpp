// A communicator's collectives with a count for each rank. Without displacements, the blocks follow one another.
#pragma once

#include "moving_collectives.hpp"

namespace cumpi::detail {

class varied_collectives : public moving_collectives {
 public:
  using moving_collectives::moving_collectives;

  /// Only the root uses `out` and the lists.
  template <class In, class Out>
  void gatherv(const In& in, Out&& out, integer_list counts, integer_list displacements, int root) const {
    run("gatherv", typed_gatherv<>, paired<const In&, Out>(in, out), block_list{counts, displacements}, root);
  }

  template <class In, class Out>
  request igatherv(In&& in, Out&& out, integer_list counts, integer_list displacements, int root) const {
    return post("igatherv", typed_gatherv<>, paired<In, Out>(in, out), block_list{counts, displacements}, root);
  }

  template <class In, class Out>
  void gatherv(const In& in, Out&& out, integer_list counts, int root) const {
    run("gatherv", typed_gatherv<>, paired<const In&, Out>(in, out), block_list{counts}, root);
  }

  template <class In, class Out>
  request igatherv(In&& in, Out&& out, integer_list counts, int root) const {
    return post("igatherv", typed_gatherv<>, paired<In, Out>(in, out), block_list{counts}, root);
  }

  /// Only the root uses `in` and the lists.
  template <class In, class Out>
  void scatterv(const In& in, integer_list counts, integer_list displacements, Out&& out, int root) const {
    run("scatterv", typed_scatterv<>, scattered<const In&, Out>(in, out), block_list{counts, displacements}, root);
  }

  template <class In, class Out>
  request iscatterv(In&& in, integer_list counts, integer_list displacements, Out&& out, int root) const {
    return post("iscatterv", typed_scatterv<>, scattered<In, Out>(in, out), block_list{counts, displacements}, root);
  }

  template <class In, class Out>
  void scatterv(const In& in, integer_list counts, Out&& out, int root) const {
    run("scatterv", typed_scatterv<>, scattered<const In&, Out>(in, out), block_list{counts}, root);
  }

  template <class In, class Out>
  request iscatterv(In&& in, integer_list counts, Out&& out, int root) const {
    return post("iscatterv", typed_scatterv<>, scattered<In, Out>(in, out), block_list{counts}, root);
  }

  template <class In, class Out>
  void allgatherv(const In& in, Out&& out, integer_list counts, integer_list displacements = {}) const {
    run("allgatherv", typed_allgatherv<>, paired<const In&, Out>(in, out), block_list{counts, displacements},
        among::all);
  }

  template <class In, class Out>
  request iallgatherv(In&& in, Out&& out, integer_list counts, integer_list displacements = {}) const {
    return post("iallgatherv", typed_allgatherv<>, paired<In, Out>(in, out), block_list{counts, displacements},
                among::all);
  }

  template <class In, class Out>
  void alltoallv(const In& in, integer_list send_counts, integer_list send_displacements, Out&& out,
                 integer_list recv_counts, integer_list recv_displacements) const {
    run("alltoallv", typed_alltoallv<>, paired<const In&, Out>(in, out), block_list{send_counts, send_displacements},
        block_list{recv_counts, recv_displacements}, among::all);
  }

  template <class In, class Out>
  request ialltoallv(In&& in, integer_list send_counts, integer_list send_displacements, Out&& out,
                     integer_list recv_counts, integer_list recv_displacements) const {
    return post("ialltoallv", typed_alltoallv<>, paired<In, Out>(in, out), block_list{send_counts, send_displacements},
                block_list{recv_counts, recv_displacements}, among::all);
  }

  template <class In, class Out>
  void alltoallv(const In& in, integer_list send_counts, Out&& out, integer_list recv_counts) const {
    run("alltoallv", typed_alltoallv<>, paired<const In&, Out>(in, out), block_list{send_counts},
        block_list{recv_counts}, among::all);
  }

  template <class In, class Out>
  request ialltoallv(In&& in, integer_list send_counts, Out&& out, integer_list recv_counts) const {
    return post("ialltoallv", typed_alltoallv<>, paired<In, Out>(in, out), block_list{send_counts},
                block_list{recv_counts}, among::all);
  }

  template <class In, class Out>
  void neighbor_allgatherv(const In& in, Out&& out, integer_list counts, integer_list displacements = {}) const {
    run("neighbor_allgatherv", typed_allgatherv<>, paired<const In&, Out>(in, out), block_list{counts, displacements},
        among::neighbors);
  }

  template <class In, class Out>
  request ineighbor_allgatherv(In&& in, Out&& out, integer_list counts, integer_list displacements = {}) const {
    return post("ineighbor_allgatherv", typed_allgatherv<>, paired<In, Out>(in, out), block_list{counts, displacements},
                among::neighbors);
  }

  template <class In, class Out>
  void neighbor_alltoallv(const In& in, integer_list send_counts, integer_list send_displacements, Out&& out,
                          integer_list recv_counts, integer_list recv_displacements) const {
    run("neighbor_alltoallv", typed_alltoallv<>, paired<const In&, Out>(in, out),
        block_list{send_counts, send_displacements}, block_list{recv_counts, recv_displacements}, among::neighbors);
  }

  template <class In, class Out>
  request ineighbor_alltoallv(In&& in, integer_list send_counts, integer_list send_displacements, Out&& out,
                              integer_list recv_counts, integer_list recv_displacements) const {
    return post("ineighbor_alltoallv", typed_alltoallv<>, paired<In, Out>(in, out),
                block_list{send_counts, send_displacements}, block_list{recv_counts, recv_displacements},
                among::neighbors);
  }

  template <class In, class Out>
  void neighbor_alltoallv(const In& in, integer_list send_counts, Out&& out, integer_list recv_counts) const {
    run("neighbor_alltoallv", typed_alltoallv<>, paired<const In&, Out>(in, out), block_list{send_counts},
        block_list{recv_counts}, among::neighbors);
  }

  template <class In, class Out>
  request ineighbor_alltoallv(In&& in, integer_list send_counts, Out&& out, integer_list recv_counts) const {
    return post("ineighbor_alltoallv", typed_alltoallv<>, paired<In, Out>(in, out), block_list{send_counts},
                block_list{recv_counts}, among::neighbors);
  }

  /// `in` and `out` are containers with one array for each rank, of any shapes and anywhere in memory.
  template <class Inputs, class Outputs>
  void alltoallw(const Inputs& in, Outputs&& out) const {
    run("alltoallw", exchange_of(in, out), among::all);
  }

  template <class Inputs, class Outputs>
  request ialltoallw(Inputs& in, Outputs& out) const {
    return post("ialltoallw", exchange_of(in, out), among::all);
  }

  template <class Inputs, class Outputs>
  void neighbor_alltoallw(const Inputs& in, Outputs&& out) const {
    run("neighbor_alltoallw", exchange_of(in, out), among::neighbors);
  }

  template <class Inputs, class Outputs>
  request ineighbor_alltoallw(Inputs& in, Outputs& out) const {
    return post("ineighbor_alltoallw", exchange_of(in, out), among::neighbors);
  }

 private:
  template <class Inputs, class Outputs>
  static auto exchange_of(Inputs& inputs, Outputs& outputs) {
    return [&](collective_call& call, among whom) {
      const partner_counts partners = partners_of(call, whom, {});
      const auto as_input = [](auto& in) { return read_now(in); };
      const separate_blocks& sent = call.arrays(inputs, as_input, partners.destinations, true);
      const auto as_output = [](auto& out) { return written<decltype(out)>(out); };
      typed_alltoallw(call, sent, call.arrays(outputs, as_output, partners.sources, false), whom);
    };
  }
};

}  // namespace cumpi::detail
