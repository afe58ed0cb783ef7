// The arguments of a window, checked across its ranks.
#pragma once

#include <optional>

#include "progress.hpp"

namespace cumpi::detail {

struct window_shape {
  std::size_t count;
  std::size_t element_bytes;
  std::size_t slots;
  memory_kind kind;

  [[nodiscard]] std::size_t bytes() const { return count * element_bytes; }
};

/// Collective: settles the memory kind, and refuses bad or differing arguments on all ranks together.
CUMPI_COLD inline window_shape agree_on_window(call_site call, MPI_Comm comm, std::ptrdiff_t count,
                                               std::size_t element_bytes, std::optional<memory_kind> kind,
                                               std::ptrdiff_t slots) {
  check_comm(call, comm);
  if (!started()) fail_in(call.name, MPI_ERR_OTHER, "cuMPI is not running; make a cumpi::environment first");
  int inter = 0;
  PMPI_Comm_test_inter(comm, &inter);
  if (inter != 0) fail_in(call.name, MPI_ERR_COMM, "a window cannot span an intercommunicator");

  constexpr std::size_t compared = 4;
  static constexpr const char* names[compared] = {"count", "element size", "memory kind", "number of signal slots"};
  const long long mine[compared] = {count, static_cast<long long>(element_bytes), kind ? static_cast<int>(*kind) : -1,
                                    slots};
  long long least[2 * compared + 1];
  for (std::size_t i = 0; i < compared; ++i) least[compared + i] = ~(least[i] = mine[i]);
  least[2 * compared] = visible_gpus();
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(PMPI_Iallreduce(MPI_IN_PLACE, least, 2 * compared + 1, MPI_LONG_LONG, MPI_MIN, comm, &request), call.name);
  check_mpi(wait_native(call, &request, MPI_STATUS_IGNORE), call.name);
  for (std::size_t i = 0; i < compared; ++i) {
    if (least[i] != ~least[compared + i]) fail_in(call.name, MPI_ERR_ARG, "the %s differs between ranks", names[i]);
  }

  constexpr std::ptrdiff_t most_bytes = std::ptrdiff_t{1} << 46U;
  constexpr std::ptrdiff_t most_slots = std::ptrdiff_t{1} << 24U;
  check_count(call, "count", count);
  if (count > most_bytes / static_cast<std::ptrdiff_t>(element_bytes)) {
    fail_in(call.name, MPI_ERR_NO_MEM, "%td elements of %zu bytes do not fit in any memory", count, element_bytes);
  }
  if (slots < 1 || slots > most_slots)
    fail_in(call.name, MPI_ERR_ARG, "signal_slots is %td, but must be 1 to %td", slots, most_slots);
  if (kind == memory_kind::managed) {
    fail_in(call.name, MPI_ERR_ARG, "processes cannot share managed memory; ask for device, pinned or host memory");
  }
  const bool gpus_everywhere = least[2 * compared] > 0;
  if (!gpus_everywhere && kind == memory_kind::device) {
    fail_in(call.name, MPI_ERR_ARG,
            "device memory needs a GPU on every rank; leave the memory kind out to use the host where there is none");
  }
  return {static_cast<std::size_t>(count), element_bytes, static_cast<std::size_t>(slots),
          gpus_everywhere ? kind.value_or(memory_kind::device) : memory_kind::host};
}

}  // namespace cumpi::detail
