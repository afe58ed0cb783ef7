// Waiting for another rank's write to shared memory. No MPI call is involved, so progress has to be made on purpose.
#pragma once

#include "progress.hpp"

namespace cumpi::detail {

/// A probe that finds nothing makes MPI progress, where one that finds a message need not.
CUMPI_OUTLINE inline void nudge_mpi() {
  int found = 1;
  for (int tag = process.ranks->largest_tag; found != 0 && tag >= 0; --tag) {
    PMPI_Iprobe(process.ranks->rank, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
}

/// What such a wait does between its looks.
class memory_pause {
 public:
  explicit memory_pause(call_site call) : waiting_(call), spins_left_(process.ranks->crowded ? 0 : undisturbed_spins) {}

  void operator()() {
    if (spins_left_ > 0) {
      --spins_left_;
      return relax_core();
    }
    nudge_mpi();
    waiting_.pause();
  }

 private:
  /// A few microseconds: ranks that are in step answer well within it.
  static constexpr int undisturbed_spins = 128;

  static void relax_core() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

  waiter waiting_;
  int spins_left_;
};

/// For calls that may never wait for long. A program that loops over them still expects its messages to move.
inline void progress_now_and_then(call_site call, unsigned& calls) {
  if (++calls % 32 != 0) return;
  nudge_mpi();
  poll(call);
}

/// A `request_waiter`.
CUMPI_COLD inline void wait_in_set_up(MPI_Request& request) {
  constexpr const char* name = "the set-up of shared memory";
  check_mpi(wait_native({name}, &request, MPI_STATUS_IGNORE), name);
}

}  // namespace cumpi::detail
