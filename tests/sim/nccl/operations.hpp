// What NCCL's kernels do, and the first contacts that block the host before they are launched.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "communicator.hpp"

namespace cumpi_sim {

enum class collective_kind { broadcast, reduce, all_reduce, all_gather, reduce_scatter };

struct reduction {
  ncclDataType_t type = ncclChar;
  ncclRedOp_t op = ncclSum;
  std::optional<scale_factor> scale{};
};

struct collective {
  const char* name = "";
  collective_kind kind = collective_kind::broadcast;
  const void* in = nullptr;
  void* out = nullptr;
  /// Of one rank's block.
  std::size_t bytes = 0;
  int root = 0;
  reduction how{};
};

struct transfer {
  bool sends = false;
  const void* buffer = nullptr;
  std::size_t bytes = 0;
  int peer = 0;
};

/// Fails for a type that does not exist.
std::size_t size_of(ncclDataType_t type);

/// Copies one rank's contribution, scaled if the operation says so.
void contribute(const reduction& how, std::byte* to, const std::byte* from, std::size_t bytes, int ranks);
void combine(const reduction& how, std::byte* result, const std::vector<const std::byte*>& inputs, std::size_t bytes);

void connect_collective(communicator& comm, const collective& operation);
void run_collective(communicator& comm, const collective& operation);

void check_transfers_to_self(const communicator& comm, const std::vector<transfer>& transfers);
void connect_transfers(communicator& comm, const std::vector<transfer>& transfers);
void run_transfers(communicator& comm, const std::vector<transfer>& transfers);

}  // namespace cumpi_sim
