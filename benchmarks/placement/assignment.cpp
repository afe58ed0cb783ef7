#include "placement/assignment.hpp"

#include <algorithm>
#include <random>

namespace bench {
namespace {

// The search orders seats. Each GPU has as many as the fullest needs; rank r takes seat r and the rest stay empty.
class seating {
 public:
  seating(const square& bytes, const square& speeds) : bytes_(bytes), speeds_(speeds) {}

  [[nodiscard]] assignment first() const {
    const std::size_t gpus = speeds_.size();
    return round_robin((bytes_.size() + gpus - 1) / gpus * gpus, gpus);
  }

  /// Two empty seats on one GPU would leave it with less than its share of the ranks.
  [[nodiscard]] bool is_even(const assignment& seats) const {
    for (std::size_t empty = bytes_.size(); empty < seats.size(); ++empty) {
      for (std::size_t other = bytes_.size(); other < empty; ++other) {
        if (seats[empty] == seats[other]) return false;
      }
    }
    return true;
  }

  [[nodiscard]] double cost(const assignment& seats) const { return transfer_seconds(bytes_, speeds_, seats); }

  /// Swaps seats for as long as that helps.
  void descend(assignment& seats) const {
    for (bool improved = true; improved;) {
      improved = false;
      for (std::size_t one = 0; one < bytes_.size(); ++one) {
        for (std::size_t other = one + 1; other < seats.size(); ++other) {
          const double before = cost_around(seats, one, other);
          std::swap(seats[one], seats[other]);
          if (is_better(cost_around(seats, one, other), before) && is_even(seats)) {
            improved = true;
          } else {
            std::swap(seats[one], seats[other]);
          }
        }
      }
    }
  }

  static bool is_better(double cost, double than) { return cost < than * (1 - 1e-9); }

 private:
  /// The part of the cost that depends on two seats.
  [[nodiscard]] double cost_around(const assignment& seats, std::size_t one, std::size_t other) const {
    const auto link = [&](std::size_t from, std::size_t to) {
      return std::max(from, to) < bytes_.size() ? bytes_[from][to] / speeds_[seats[from]][seats[to]] : 0;
    };
    double sum = link(one, one) + link(one, other) + link(other, one) + link(other, other);
    for (std::size_t rank = 0; rank < bytes_.size(); ++rank) {
      if (rank != one && rank != other)
        sum += link(one, rank) + link(rank, one) + link(other, rank) + link(rank, other);
    }
    return sum;
  }

  const square& bytes_;
  const square& speeds_;
};

}  // namespace

double transfer_seconds(const square& bytes, const square& bytes_per_second, const assignment& gpus) {
  double seconds = 0;
  for (std::size_t from = 0; from < bytes.size(); ++from) {
    for (std::size_t to = 0; to < bytes.size(); ++to)
      seconds += bytes[from][to] / bytes_per_second[gpus[from]][gpus[to]];
  }
  return seconds;
}

assignment round_robin(std::size_t ranks, std::size_t gpus) {
  assignment chosen(ranks);
  for (std::size_t rank = 0; rank < ranks; ++rank) chosen[rank] = rank % gpus;
  return chosen;
}

assignment best_assignment(const square& bytes, const square& bytes_per_second) {
  const seating search(bytes, bytes_per_second);
  assignment best = search.first();
  double least = search.cost(best);
  const auto consider = [&](const assignment& seats) {
    const double cost = search.cost(seats);
    if (!seating::is_better(cost, least) || !search.is_even(seats)) return;
    least = cost;
    best = seats;
  };

  assignment seats = best;
  if (seats.size() <= 9) {
    std::sort(seats.begin(), seats.end());
    do {
      consider(seats);
    } while (std::next_permutation(seats.begin(), seats.end()));
  } else {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same input gets the same answer
    const std::size_t starts =
        std::clamp<std::size_t>(10'000'000 / (seats.size() * seats.size() * seats.size()), 4, 2000);
    for (std::size_t start = 0; start < starts; ++start) {
      search.descend(seats);
      consider(seats);
      // Alternate between fresh starts and shaking up the best so far.
      seats = best;
      const std::size_t swaps = start % 2 == 0 ? seats.size() * 2 : 4;
      for (std::size_t swap = 0; swap < swaps; ++swap) {
        const std::size_t one = random() % seats.size();
        const std::size_t other = random() % seats.size();
        std::swap(seats[one], seats[other]);
        if (!search.is_even(seats)) std::swap(seats[one], seats[other]);
      }
    }
  }
  best.resize(bytes.size());
  return best;
}

}  // namespace bench
