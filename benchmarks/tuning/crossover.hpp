// Finds the size at which one way of sending overtakes another.
#pragma once

#include <cstddef>
#include <vector>

namespace bench {

/// The seconds that the two ways took at one size.
struct duel {
  std::size_t bytes;
  double for_small;
  double for_large;
};

/// Differences below this are taken for noise.
inline constexpr double clear_gain = 1.05;

/// The largest size that should take the way for small sizes: 0 for none, SIZE_MAX for all, and otherwise one between
/// two measured sizes. It stays `usual` unless another gains clearly and loses clearly nowhere. `duels` ascend.
std::size_t find_crossover(const std::vector<duel>& duels, std::size_t usual);

}  // namespace bench
