// Prints what `./dev sim` gave it, and exits with the status named by its first argument.
#include <cuda_runtime_api.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <string>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  int neighbours = 0;
  int gpus = 0;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);
  cudaGetDeviceCount(&gpus);
  if (rank == 0) {
    std::printf("%d ranks, %d on this node, %d GPUs, %s", ranks, neighbours, gpus, std::getenv("GREETING"));
    for (int i = 2; i < argc; ++i) std::printf(" [%s]", argv[i]);
    std::printf("\n");
    std::fflush(stdout);
  }
  MPI_Finalize();
  return std::stoi(argv[1]);
}
