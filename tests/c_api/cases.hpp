// What the tests of the C-style calls share: a ring of ranks, sizes for every route, and the route to expect.
#pragma once

#include <cuMPI_runtime.h>

#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "support/array.hpp"
#include "support/world.hpp"

namespace cumpi::test {

using ints = array<int>;

// Numbers of ints: below an envelope, staged, mid-sized, large enough for NCCL, and several chunks long.
constexpr int tiny = 3;
constexpr int small = 501;
constexpr int medium = 10'001;
constexpr int large = 70'001;
constexpr int chunked = 2'400'001;
constexpr int sizes[] = {tiny, small, medium, large};

// What an int of a fresh array holds.
constexpr int untouched = static_cast<int>(0x01010101U * guarded_bytes::fill);

struct ring {
  explicit ring(MPI_Comm comm = MPI_COMM_WORLD);

  int me = 0;
  int size = 0;
  int next = 0;
  int previous = 0;
};

// An array that holds pattern(count, salt), and a fresh one. Both on the GPU if there is one.
ints filled(int count, int salt, memory kind = default_memory());
ints fresh(int count, memory kind = default_memory());

// Whether the array starts with pattern(count, salt), and the rest is untouched. By default it has no rest.
bool holds(const ints& values, int salt, int count = -1);

// Stands for a slow kernel in the default stream that writes `to`. It needs a GPU.
void fill_slowly(ints& to, const ints& from);

int count_in(const MPI_Status& status, MPI_Datatype type = MPI_INT);
int class_of(int code);

// Posting with ints on the world, so that a test shows only what it varies.
MPI_Request post_send(const ints& values, int to, int tag = 0, MPI_Comm comm = MPI_COMM_WORLD);
MPI_Request post_receive(ints& values, int from, int tag = 0, MPI_Comm comm = MPI_COMM_WORLD);
MPI_Status receive(ints& values, int from, int tag = 0, MPI_Comm comm = MPI_COMM_WORLD);
MPI_Status finish(MPI_Request& request);
void finish(std::vector<MPI_Request>& requests);

// A duplicate, by default of the world, that returns its errors.
class forgiving_world {
 public:
  explicit forgiving_world(MPI_Comm original = MPI_COMM_WORLD);
  forgiving_world(const forgiving_world&) = delete;
  forgiving_world& operator=(const forgiving_world&) = delete;
  ~forgiving_world();

  operator MPI_Comm() const { return comm_; }  // NOLINT(google-explicit-constructor)

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

// Where the ranks of the world run. Collective.
class placement {
 public:
  placement();

  [[nodiscard]] bool share_node(int one, int other) const;
  [[nodiscard]] bool share_gpu(int one, int other) const;
  [[nodiscard]] bool one_gpu_each() const;

  // The route of `count` ints between the device memories of two ranks.
  [[nodiscard]] route route_between(int one, int other, int count) const;

 private:
  struct seat {
    int node;
    char bus_id[32];
  };
  std::vector<seat> seats_;
};

// The counters' growth since this was made.
class route_meter {
 public:
  [[nodiscard]] route_use operator[](route way) const;
  [[nodiscard]] int nccl_communicators() const;

 private:
  usage before_ = statistics();
};

}  // namespace cumpi::test
