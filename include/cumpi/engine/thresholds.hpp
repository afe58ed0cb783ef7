// The sizes at which routes change. Every rank holds the same values.
#pragma once

#include "../routes/gpu.hpp"
#include "settings.hpp"

namespace cumpi::detail {

struct thresholds {
  /// Device messages up to this size are staged and sent at once, without waiting for their receive.
  std::size_t eager_bytes = 8 * kibibyte;
  /// From these sizes on, device data between distinct GPUs takes NCCL.
  std::size_t nccl_bytes_within_node = 256 * kibibyte;
  std::size_t nccl_bytes_across_nodes = 64 * kibibyte;
  /// Collectives up to this size stage through the host, with no round to agree on a route.
  std::size_t small_collective_bytes = 32 * kibibyte;
  /// The largest chunk of the staged route.
  std::size_t staged_chunk_bytes = mebibyte;
  /// Device memory for all of a rank's mailboxes, shared out among the ranks of its node.
  std::size_t mailbox_budget_bytes = 64 * mebibyte;
  /// Host reductions and broadcasts within a node go through shared memory up to these sizes.
  std::size_t shared_reduction_bytes = SIZE_MAX;
#ifdef MPICH
  std::size_t shared_bcast_bytes = 128 * kibibyte;  // above it, MPICH's single copy wins between distant cores
#else
  std::size_t shared_bcast_bytes = SIZE_MAX;
#endif

  /// A preferred route serves down to the smallest size that it can.
  CUMPI_COLD void follow(const settings& chosen) {
    if (chosen.prefers(route::peer)) shared_reduction_bytes = shared_bcast_bytes = SIZE_MAX;
    if (!chosen.prefers(route::nccl) && !chosen.prefers(route::peer)) return;
    eager_bytes = nccl_bytes_within_node = nccl_bytes_across_nodes = small_collective_bytes = 0;
  }

  [[nodiscard]] std::size_t nccl_bytes(bool within_node) const {
    return within_node ? nccl_bytes_within_node : nccl_bytes_across_nodes;
  }
};

}  // namespace cumpi::detail
