// A rank that exits without MPI_Finalize fails the job. MPICH's launcher would end the other ranks in silence, and
// report success.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "runtime.hpp"

namespace cumpi::detail {

CUMPI_COLD inline void fail_if_not_finalized(int status, void*) {
  if (status != EXIT_SUCCESS || !started() || process.ranks->size == 1 || process.id != getpid()) return;
  say("exits without MPI_Finalize");
  let_output_through();
  std::_Exit(EXIT_FAILURE);
}

/// A handler that is registered this late runs last, after any exit handler or library that still finalises MPI.
[[gnu::destructor]] CUMPI_COLD inline void check_at_exit() {
  if (started()) on_exit(&fail_if_not_finalized, nullptr);
}

}  // namespace cumpi::detail
