#include "support/array.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cstdint>

namespace test = cumpi::test;

TEST_CASE("a test array holds its values in every kind of memory") {
  for (const test::memory kind : test::memory_kinds()) {
    CAPTURE(kind);
    const std::vector<short> values = test::pattern<short>(1000, 3);
    const test::array<short> data(kind, values, 1);
    CHECK(reinterpret_cast<std::uintptr_t>(data.data()) % 4 == 2);
    CHECK(data.download() == values);
    CHECK(test::first_difference(data.download(), test::pattern<short>(1000, 4)) == 0);
  }
}

TEST_CASE("a test array notices a write past either end") {
  test::array<unsigned char> data(test::memory::pageable, 5, 3);
  for (const int index : {-1, 5}) {
    data.data()[index] = 0;
    CHECK_FALSE(data.guards_intact());
    data.data()[index] = test::guarded_bytes::fill;
    CHECK(data.guards_intact());
  }
}
