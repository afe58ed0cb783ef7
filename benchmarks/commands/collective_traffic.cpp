#include "commands/collective_traffic.hpp"

#include <map>

namespace bench {
namespace {

collective_kind collective_named(const std::string& name) {
  using kind = collective_kind;
  const std::map<std::string, kind> kinds{{"barrier", kind::barrier},
                                          {"allreduce", kind::allreduce},
                                          {"reduce", kind::reduce},
                                          {"bcast", kind::bcast},
                                          {"allgather", kind::allgather},
                                          {"alltoall", kind::alltoall},
                                          {"reduce_scatter", kind::reduce_scatter}};
  return kinds.at(name);
}

auto floats_of(int rank) {
  return [rank](std::size_t index) { return static_cast<float>(pattern(rank, index)); };
}

}  // namespace

collective_traffic::collective_traffic(const group& ranks, const std::string& name, memory_kind memory,
                                       std::size_t bytes)
    : name_(name),
      kind_(collective_named(name)),
      rank_(ranks.rank()),
      ranks_(ranks.size()),
      count_(count_for(bytes)),
      in_(memory, in_count(), floats_of(rank_), floats_of(rank_)),
      out_(
          memory, kind_ == collective_kind::reduce_scatter ? share() : count_,
          [this](std::size_t index) {
            return kind_ == collective_kind::bcast && rank_ == 0 ? floats_of(0)(index) : 0.0F;
          },
          [this](std::size_t index) { return static_cast<float>(expected(index)); }) {}

std::size_t collective_traffic::count_for(std::size_t bytes) const {
  if (kind_ == collective_kind::barrier) return 0;
  const std::size_t parts = kind_ >= collective_kind::allgather ? static_cast<std::size_t>(ranks_) : 1;
  return (bytes + parts * sizeof(float) - 1) / (parts * sizeof(float)) * parts;
}

std::size_t collective_traffic::in_count() const {
  if (kind_ == collective_kind::bcast) return 0;
  return kind_ == collective_kind::allgather ? share() : count_;
}

int collective_traffic::expected(std::size_t index) const {
  const std::size_t own_first = share() * static_cast<std::size_t>(rank_);
  switch (kind_) {
    case collective_kind::bcast: return pattern(0, index);
    case collective_kind::reduce: return rank_ == 0 ? pattern_sum(ranks_, index) : 0;
    case collective_kind::allgather: return pattern(static_cast<int>(index / share()), index % share());
    case collective_kind::alltoall: return pattern(static_cast<int>(index / share()), own_first + index % share());
    case collective_kind::reduce_scatter: return pattern_sum(ranks_, own_first + index);
    default: return pattern_sum(ranks_, index);
  }
}

method collective_traffic::over(transport& way) const {
  const collective_call call{kind_, in_.data<float>(), in_count(), out_.data<float>(), out_.bytes() / sizeof(float)};
  return way.timed({&out_}, [call](transport& calls) { calls.collective(call); });
}

double collective_traffic::bus_factor() const {
  if (kind_ == collective_kind::reduce || kind_ == collective_kind::bcast) return 1;
  return (kind_ == collective_kind::allreduce ? 2.0 : 1.0) * (ranks_ - 1) / ranks_;
}

}  // namespace bench
