// Which rank of a node goes on which GPU.
#pragma once

#include <cstddef>
#include <vector>

namespace bench {

/// Indexed [from][to].
using square = std::vector<std::vector<double>>;
/// The GPU of each rank.
using assignment = std::vector<std::size_t>;

/// The seconds that all the traffic would take, one transfer after another.
double transfer_seconds(const square& bytes, const square& bytes_per_second, const assignment& gpus);

/// What cuMPI does unasked: rank r on GPU r modulo their number.
assignment round_robin(std::size_t ranks, std::size_t gpus);

/// The assignment with the least transfer time among those that load the GPUs evenly; round_robin unless another is
/// better. Exact while the GPUs times the ranks on the fullest are at most 9, and a search from many starts beyond.
assignment best_assignment(const square& bytes, const square& bytes_per_second);

}  // namespace bench
