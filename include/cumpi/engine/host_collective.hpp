// The one place where a blocking collective runs on host memory.
#pragma once

#include "collective.hpp"
#include "node_collective.hpp"
#include "progress.hpp"

namespace cumpi::detail {

/// `may_block`: no rank of the communicator can still need this one's polling to get here. The same on all of them,
/// since MPI's blocking and non-blocking collectives do not match each other.
inline int run_on_host(const collective& c, std::size_t bytes, bool may_block, bool staged) {
  if (started() && entry.run_on_node(c)) return MPI_SUCCESS;
  if (engine_runs() && !staged) count_collective(route::mpi, bytes, "memory that MPI takes");
  if (may_block) return c.native(c, nullptr);
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = c.native(c, &request);
  return code != MPI_SUCCESS ? code : wait_native(c.call, &request, MPI_STATUS_IGNORE);
}

}  // namespace cumpi::detail
