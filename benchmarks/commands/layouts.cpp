#include <fmt/format.h>

#include <algorithm>

#include "commands/common.hpp"
#include "commands/tile_traffic.hpp"
#include "harness/knobs.hpp"
#include "results/topology.hpp"
#include "transports/transport.hpp"

namespace bench {
namespace {

constexpr tile_test tile_tests[] = {{"p2p", tile_operation::p2p, false},
                                    {"bcast", tile_operation::bcast, false},
                                    {"reduce", tile_operation::reduce, false},
                                    {"reduce-in-place", tile_operation::reduce, true},
                                    {"allreduce", tile_operation::allreduce, false},
                                    {"allreduce-in-place", tile_operation::allreduce, true}};

std::vector<std::size_t> tile_edges(const options& chosen) {
  if (chosen.max_tile_bytes == 0) return {chosen.block_size};
  std::size_t largest = 1;
  while ((largest + 1) * (largest + 1) * bytes_of_type(chosen.type[0]) <= chosen.max_tile_bytes) ++largest;
  return size_steps(8, std::min(largest, chosen.matrix_size), 4);
}

std::vector<method> ways_for(tile_traffic& traffic, memory_kind memory, const options& chosen, journal& log) {
  std::vector<method> methods{traffic.direct("default")};
  if (is_on_device(memory) && may_force_routes(log)) {
    for (const cumpi::route each : forcible_routes) methods.push_back(preferring(each, methods.front()));
  }
  methods.push_back(traffic.through(memory_kind::host));
  if (all_have_gpus(log.run.machine)) {
    methods.push_back(traffic.through(memory_kind::pinned));
    methods.push_back(traffic.through(memory_kind::device));
  }
  if (const char* name = plain_mpi_name(memory, chosen, log)) methods.push_back(traffic.over_plain_mpi(name));
  return methods;
}

void time_tiles(const options& chosen, journal& log, const group& ranks, const char* scope, memory_kind memory,
                std::size_t edge) {
  side_by_side rows(
      log.out,
      fmt::format("{0} x {0} tiles of type {1} in {2} memory, {3} ranks {4}: µs, with the winner marked *", edge,
                  chosen.type, cumpi::detail::name_of(memory), ranks.size(), scope),
      {"operation", 34, true});
  for (const tile_test& test : tile_tests) {
    for (int sides = 0; sides < (test.in_place ? 2 : 4) && is_wanted(chosen, test.name); ++sides) {
      const bool out_is_strided = sides % 2 != 0;
      const bool in_is_strided = test.in_place ? out_is_strided : sides / 2 != 0;
      const auto word = [](bool is_strided) { return is_strided ? "strided" : "packed"; };
      const std::string layout =
          test.in_place ? word(out_is_strided) : fmt::format("{} to {}", word(in_is_strided), word(out_is_strided));
      tile_traffic traffic(
          ranks, test,
          {chosen.type[0], edge, in_is_strided ? chosen.matrix_size : edge, out_is_strided ? chosen.matrix_size : edge},
          memory);
      const trial what{test.name, memory, traffic.bytes(),
                       fmt::format("{0} x {0} of type {1}, {2}, {3}", edge, chosen.type, layout, scope)};
      std::vector<result> results = measure(log, ranks, what, ways_for(traffic, memory, chosen, log), effort(chosen));
      const result* winner = results.data();
      for (const result& row : results) {
        if (!fell_back(row) && is_faster(row, *winner)) winner = &row;
      }
      for (result& row : results) {
        row.values = {
            {"default", &row == results.data()}, {"winner", &row == winner}, {"gb_per_s", gigabytes_per_second(row)}};
      }
      rows.row(fmt::format("{}, {}", test.name, layout), results, microseconds, nullptr);
      log.add(results);
    }
  }
}

}  // namespace

void run_layouts(const options& chosen, journal& log) {
  const std::pair<const char*, std::vector<int>> scopes[] = {
      {"within a node", ranks_of_first_node(log.run.machine)},
      {"across nodes", first_rank_of_each_node(log.run.machine)}};
  for (const auto& [scope, members] : scopes) {
    const group ranks(members);
    if (ranks.size() < 2) log.skip(scope, "the job has no two such ranks");
    if (ranks.size() < 2 || !ranks.is_member()) continue;
    for (const memory_kind memory : memories_to_run(chosen, log)) {
      for (const std::size_t edge : tile_edges(chosen)) time_tiles(chosen, log, ranks, scope, memory, edge);
    }
  }
}

}  // namespace bench
