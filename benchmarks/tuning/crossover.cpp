#include "tuning/crossover.hpp"

#include <cmath>
#include <cstdint>

namespace bench {
namespace {

/// The logarithm of the speed-up, summed over the sizes that change sides. 0 if that is not worth having.
double gain_of(const std::vector<duel>& duels, std::size_t limit, std::size_t usual) {
  double total = 0;
  double changed = 0;
  for (const duel& each : duels) {
    if ((each.bytes <= limit) == (each.bytes <= usual)) continue;
    const double gain = std::log(each.for_large / each.for_small) * (each.bytes <= limit ? 1 : -1);
    if (gain < -std::log(clear_gain)) return 0;
    total += gain;
    ++changed;
  }
  return total > changed * std::log(clear_gain) ? total : 0;
}

/// Where the ratio of the times, drawn as a straight line on logarithmic axes, passes 1.
std::size_t crossing_between(const duel& below, const duel& above) {
  const double lead = std::log(below.for_large / below.for_small);
  const double lag = std::log(above.for_small / above.for_large);
  const double fraction = lead > 0 && lag > 0 ? lead / (lead + lag) : 0.5;
  const auto first = static_cast<double>(below.bytes);
  return static_cast<std::size_t>(first * std::pow(static_cast<double>(above.bytes) / first, fraction));
}

}  // namespace

std::size_t find_crossover(const std::vector<duel>& duels, std::size_t usual) {
  std::size_t best = usual;
  double best_gain = 0;
  for (std::size_t small = 0; small <= duels.size(); ++small) {
    std::size_t limit = small == 0 ? 0 : SIZE_MAX;
    if (small > 0 && small < duels.size()) limit = crossing_between(duels[small - 1], duels[small]);
    const double gain = gain_of(duels, limit, usual);
    if (gain <= best_gain) continue;
    best = limit;
    best_gain = gain;
  }
  return best;
}

}  // namespace bench
