// Gives each rank a GPU.
#pragma once

#include "job.hpp"

namespace cumpi::detail {

/// The entry of CUMPI_DEVICES for this rank of the node; a short list repeats.
CUMPI_COLD inline int listed_device(const setting& list, int node_rank, int gpus) {
  std::vector<int> devices;
  for (const char* at = list.begin(); at < list.end();) {
    char* after = nullptr;
    const long device = std::strtol(at, &after, 10);
    if (after == at || device < 0) list.refuse("a list of device numbers, such as 0,2,1,3");
    devices.push_back(device < INT_MAX ? static_cast<int>(device) : INT_MAX);
    at = after + std::strspn(after, " \t");
    if (*at == ',') ++at;
  }
  const int device = devices[static_cast<std::size_t>(node_rank) % devices.size()];
  if (device >= gpus) fail(MPI_ERR_ARG, "CUMPI_DEVICES names device %d, but this rank sees %d GPUs", device, gpus);
  return device;
}

/// Leaves a program's own choice alone.
CUMPI_COLD inline void bind_to_gpu(const job& ranks) {
  const int gpus = visible_gpus();
  if (gpus == 0 || thread_has_context()) return;
  const setting list("CUMPI_DEVICES");
  set_device(list.is_set() ? listed_device(list, ranks.node_rank, gpus) : ranks.node_rank % gpus);
}

CUMPI_COLD inline void log_device(const job& ranks) {
  if (visible_gpus() == 0) return say("no GPU: host memory only");
  if (!thread_has_context()) return say("%d GPUs visible; the program chooses", visible_gpus());
  const int device = current_device();
  say("device %d of %d (bus %s), rank %d of %d on its node", device, visible_gpus(), bus_id_of(device).text,
      ranks.node_rank, ranks.node_size);
}

}  // namespace cumpi::detail
