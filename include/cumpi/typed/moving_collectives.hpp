// A communicator's collectives that move equal blocks. Sizes come from the arrays.
#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "moving_calls.hpp"
#include "point_to_point.hpp"

namespace cumpi::detail {

template <class Argument>
using if_value = std::enable_if_t<is_value<Argument>>;

template <class Argument>
using if_array = std::enable_if_t<!is_value<Argument>>;

class moving_collectives : public point_to_point {
 public:
  using point_to_point::point_to_point;

  void barrier() const {
    const call_site call{"barrier", true};
    check_running(call);
    check_mpi(detail::barrier(call, *this, nullptr), call.name);
  }

  request ibarrier() const {
    return post("ibarrier",
                [](collective_call& call) { call.check(detail::barrier(call.site, call.comm, call.next_request())); });
  }

  template <class Data>
  void bcast(Data&& data, int root) const {
    run("bcast", typed_bcast<>, written<Data>(data), root);
  }

  template <class Data>
  request ibcast(Data&& data, int root) const {
    return post("ibcast", typed_bcast<>, written<Data>(data), root);
  }

  /// Only the root uses `out`.
  template <class In, class Out>
  void gather(const In& in, Out&& out, int root) const {
    run("gather", typed_gather<>, paired<const In&, Out>(in, out), root);
  }

  template <class In, class Out>
  request igather(In&& in, Out&& out, int root) const {
    return post("igather", typed_gather<>, paired<In, Out>(in, out), root);
  }

  /// Every rank's value on the root, and nothing elsewhere.
  template <class T, class = if_value<T>>
  [[nodiscard]] std::vector<T> gather(const T& value, int root) const {
    return collected<T>(root == (is_inter() ? MPI_ROOT : rank()), [&](view<T> all) { gather(value, all, root); });
  }

  /// Only the root uses `in`.
  template <class In, class Out>
  void scatter(const In& in, Out&& out, int root) const {
    run("scatter", typed_scatter<>, scattered<const In&, Out>(in, out), root);
  }

  template <class In, class Out>
  request iscatter(In&& in, Out&& out, int root) const {
    return post("iscatter", typed_scatter<>, scattered<In, Out>(in, out), root);
  }

  template <class In, class Out>
  void allgather(const In& in, Out&& out) const {
    run("allgather", typed_allgather<>, paired<const In&, Out>(in, out), among::all);
  }

  template <class In, class Out>
  request iallgather(In&& in, Out&& out) const {
    return post("iallgather", typed_allgather<>, paired<In, Out>(in, out), among::all);
  }

  /// In place: each rank's block is where it belongs.
  template <class Data, class = if_array<Data>>
  void allgather(Data&& data) const {
    allgather(in_place, std::forward<Data>(data));
  }

  template <class Data>
  request iallgather(Data&& data) const {
    return iallgather(in_place, std::forward<Data>(data));
  }

  template <class T, class = if_value<T>>
  [[nodiscard]] std::vector<T> allgather(const T& value) const {
    return collected<T>(true, [&](view<T> all) { allgather(value, all); });
  }

  template <class In, class Out>
  void alltoall(const In& in, Out&& out) const {
    run("alltoall", typed_alltoall<>, paired<const In&, Out>(in, out), among::all);
  }

  template <class In, class Out>
  request ialltoall(In&& in, Out&& out) const {
    return post("ialltoall", typed_alltoall<>, paired<In, Out>(in, out), among::all);
  }

  /// In place.
  template <class Data, class = if_array<Data>>
  void alltoall(Data&& data) const {
    alltoall(in_place, std::forward<Data>(data));
  }

  template <class Data>
  request ialltoall(Data&& data) const {
    return ialltoall(in_place, std::forward<Data>(data));
  }

  template <class In, class Out>
  void neighbor_allgather(const In& in, Out&& out) const {
    run("neighbor_allgather", typed_allgather<>, paired<const In&, Out>(in, out), among::neighbors);
  }

  template <class In, class Out>
  request ineighbor_allgather(In&& in, Out&& out) const {
    return post("ineighbor_allgather", typed_allgather<>, paired<In, Out>(in, out), among::neighbors);
  }

  template <class In, class Out>
  void neighbor_alltoall(const In& in, Out&& out) const {
    run("neighbor_alltoall", typed_alltoall<>, paired<const In&, Out>(in, out), among::neighbors);
  }

  template <class In, class Out>
  request ineighbor_alltoall(In&& in, Out&& out) const {
    return post("ineighbor_alltoall", typed_alltoall<>, paired<In, Out>(in, out), among::neighbors);
  }

 protected:
  template <class Collective, class... Arguments>
  void run(const char* name, Collective collective, const Arguments&... arguments) const {
    run_blocking(name, *this, collective, arguments...);
  }

  template <class Collective, class... Arguments>
  request post(const char* name, Collective collective, const Arguments&... arguments) const {
    collective_call call(name, *this, false);
    collective(call, arguments...);
    return call.detach();
  }

 private:
  /// Not straight into the vector, because std::vector<bool> has no data().
  template <class T, class Collect>
  [[nodiscard]] std::vector<T> collected(bool here, Collect collect) const {
    const heap_array<std::byte> all(here ? sizeof(T) * static_cast<std::size_t>(remote_size()) : 0);
    const view<T> values(reinterpret_cast<T*>(all.data()), all.size() / sizeof(T));
    collect(values);
    return std::vector<T>(values.begin(), values.end());
  }
};

}  // namespace cumpi::detail
