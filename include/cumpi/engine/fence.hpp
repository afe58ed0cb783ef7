// Barriers that poll. They go ahead of MPI calls that block collectively and have no non-blocking form: inside one,
// this rank could not answer a peer that must finish a device transfer before it gets there too.
#pragma once

#include "progress.hpp"

namespace cumpi::detail {

CUMPI_OUTLINE inline void fence(call_site call, MPI_Comm comm) {
  if (!engine_runs() || comm == MPI_COMM_NULL) return;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(PMPI_Ibarrier(comm, &request), call.name);
  check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
}

/// For windows, files and Comm_create_group, which have a group but no communicator.
CUMPI_OUTLINE inline void fence_group(call_site call, MPI_Group group) {
  if (!engine_runs() || group == MPI_GROUP_NULL) return;
  int position = MPI_UNDEFINED;
  PMPI_Group_rank(group, &position);
  if (position == MPI_UNDEFINED) return;
  const std::vector<int> members = world_ranks_of(group);
  std::uint64_t hash = 0;
  for (const int member : members) {
    if (member == MPI_UNDEFINED) return;
    hash = mix(hash, static_cast<std::uint64_t>(member));
  }
  const int tag = first_fence_tag + static_cast<int>(hash % 32000);
  const std::size_t size = members.size();
  const auto own = static_cast<std::size_t>(position);
  for (std::size_t distance = 1; distance < size; distance *= 2) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm comm = engine().control.comm;
    check_mpi(PMPI_Irecv(nullptr, 0, MPI_BYTE, members[(own + size - distance) % size], tag, comm, &requests[0]),
              call.name);
    check_mpi(PMPI_Isend(nullptr, 0, MPI_BYTE, members[(own + distance) % size], tag, comm, &requests[1]), call.name);
    for (MPI_Request& request : requests) check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
  }
}

}  // namespace cumpi::detail
