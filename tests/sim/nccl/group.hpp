// Groups. Every call belongs to one, if only its own, and nothing happens before the outermost group ends.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <functional>
#include <vector>

#include "operations.hpp"

namespace cumpi_sim {

/// One communicator's share of a group.
struct group_part {
  communicator_ptr comm;
  /// Set if the group creates the communicator.
  std::function<void()> create{};
  std::vector<collective> collectives{};
  std::vector<transfer> transfers{};
  std::vector<cudaStream_t> streams{};
};

group_part& part_for(const communicator_ptr& comm);
/// Fails unless the communicator can take work.
group_part& part_for(const communicator_ptr& comm, cudaStream_t handle);

/// Counts the call, fails it if it must, and returns what `body` throws.
ncclResult_t nccl_call(const char* name, const std::function<void()>& body);

/// The same inside a group, which a failure discards.
ncclResult_t grouped_call(const char* name, const std::function<void()>& body);

}  // namespace cumpi_sim
