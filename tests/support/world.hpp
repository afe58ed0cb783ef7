// What a test may ask about the job it runs in.
#pragma once

#include <mpi.h>

#include <catch2/catch_get_random_seed.hpp>
#include <cstdlib>
#include <string_view>

namespace cumpi::test {

inline int world_rank() {
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int world_size() {
  int size = 0;
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

// The same on all ranks: 1, or what --rng-seed says.
inline unsigned seed() { return Catch::getSeed(); }

// The route that this run prefers: "auto", "nccl", "peer", "staged" or "mpi".
inline std::string_view preferred_route() {
  const char* route = std::getenv("CUMPI_ROUTE");
  return route != nullptr ? route : "auto";
}

}  // namespace cumpi::test
