// The simulated machine, as the environment describes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cumpi_sim {

inline constexpr int max_gpus = 64;

struct settings {
  settings();

  int node = 0;
  /// The GPU of this node behind each device ordinal.
  std::vector<int> visible_gpus;
  std::uint64_t seed = 0;
  std::uint64_t delay_microseconds = 0;
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;
  /// Zero picks a limit to suit the machine's load.
  std::uint64_t deadlock_seconds = 0;
  bool eager_sends = false;
  bool lazy_loading = true;
};

/// Read at the first CUDA or NCCL call, so a program may set the environment before it.
const settings& config();

int launcher_rank();

/// A variable's value without spaces; empty if unset.
std::string environment(const char* name);
std::vector<std::string> split_at_commas(const std::string& text);

/// A whole number with an optional K, M or G. Anything else is refused, naming the setting.
std::uint64_t parse_number(const char* setting, const std::string& text);

}  // namespace cumpi_sim
