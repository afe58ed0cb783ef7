#include "results/topology.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

namespace bench {
namespace {

/// `list` is of the form "0-3,8".
bool list_holds(const std::string& list, int number) {
  std::istringstream text(list);
  for (int first = 0; text >> first; text.ignore()) {
    int last = first;
    if (text.peek() == '-') text.ignore() >> last;
    if (first <= number && number <= last) return true;
  }
  return false;
}

}  // namespace

bool all_have_gpus(const machine_info& machine) {
  return std::all_of(machine.ranks.begin(), machine.ranks.end(),
                     [](const rank_info& each) { return each.device >= 0; });
}

bool share_gpu(const rank_info& one, const rank_info& other) {
  return one.device >= 0 && one.node == other.node && one.bus_id == other.bus_id;
}

std::vector<int> ranks_of_first_node(const machine_info& machine) {
  std::vector<int> ranks;
  for (const rank_info& each : machine.ranks) {
    if (each.node == 0) ranks.push_back(each.rank);
  }
  return ranks;
}

std::vector<int> first_rank_of_each_node(const machine_info& machine) {
  std::vector<int> ranks;
  for (const rank_info& each : machine.ranks) {
    if (each.node == static_cast<int>(ranks.size())) ranks.push_back(each.rank);
  }
  return ranks;
}

std::vector<std::string> placement_warnings(const machine_info& machine) {
  std::vector<std::string> warnings;
  std::map<std::pair<int, std::string>, std::vector<int>> users;
  for (const rank_info& each : machine.ranks) {
    if (each.device >= 0) users[{each.node, each.bus_id}].push_back(each.rank);
    if (each.gpu_numa < 0 || each.numa.empty() || list_holds(each.numa, each.gpu_numa)) continue;
    warnings.push_back(fmt::format("rank {} is bound far from its GPU: its CPUs are on NUMA node {}, the GPU on {}",
                                   each.rank, each.numa, each.gpu_numa));
  }
  for (const auto& [gpu, ranks] : users) {
    if (ranks.size() < 2) continue;
    warnings.push_back(fmt::format("ranks {} share a GPU: they take turns on it, and NCCL cannot serve them together",
                                   fmt::join(ranks, ", ")));
  }
  if (machine.gpu == "none") {
    warnings.emplace_back("there is no GPU: everything runs on host memory");
  } else if (!all_have_gpus(machine)) {
    warnings.emplace_back("some ranks have no GPU");
  }
  if (machine.oversubscribed) warnings.emplace_back("ranks outnumber cores, so timings say little");
  return warnings;
}

}  // namespace bench
