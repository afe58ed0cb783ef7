// A rank's neighbours in a communicator's topology, in the order of the neighbourhood collectives' blocks.
#pragma once

#include <vector>

#include "call_site.hpp"

namespace cumpi::detail {

struct neighborhood {
  CUMPI_COLD neighborhood(call_site call, MPI_Comm comm) {
    int topology = MPI_UNDEFINED;
    int in = 0;
    int out = 0;
    PMPI_Topo_test(comm, &topology);
    cartesian = topology == MPI_CART;
    if (cartesian) {
      PMPI_Cartdim_get(comm, &in);
      sources.resize(2 * static_cast<std::size_t>(in));
      for (std::size_t at = 0; at < sources.size(); at += 2) {
        PMPI_Cart_shift(comm, static_cast<int>(at / 2), 1, &sources[at], &sources[at + 1]);
      }
      destinations = sources;
    } else if (topology == MPI_GRAPH) {
      int rank = 0;
      PMPI_Comm_rank(comm, &rank);
      PMPI_Graph_neighbors_count(comm, rank, &in);
      sources.resize(static_cast<std::size_t>(in));
      if (in > 0) PMPI_Graph_neighbors(comm, rank, in, sources.data());
      destinations = sources;
    } else if (topology == MPI_DIST_GRAPH) {
      int weighted = 0;
      PMPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
      // One more than needed, since some MPIs refuse null arrays even for no neighbours.
      sources.resize(static_cast<std::size_t>(in) + 1);
      destinations.resize(static_cast<std::size_t>(out) + 1);
      std::vector<int> weights(sources.size() + destinations.size());
      PMPI_Dist_graph_neighbors(comm, in, sources.data(), weights.data(), out, destinations.data(),
                                &weights[sources.size()]);
      sources.pop_back();
      destinations.pop_back();
    } else {
      fail_in(call.name, MPI_ERR_TOPOLOGY, "comm has no topology");
    }
  }

  std::vector<int> sources;
  std::vector<int> destinations;
  bool cartesian = false;
};

}  // namespace cumpi::detail
