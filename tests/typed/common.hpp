// What the typed API's tests share.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cumpi/cumpi.hpp>
#include <vector>

#include "support/array.hpp"
#include "support/world.hpp"

namespace cumpi::test {

using Catch::Matchers::ContainsSubstring;
using ints = std::vector<int>;

/// The base of every test case, so that they can name these directly.
struct job {
  communicator world{MPI_COMM_WORLD};
  int rank = world.rank();
  int size = world.size();
  std::size_t ranks = static_cast<std::size_t>(size);
  int right = (rank + 1) % size;
  int left = (rank + size - 1) % size;
  int root = size - 1;
};

/// Elements that take the staged route, and enough for NCCL's.
inline constexpr std::size_t few = 6;
inline constexpr std::size_t many = 70'000;

inline std::vector<memory_kind> buffer_kinds() {
  if (!has_gpu()) return {memory_kind::host};
  return {memory_kind::host, memory_kind::pinned, memory_kind::device, memory_kind::managed};
}

/// The patterns of ranks [first, last), summed.
inline ints summed(std::size_t count, int first, int last) {
  ints total(count);
  for (int rank = first; rank < last; ++rank) {
    const ints part = pattern<int>(count, rank);
    for (std::size_t i = 0; i < count; ++i) total[i] += part[i];
  }
  return total;
}

inline ints slice(const ints& values, std::size_t first, std::size_t count) {
  return {values.data() + first, values.data() + first + count};
}

/// Block `block` of each rank's pattern, one after the other.
inline ints joined(std::size_t count, int ranks, int block = 0) {
  ints all;
  const std::size_t first = count * static_cast<std::size_t>(block);
  for (int rank = 0; rank < ranks; ++rank) {
    const ints part = slice(pattern<int>(first + count, rank), first, count);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// Values in one kind of memory, contiguous or in every other element, behind one type.
class spread {
 public:
  spread(const ints& values, memory_kind kind, std::size_t stride) : count_(values.size()), stride_(stride) {
    ints padded(count_ * stride, gap);
    for (std::size_t i = 0; i < count_; ++i) padded[i * stride] = values[i];
    memory_ = buffer<int>(padded, kind);
  }

  strided_view<int> operator*() { return {memory_.data(), {count_}, {stride_}}; }

  /// Also false if a gap has changed.
  [[nodiscard]] bool holds(const ints& expected) const {
    return first_difference(memory_.to_vector(), spread(expected, memory_kind::host, stride_).memory_.to_vector()) ==
           -1;
  }

 private:
  static constexpr int gap = -7;

  std::size_t count_;
  std::size_t stride_;
  buffer<int> memory_;
};

struct array_form {
  memory_kind kind;
  std::size_t stride;
  std::size_t count;

  [[nodiscard]] spread of(const ints& values) const { return {values, kind, stride}; }
  [[nodiscard]] spread zeros(std::size_t size) const { return of(ints(size)); }
};

inline std::vector<array_form> array_forms() {
  std::vector<array_form> forms{{memory_kind::device, 1, 0},
                                {memory_kind::device, 1, few},
                                {memory_kind::device, 1, many},
                                {memory_kind::device, 2, few},
                                {memory_kind::host, 2, 1500}};
  if (has_gpu()) forms.insert(forms.end(), {{memory_kind::pinned, 1, few}, {memory_kind::managed, 2, few}});
  return forms;
}

/// Whether each rank has a GPU of its own, and the settings leave NCCL in use.
inline bool nccl_can_serve(const communicator& comm) {
  if (!comm.allreduce(has_gpu(), logical_and) || (preferred_route() != "auto" && preferred_route() != "nccl")) {
    return false;
  }
  const communicator node = comm.split_shared();
  return comm.allreduce(node.size() <= detail::visible_gpus(), logical_and);
}

}  // namespace cumpi::test
