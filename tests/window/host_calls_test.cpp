#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <stdexcept>
#include <thread>

#include "ring.hpp"
#include "support/shared_memory.hpp"

using namespace cumpi::test;
using Catch::Matchers::ContainsSubstring;
using cumpi::memory_kind;
using cumpi::window;

namespace {

/// Longer than one piece of a transfer over MPI.
constexpr std::size_t long_count = 300007;

void check_put_and_get(window<int>& shared, memory local_kind) {
  const ring_of_ranks ring;
  const std::size_t count = shared.size() - 2;
  const int salt = static_cast<int>(local_kind);
  const array<int> sent(local_kind, pattern<int>(count, ring.rank + salt), 1);
  shared.put(view_of(sent), ring.right, 1);
  shared.fence();
  array<int> fetched(local_kind, count, 3);
  shared.get(view_of(fetched), ring.left, 1);
  CHECK(first_difference(fetched.download(), pattern<int>(count, (ring.left + ring.size - 1) % ring.size + salt)) ==
        -1);
  const std::vector<int> own = contents(shared, ring.rank);
  CHECK(first_difference({own.begin() + 1, own.end() - 1}, pattern<int>(count, ring.left + salt)) == -1);
  CHECK((own.front() == 0 && own.back() == 0));
  shared.fence();
}

/// Slot 0 says that a value is there, slot 1 that it has been read.
void check_signalled_ring(window<int>& shared) {
  const ring_of_ranks ring;
  for (int step = 1; step <= 10; ++step) {
    shared.put(ring.rank * 100 + step, ring.right);
    shared.signal(ring.right, step);
    shared.wait(ring.left, step);
    int arrived = 0;
    shared.get(arrived, ring.rank);
    CHECK(arrived == ring.left * 100 + step);
    shared.signal(ring.left, step, 1);
    while (!shared.test(ring.right, step, 1)) std::this_thread::yield();
  }
  CHECK_FALSE(shared.test(ring.left, 11));
}

}  // namespace

TEST_CASE("a new window is zeroed, and reaches exactly the ranks of its node") {
  const ring_of_ranks ring;
  const node_block node;
  CHECK(window<int>(ring.world, 1).kind() == (has_gpu() ? memory_kind::device : memory_kind::host));
  for (const memory_kind kind : window_kinds()) {
    window<int> shared(ring.world, 1000, kind);
    CHECK(shared.kind() == kind);
    CHECK(shared.data() == shared.peer(ring.rank));
    for (int rank = 0; rank < ring.size; ++rank) {
      const bool on_node = rank >= node.first && rank < node.first + node.ranks;
      CHECK(shared.reachable(rank) == on_node);
      CHECK((shared.peer(rank) != nullptr) == on_node);
      CHECK(contents(shared, rank) == std::vector<int>(1000));
    }
  }
}

TEST_CASE("put and get move data between every kind of window and every kind of memory") {
  for (const memory_kind kind : window_kinds()) {
    window<int> shared(ring_of_ranks().world, kind == memory_kind::pinned ? 99 : long_count, kind);
    for (const memory local_kind : memory_kinds()) {
      CAPTURE(kind, local_kind);
      check_put_and_get(shared, local_kind);
    }
  }
}

TEST_CASE("put and get take strided views") {
  const ring_of_ranks ring;
  window<int> shared(ring.world, 3);
  array<int> grid(default_memory(), std::vector<int>{ring.rank, -1, 10, -2, 20, -3});
  shared.put(cumpi::strided_view(grid.data(), {3}, {2}), ring.right);
  shared.fence();
  shared.get(cumpi::strided_view(grid.data() + 1, {3}, {2}), ring.rank);
  CHECK(grid.download() == std::vector<int>{ring.rank, ring.left, 10, 10, 20, 20});
}

TEST_CASE("a signal follows the data put before it") {
  for (const memory_kind kind : window_kinds()) {
    window<int> shared(ring_of_ranks().world, 1, kind, 2);
    check_signalled_ring(shared);
  }
}

