// Barriers that poll. They go ahead of MPI calls that block collectively and have no non-blocking form: inside one,
// this rank could not answer a peer that must finish a device transfer before it gets there too.
#pragma once

#include "progress.hpp"

namespace cumpi::detail {

/// Returns once no NCCL launch of this rank is open, and keeps it that way for a scope.
class launches_paused {
 public:
  CUMPI_OUTLINE explicit launches_paused(call_site call) {
    runtime& all = engine();
    {
      const held lock(all.mutex);
      all.nccl.order.pause();
    }
    wait_until(call, [&] {
      const held lock(all.mutex);
      if (!all.nccl.order.uncommitted()) poll_locked(call);
      return all.nccl.order.uncommitted();
    });
  }
  launches_paused(const launches_paused&) = delete;
  launches_paused& operator=(const launches_paused&) = delete;

  ~launches_paused() {
    const held lock(engine().mutex);
    engine().nccl.order.resume();
  }
};

/// `meet` polls until all ranks have called it. They meet twice, because a rank that left with a promise open could
/// strand a peer that has launched: allocating or freeing device memory may wait for NCCL's kernel.
template <class Meeting>
void fence_by(call_site call, Meeting meet) {
  if (!engine_runs()) return;
  meet();
  const launches_paused paused(call);
  meet();
}

CUMPI_OUTLINE inline void meet_on(call_site call, MPI_Comm comm) {
  const noted_wait note(call, comm, "waiting for the other ranks");
  int inter = 0;
  PMPI_Comm_test_inter(comm, &inter);
  // One barrier on an intercommunicator need only wait for the other group.
  for (int barriers = inter != 0 ? 2 : 1; barriers > 0; --barriers) {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(PMPI_Ibarrier(comm, &request), call.name);
    check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
  }
}

CUMPI_OUTLINE inline void meet_in(call_site call, MPI_Group group) {
  if (group == MPI_GROUP_NULL) return;
  int position = MPI_UNDEFINED;
  PMPI_Group_rank(group, &position);
  if (position == MPI_UNDEFINED) return;
  const std::vector<int> members = world_ranks_of(group);
  std::uint64_t hash = 0;
  for (const int member : members) {
    if (member == MPI_UNDEFINED) return;
    hash = mix(hash, static_cast<std::uint64_t>(member));
  }
  const int tag = first_fence_tag + static_cast<int>(hash % (first_post_tag - first_fence_tag));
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

CUMPI_OUTLINE inline void fence(call_site call, MPI_Comm comm) {
  if (comm != MPI_COMM_NULL) fence_by(call, [&] { meet_on(call, comm); });
}

/// For windows, files and Comm_create_group, which have a group but no communicator.
CUMPI_OUTLINE inline void fence_group(call_site call, MPI_Group group) {
  fence_by(call, [&] { meet_in(call, group); });
}

}  // namespace cumpi::detail
