// An NCCL communicator, and the ranks and GPUs that it joins.
#pragma once

#include <vector>

#include "../platform/nccl.hpp"
#include "gpu.hpp"
#include "usage.hpp"

namespace cumpi::detail {

struct team;

/// The answer to "can this route serve?", which may need a round of set-up first.
enum class availability : std::uint8_t { pending, yes, no };

/// Work that the ordering protocol places on an NCCL communicator.
struct launchable {
  /// Runs on the launcher thread, so it must not call MPI.
  virtual void enqueue(stream_handle stream) = 0;
  /// Called from a poll, once the data has moved.
  virtual void completed() = 0;

  team* carrier = nullptr;

 protected:
  ~launchable() = default;
};

enum class team_purpose : std::uint8_t { pair, collectives, streams };

/// A member's share of its team's id. Shares are summed, so that ranks can agree on the id in a reduction.
inline std::uint64_t team_share(int position, int world_rank, std::uint64_t gpu_id) {
  return mix(mix(gpu_id, static_cast<std::uint64_t>(position)), static_cast<std::uint64_t>(world_rank));
}

/// As a launchable it is its own creation.
struct team final : launchable {
  explicit team(std::uint64_t name) : id(name) { carrier = this; }

  [[nodiscard]] int position_of(int world_rank) const {
    for (std::size_t at = 0; at < members.size(); ++at) {
      if (members[at] == world_rank) return static_cast<int>(at);
    }
    return -1;
  }

  CUMPI_COLD void enqueue(stream_handle) override {
    try {
      nccl = nccl_create(unique_id, position, static_cast<int>(members.size()));
    } catch (const error& failure) {
      if (log_routes) say("%s", failure.what());
    }
  }

  void completed() override {}

  const std::uint64_t id;
  availability state = availability::pending;
  nccl_handle nccl = nullptr;
  int device = -1;
  gpu* own_gpu = nullptr;
  team_purpose purpose = team_purpose::pair;
  std::vector<int> members;  ///< World ranks in NCCL's order. Empty while only other ranks have asked for the team.
  int position = -1;
  int leader = -1;
  nccl_id unique_id{};
  double decided_at = 0;
  bool abandoned = false;  ///< A thread that is stuck in its creation still uses it.

  // Kept by the leader.
  std::vector<std::uint64_t> joined_gpus;
  bool all_willing = true;
  bool announced = false;
  std::uint64_t epoch = 0;
  std::size_t reports = 0;
};

}  // namespace cumpi::detail
