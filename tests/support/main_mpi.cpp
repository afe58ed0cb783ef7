// The main of tests that need MPI but not cuMPI's engine.
#include <mpi.h>

#include "support/run_tests.hpp"

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, cumpi::test::wanted_thread_level(argc, argv), &provided);
  const int status = cumpi::test::run_tests(argc, argv);
  MPI_Finalize();
  return status;
}
