// A small program that takes every route once, and checks its results.
#pragma once

#include <cumpi/cumpi.hpp>
#include <cumpi_sim/control.hpp>
#include <numeric>
#include <vector>

namespace cumpi::test {

// Its own CUDA calls are all in the constructor and in `results_are_right`, so that faults in between hit only cuMPI.
class workload {
 public:
  static constexpr std::size_t large = 100000;

  explicit workload(const communicator& world) : world_(world), source_(values_of(world.rank())) {
    for (int step = 0; step < steps; ++step) targets_.emplace_back(large);
  }

  void run() {
    const int next = (world_.rank() + 1) % world_.size();
    int step = 0;
    for (const std::size_t count : message_counts) {
      request sending = world_.isend(source_.subview(0, count), next, step);
      world_.recv(target(step).subview(0, count), previous(), step);
      sending.wait();
      ++step;
    }
    world_.allreduce(source_.subview(0, 4), target(step).subview(0, 4), sum);
    world_.allreduce(source_, target(step + 1), sum);
    world_.iallreduce(source_, target(step + 2), bit_or).wait();
    world_.barrier();
  }

  [[nodiscard]] bool results_are_right() {
    std::vector<int> sums(large);
    std::vector<int> bits(large);
    for (int rank = 0; rank < world_.size(); ++rank) {
      const std::vector<int> values = values_of(rank);
      for (std::size_t i = 0; i < large; ++i) {
        sums[i] += values[i];
        bits[i] |= values[i];
      }
    }
    bool right = true;
    int step = 0;
    const auto expect = [&](std::vector<int> values, std::size_t count) {
      values.resize(count);
      values.resize(large);
      right = target(step++).to_vector() == values && right;
    };
    for (const std::size_t count : message_counts) expect(values_of(previous()), count);
    expect(sums, 4);
    expect(sums, large);
    expect(bits, large);
    return right;
  }

 private:
  static constexpr std::size_t message_counts[] = {16, 10000, large};
  static constexpr int steps = 6;

  static std::vector<int> values_of(int rank) {
    std::vector<int> values(large);
    std::iota(values.begin(), values.end(), 1 + 7 * rank);
    return values;
  }

  [[nodiscard]] int previous() const { return (world_.rank() + world_.size() - 1) % world_.size(); }
  buffer<int>& target(int step) { return targets_[static_cast<std::size_t>(step)]; }

  communicator world_;
  buffer<int> source_;
  std::vector<buffer<int>> targets_;
};

}  // namespace cumpi::test
