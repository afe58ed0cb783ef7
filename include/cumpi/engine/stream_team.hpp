// The NCCL communicator behind on(stream). It is apart from the engine's, whose launches follow another order.
#pragma once

#include "progress.hpp"

namespace cumpi::detail {

/// Collective on first use for each communicator, which ties it to the current device. Null, on all ranks alike, where
/// NCCL cannot serve.
CUMPI_OUTLINE inline team* stream_team(call_site call, MPI_Comm comm) {
  check_comm(call, comm);
  if (!job_has_gpus() || !process.ranks->options.allows_nccl()) return nullptr;
  runtime& all = engine();
  comm_state* state = nullptr;
  gpu* own_gpu = nullptr;
  {
    const held lock(all.mutex);
    state = &state_of(comm);
    state->survey(all.ranks);
    if (state->inter || !state->within_job) return nullptr;
    if (state->stream_team == nullptr && visible_gpus() > 0) own_gpu = &all.staging.gpu_at(current_device());
  }
  if (state->stream_team == nullptr) {
    std::uint64_t id = team_share(state->rank, all.ranks.rank, own_gpu != nullptr ? own_gpu->identity : 0);
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(PMPI_Iallreduce(MPI_IN_PLACE, &id, 1, MPI_UINT64_T, MPI_SUM, comm, &request), call.name);
    check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
    wait_until(call, [&] {
      const held lock(all.mutex);
      state->stream_team =
          &all.nccl.communicators.require(mix(id, 1), team_purpose::streams, state->world_ranks, own_gpu);
      poll_locked(call);
      return state->stream_team->state != availability::pending;
    });
  }
  return state->stream_team->state == availability::yes ? state->stream_team : nullptr;
}

}  // namespace cumpi::detail
