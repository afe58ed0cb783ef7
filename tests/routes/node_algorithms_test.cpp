// Runs the node-local algorithms on threads. Built with ThreadSanitizer, it checks their memory ordering too.
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include <cumpi/routes/node_algorithms.hpp>

using cumpi::detail::every_rank;
using cumpi::detail::node_board;
using cumpi::detail::node_signature;

namespace {

struct yield_core {
  void operator()() const { std::this_thread::yield(); }
  static void disagree(node_signature /*own*/, int /*rank*/, node_signature /*theirs*/) { std::abort(); }
};
using algorithms = cumpi::detail::node_algorithms<yield_core>;
using word = std::uint64_t;
using words = std::vector<word>;

/// Neither commutative nor associative, so any other order than the ranks' gives another result.
word mix(word a, word b) { return a * 3 + b; }

void combine(std::byte* out, const std::byte* a, const std::byte* b, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes / sizeof(word); ++i) {
    reinterpret_cast<word*>(out)[i] = mix(reinterpret_cast<const word*>(a)[i], reinterpret_cast<const word*>(b)[i]);
  }
}

word input(int rank, int call, std::size_t i) {
  return (static_cast<word>(rank) + 1) * (i * 1000 + static_cast<word>(call));
}

words inputs(int rank, int call, std::size_t count) {
  words made(count);
  for (std::size_t i = 0; i < count; ++i) made[i] = input(rank, call, i);
  return made;
}

std::byte* bytes_of(words& data) { return reinterpret_cast<std::byte*>(data.data()); }

struct member {
  cumpi::detail::node_seat seat;
  int rank = seat.rank;
  int size = seat.size;
  algorithms group{seat, {}};

  bool bcast_is_right(int call, std::size_t count, int root) {
    words data = inputs(rank, call, count);
    group.bcast(count * sizeof(word), root, [&](std::byte* chunk, std::size_t at, std::size_t length) {
      if (rank == root) return seat.one_way_copy(chunk, bytes_of(data) + at, length);
      std::memcpy(bytes_of(data) + at, chunk, length);
    });
    return data == inputs(root, call, count);
  }

  bool reduction_is_right(int call, std::size_t count, int root, bool in_place) {
    words in = inputs(rank, call, count);
    words separate(count);
    words& out = in_place ? in : separate;
    words expected = out;
    group.reduce(bytes_of(in), bytes_of(out), count * sizeof(word), root, combine);
    for (std::size_t i = 0; i < count && (root == rank || root == every_rank); ++i) {
      expected[i] = input(0, call, i);
      for (int other = 1; other < size; ++other) expected[i] = mix(expected[i], input(other, call, i));
    }
    return out == expected;
  }

  /// `arrivals` is plain memory, ordered by nothing but the barriers.
  bool barrier_is_right(int call, std::vector<int>& arrivals) {
    arrivals[static_cast<std::size_t>(rank)] = call;
    group.barrier();
    const bool all_arrived = arrivals == std::vector<int>(arrivals.size(), call);
    group.barrier();
    return all_arrived;
  }

  /// The first call that went wrong, or 0. All ranks draw the same calls.
  int run(int calls, std::vector<int>& arrivals) {
    constexpr std::size_t chunk = node_board::chunk_bytes / sizeof(word);
    constexpr std::size_t counts[] = {1, 1, 2, 6, 44, 45, 128, 129, 1024, 1025, chunk, chunk + 1, 2 * chunk + 9};
    constexpr std::size_t more_than_a_lap = (node_board::chunk_count + 1) * chunk + 3;

    std::mt19937 random(static_cast<unsigned>(size));
    int first_wrong = 0;
    for (int call = 1; call <= calls; ++call) {
      const std::size_t count = call % 23 == 0 ? more_than_a_lap : counts[random() % std::size(counts)];
      const auto root = static_cast<int>(random() % static_cast<unsigned>(size));
      const bool in_place = (random() >> rank) % 2 == 0;
      const auto kind = random() % 7;
      bool right = false;
      if (kind == 0) {
        right = barrier_is_right(call, arrivals);
      } else if (kind <= 2) {
        right = bcast_is_right(call, count, root);
      } else {
        right = reduction_is_right(call, count, kind <= 4 ? root : every_rank, in_place);
      }
      // A root that need not wait must still not lap the others.
      for (std::size_t more = 0; call % 101 == 0 && more < 2 * node_board::slot_count; ++more) {
        right = bcast_is_right(call + static_cast<int>(more), 1, root) && right;
      }
      if (!right && first_wrong == 0) first_wrong = call;
    }
    return first_wrong;
  }
};

}  // namespace

TEST_CASE("any sequence of collectives is right and combines in rank order") {
  for (const int size : {2, 3, 4, 7, 16}) {
    const auto ranks = static_cast<std::size_t>(size);
    std::vector<node_board> boards(ranks);
    std::vector<int> arrivals(ranks);
    std::vector<int> first_wrong(ranks, -1);
    std::vector<std::thread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        member self{{reinterpret_cast<std::byte*>(boards.data()), sizeof(node_board), rank, size}};
        first_wrong[static_cast<std::size_t>(rank)] = self.run(1200 / size, arrivals);
      });
    }
    for (std::thread& thread : threads) thread.join();
    CAPTURE(size);
    CHECK(first_wrong == std::vector<int>(ranks, 0));
  }
}
