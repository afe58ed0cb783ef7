// These tests fail on purpose, on one rank. Their registrations check that the job ends and names that rank.
#include <catch2/catch_test_macros.hpp>

#include "support/world.hpp"

TEST_CASE("one rank leaves before a barrier", "[fatal]") {
  REQUIRE(cumpi::test::world_rank() != 1);
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE("the last rank alone sees a wrong value", "[plain]") {
  CHECK(cumpi::test::world_rank() != cumpi::test::world_size() - 1);
}
