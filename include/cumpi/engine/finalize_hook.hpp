// Clean-up for the parts of cuMPI that make MPI or CUDA objects on demand.
#pragma once

#include "../platform/mpi.hpp"

namespace cumpi::detail {

/// Runs at the start of MPI_Finalize, newest first, and so before the engine stops.
CUMPI_COLD inline void at_finalize(void (*action)()) {
  const auto run = [](MPI_Comm, int, void* stored, void*) {
    reinterpret_cast<void (*)()>(stored)();
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  check_mpi(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr), "MPI_Comm_create_keyval");
  check_mpi(PMPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(action)), "MPI_Comm_set_attr");
  PMPI_Comm_free_keyval(&key);
}

}  // namespace cumpi::detail
