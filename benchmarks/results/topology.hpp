// Questions about where the ranks sit.
#pragma once

#include "results/results.hpp"

namespace bench {

bool all_have_gpus(const machine_info& machine);
bool share_gpu(const rank_info& one, const rank_info& other);
std::vector<int> ranks_of_first_node(const machine_info& machine);
std::vector<int> first_rank_of_each_node(const machine_info& machine);

/// What is likely to cost speed, in plain words.
std::vector<std::string> placement_warnings(const machine_info& machine);

}  // namespace bench
