// The one place where a blocking collective runs on host memory.
#pragma once

#include "collective.hpp"
#include "node_collective.hpp"
#include "progress.hpp"

namespace cumpi::detail {

/// MPICH before 4.2 crashes in a blocking reduce in place at a root that does not lead its node, so that gets a copy.
inline int run_blocking_in_mpi(const collective& c) {
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40200000
  if (c.kind == pattern::reduce && c.send.data == MPI_IN_PLACE && c.root != 0 && c.recv.count > 0) {
    const region data = describe(c.recv.data, c.recv.count, c.recv.type);
    if (job_has_gpus() && locate(data.first).on_device()) return c.native(c, nullptr);
    const heap_array<std::byte> copy(data.span + (data.dense() ? 0 : data.bytes));
    const region packed = dense_region(copy.end() - data.bytes, data.bytes, {});
    pack(data, 0, packed, nullptr);
    region twin = data;
    twin.first = copy.data();
    if (!data.dense()) unpack(packed, twin, 0, nullptr);
    collective apart = c;
    apart.send.data = displaced(c.recv.data, static_cast<std::ptrdiff_t>(bits_of(copy.data()) - bits_of(data.first)));
    return c.native(apart, nullptr);
  }
#endif
  return c.native(c, nullptr);
}

/// `may_block`: no rank of the communicator can still need this one's polling to get here. The same on all of them,
/// since MPI's blocking and non-blocking collectives do not match each other.
CUMPI_OUTLINE inline int run_in_mpi(const collective& c, bool may_block) {
  const typed_errors_returned scope(c.call, c.comm);
  if (may_block) return run_blocking_in_mpi(c);
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = c.native(c, &request);
  return code != MPI_SUCCESS ? code : wait_native(c.call, &request, MPI_STATUS_IGNORE);
}

inline int run_on_host(const collective& c, std::size_t bytes, bool may_block, bool staged) {
  if (started() && entry.run_on_node(c)) return MPI_SUCCESS;
  if (engine_runs() && !staged) count_collective(route::mpi, bytes, "memory that MPI takes");
  return run_in_mpi(c, may_block);
}

}  // namespace cumpi::detail
