#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "commands/collective_traffic.hpp"
#include "commands/common.hpp"
#include "harness/knobs.hpp"
#include "results/topology.hpp"

namespace bench {
namespace {

constexpr std::size_t most_ranks_probed = 16;
constexpr std::size_t probe_sizes[] = {std::size_t{1} << 10U, std::size_t{32} << 10U, std::size_t{1} << 20U};

void print_ranks(journal& log) {
  table rows(log.out, "ranks",
             {{"rank"},
              {"node"},
              {"host", 16, true},
              {"CPUs", 12, true},
              {"NUMA"},
              {"device"},
              {"bus", 12, true},
              {"GPU's NUMA"},
              {"GPU", 0, true}});
  const auto if_known = [](int number) { return number < 0 ? "-" : std::to_string(number); };
  for (const rank_info& each : log.run.machine.ranks) {
    rows.row({std::to_string(each.rank), std::to_string(each.node), each.host, each.cpus,
              each.numa.empty() ? "-" : each.numa, if_known(each.device), each.device < 0 ? "-" : each.bus_id,
              if_known(each.gpu_numa), each.device < 0 ? "none" : each.gpu});
  }
}

/// Sends one real message, and reports what its receiver chose. Collective over the world.
pair_route probe_route(const rank_info& from, const rank_info& to, std::size_t bytes) {
  const group& world = group::world();
  const auto memory_of = [](const rank_info& end) { return end.device < 0 ? memory_kind::host : memory_kind::device; };
  const cumpi::usage before = cumpi::statistics();
  cumpi::detail::latest_reason = "host memory";
  world.barrier();
  if (world.rank() == from.rank || world.rank() == to.rank) {
    const bool sends = world.rank() == from.rank;
    const block buffer(memory_of(sends ? from : to), bytes);
    const transport_pointer calls = typed_api(world);
    sends ? calls->send({buffer.data(), bytes, to.rank, 0}) : calls->recv({buffer.data(), bytes, from.rank, 0});
  }
  return {from.rank,
          to.rank,
          cumpi::detail::name_of(memory_of(to)),
          bytes,
          world.text_from(to.rank, routes_text(routes_since(before))),
          world.text_from(to.rank, cumpi::detail::latest_reason)};
}

bool lacks_ipc(const rank_info& from, const rank_info& to) {
  if (from.node != to.node || from.device < 0 || to.device < 0 || !library().options.allows_peer()) return false;
  const knob_scope undone;
  prefer(cumpi::route::peer);
  return probe_route(from, to, probe_sizes[1]).route != name_of(cumpi::route::peer);
}

/// With many ranks, the first half and the last: those span two nodes if any do.
std::vector<rank_info> ranks_to_probe(journal& log) {
  std::vector<rank_info> ranks = log.run.machine.ranks;
  if (ranks.size() > most_ranks_probed) {
    log.skip("some pairs", fmt::format("only the first and the last {} ranks are probed", most_ranks_probed / 2));
    ranks.erase(ranks.begin() + most_ranks_probed / 2, ranks.end() - most_ranks_probed / 2);
  }
  if (ranks.size() < 2) log.skip("routes", "they need two ranks");
  return ranks;
}

void probe_routes(journal& log) {
  const std::vector<rank_info> ranks = ranks_to_probe(log);
  if (all_have_gpus(log.run.machine)) {
    // One NCCL communicator for the world then serves the pairs, which would otherwise make one each.
    const transport_pointer calls = typed_api(group::world());
    collective_traffic(group::world(), "allreduce", memory_kind::device, probe_sizes[2]).over(*calls).run(1);
  }
  std::vector<std::string> without_ipc;
  for (auto from = ranks.begin(); from != ranks.end(); ++from) {
    for (auto to = from + 1; to != ranks.end(); ++to) {
      log.out.progress(fmt::format("probing ranks {} and {}", from->rank, to->rank));
      for (const std::size_t bytes : probe_sizes) log.run.routes.push_back(probe_route(*from, *to, bytes));
      if (lacks_ipc(*from, *to)) without_ipc.push_back(fmt::format("{}-{}", from->rank, to->rank));
    }
  }
  if (without_ipc.empty()) return;
  log.run.warnings.push_back(
      fmt::format("CUDA IPC is unavailable between ranks {}. Under Slurm, use --gpus-per-node or --gpu-bind=none",
                  fmt::join(without_ipc, " ")));
}

/// Pairs that behave alike share a line.
void print_routes(journal& log) {
  if (log.run.routes.empty()) return;
  std::map<std::tuple<std::size_t, std::string, std::string, std::string>, std::vector<std::string>> alike;
  for (const pair_route& each : log.run.routes) {
    alike[{each.bytes, each.memory, each.route, each.reason}].push_back(fmt::format("{}-{}", each.from, each.to));
  }
  table rows(log.out, "routes that test messages took",
             {{"size", 7}, {"memory", 0, true}, {"route", 6, true}, {"why", 46, true}, {"between ranks", 0, true}});
  for (const auto& [what, pairs] : alike) {
    const auto& [bytes, memory, route, reason] = what;
    rows.row({size_text(bytes), memory, route, reason, fmt::format("{}", fmt::join(pairs, " "))});
  }
}

}  // namespace

void run_info(const options& /*chosen*/, journal& log) {
  print_ranks(log);
  log.run.warnings = placement_warnings(log.run.machine);
  probe_routes(log);
  print_routes(log);
}

}  // namespace bench