TEST_CASE("pointers and handles reach a peer's host memory directly") {
  const ring_of_ranks ring;
  window<int> shared(ring.world, 3, memory_kind::host);
  const cumpi::window_handle<int> handle = shared.handle();
  if (handle.reachable(ring.right)) {
    const int last = ring.rank + 2;
    shared.peer(ring.right)[0] = ring.rank;
    handle.store(ring.rank + 1, ring.right, 1);
    handle.put_signal(&last, 1, ring.right, 2, 1);
  }
  if (handle.reachable(ring.left)) {
    handle.wait(ring.left, 1);
    std::vector<int> arrived{handle.load(ring.rank, 0), 0, 0};
    handle.get(&arrived[1], 2, ring.rank, 1);
    CHECK(arrived == std::vector<int>{ring.left, ring.left + 1, ring.left + 2});
  }
}

TEST_CASE("a rank serves put and get while it is in another call") {
  const ring_of_ranks ring;
  window<int> shared(ring.world, 4);
  if (ring.rank == 0) {
    shared.put(7, ring.left, 3);
    CHECK(contents(shared, ring.left) == std::vector<int>{0, 0, 0, 7});
  }
  ring.world.barrier();
}

TEST_CASE("a window works over MPI where a rank cannot share memory") {
  const ring_of_ranks ring;
  const node_block node;
  for (const memory_kind kind : window_kinds()) {
    auto shared = [&] {
      // Signals alone must then be more than the limit allows, and MPI's own files less.
      const no_shared_memory refusal(ring.rank == node.first);
      return window<int>(ring.world, 500, kind, no_shared_memory::most_bytes / 8);
    }();
    for (int rank = 0; rank < ring.size; ++rank) CHECK(shared.reachable(rank) == (rank == ring.rank));
    check_put_and_get(shared, default_memory());
    check_signalled_ring(shared);
  }
}

TEST_CASE("a window can be empty, be moved, and gives its memory back") {
  const ring_of_ranks ring;
  const int before = shared_segments_mapped();
  {
    window<int> first(ring.world, 0);
    first.put(std::vector<int>(), ring.right);
    first.fence();
    first = window<int>(ring.world, 2);
    window<int> second = std::move(first);
    CHECK(second.size() == 2);
    CHECK(shared_segments_mapped() == before + 1);
    CHECK_THROWS_WITH(first.fence(), ContainsSubstring("moved"));  // NOLINT(bugprone-use-after-move)
  }
  CHECK(shared_segments_mapped() == before);
}

TEST_CASE("an exception leaves a window without waiting for the other ranks") {
  const ring_of_ranks ring;
  const auto fail_in_turn = [&] {
    window<int> shared(ring.world, 1);
    int token = 0;
    if (ring.rank > 0) ring.world.recv(token, ring.left, 0);
    throw std::runtime_error("unwinding");
  };
  CHECK_THROWS_WITH(fail_in_turn(), "unwinding");
  if (ring.right > 0) ring.world.send(1, ring.right, 0);
}

TEST_CASE("a window may outlive MPI") {
  const ring_of_ranks ring;
  static window<int> lasting(ring.world, 1);
  lasting.put(ring.rank, ring.right);
  lasting.fence();
  CHECK(contents(lasting, ring.rank) == std::vector<int>{ring.left});
}

TEST_CASE("bad arguments to a window are refused by name") {
  const ring_of_ranks ring;
  CHECK_THROWS_WITH(window<int>(ring.world, -1), ContainsSubstring("count is negative"));
  CHECK_THROWS_WITH(window<int>(ring.world, 1LL << 60), ContainsSubstring("do not fit in any memory"));
  CHECK_THROWS_WITH(window<int>(ring.world, 1, memory_kind::managed), ContainsSubstring("managed"));
  CHECK_THROWS_WITH(window<int>(ring.world, 1, memory_kind::host, 0), ContainsSubstring("signal_slots is 0"));
  if (ring.size > 1) CHECK_THROWS_WITH(window<int>(ring.world, ring.rank), ContainsSubstring("count differs"));

  window<int> shared(ring.world, 4);
  std::vector<int> three(3);
  CHECK_THROWS_WITH(shared.put(three, ring.right, 2), ContainsSubstring("3 elements from offset 2"));
  CHECK_THROWS_WITH(shared.get(three, ring.right, -1), ContainsSubstring("offset -1"));
  CHECK_THROWS_WITH(shared.put(three, ring.size), ContainsSubstring("rank is"));
  CHECK_THROWS_WITH(shared.peer(-1), ContainsSubstring("rank is -1"));
  CHECK_THROWS_WITH(shared.signal(ring.right, 1, 1), ContainsSubstring("slot is 1"));
  CHECK_THROWS_WITH(shared.wait(ring.size, 1), ContainsSubstring("source is"));
}
