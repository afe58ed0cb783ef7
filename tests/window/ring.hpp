// What the window tests share.
#pragma once

#include <cumpi/cumpi.hpp>
#include <vector>

#include "support/array.hpp"
#include "support/world.hpp"

namespace cumpi::test {

struct ring_of_ranks {
  communicator world{MPI_COMM_WORLD};
  int rank = world_rank();
  int size = world_size();
  int left = (rank + size - 1) % size;
  int right = (rank + 1) % size;
};

inline std::vector<memory_kind> window_kinds() {
  if (!has_gpu()) return {memory_kind::host};
  return {memory_kind::host, memory_kind::pinned, memory_kind::device};
}

template <class Array>
auto view_of(Array& data) {
  return view(data.data(), data.size());
}

inline std::vector<int> contents(window<int>& shared, int rank) {
  std::vector<int> values(shared.size(), -1);
  shared.get(values, rank);
  return values;
}

}  // namespace cumpi::test
