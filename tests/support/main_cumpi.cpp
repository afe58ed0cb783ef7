// The main of tests that run with cuMPI started.
#include <cuMPI_runtime.h>

#include "support/run_tests.hpp"

int main(int argc, char** argv) {
  int provided = 0;
  cuMPI_Init_thread(&argc, &argv, cumpi::test::wanted_thread_level(argc, argv), &provided);
  const int status = cumpi::test::run_tests(argc, argv);
  cuMPI_Finalize();
  return status;
}
