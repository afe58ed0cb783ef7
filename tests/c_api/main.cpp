// CUMPI_TEST_DEVICES says how the program comes by its GPU. When it is set, cuMPI also adopts a running MPI.
#include <cstdlib>
#include <string>

#include "cases.hpp"
#include "support/run_tests.hpp"

namespace {

void choose_device([[maybe_unused]] std::string_view how, [[maybe_unused]] bool before_init) {
#ifndef CUMPI_HOST_ONLY
  const int rank = cumpi::test::world_rank();
  int gpus = 0;
  if (before_init && how == "one-visible" && std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) {
    setenv("CUDA_VISIBLE_DEVICES", std::to_string(rank).c_str(), 1);
  }
  if (before_init && how == "some-none" && rank % 2 == 1) setenv("CUDA_VISIBLE_DEVICES", "", 1);
  if (how == (before_init ? "before" : "after") && cudaGetDeviceCount(&gpus) == cudaSuccess) {
    cudaSetDevice(gpus - 1 - rank % gpus);
  }
#endif
}

}  // namespace

int main(int argc, char** argv) {
  const char* how = std::getenv("CUMPI_TEST_DEVICES");
  const int level = cumpi::test::wanted_thread_level(argc, argv);
  int provided = 0;
  if (how != nullptr) {
    MPI_Init_thread(&argc, &argv, level, &provided);
    choose_device(how, true);
  }
  cuMPI_Init_thread(&argc, &argv, level, &provided);
  if (how != nullptr) choose_device(how, false);
  const int status = cumpi::test::run_tests(argc, argv);
  cuMPI_Finalize();

  int finalized = 0;
  cuMPI_Finalized(&finalized);
  if (finalized == 0) MPI_Finalize();
  return (finalized != 0) == (how == nullptr) ? status : EXIT_FAILURE;
}
