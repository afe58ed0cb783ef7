// A Jacobi solver in plain MPI and CUDA. The first include is the only line that knows of cuMPI.
#include <cumpi/drop_in.hpp>

#include <cuda_runtime.h>
#include <mpi.h>

#include <cstdio>
#include <utility>
#include <vector>

constexpr int columns = 128;
constexpr int total_rows = 96;
constexpr int sweeps = 20;

void check(cudaError_t code) {
  if (code == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(code));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// One block for each row. Rows 0 and gridDim.x + 1 are ghosts.
__global__ void sweep(const double* u, double* next) {
  const unsigned at = (blockIdx.x + 1) * columns + threadIdx.x;
  if (threadIdx.x == 0 || threadIdx.x == columns - 1) return;
  next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - columns] + u[at + columns]);
}

// Splits the rows among the ranks of `comm`, and returns the whole grid.
std::vector<double> solve(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  std::vector<int> counts(size);
  std::vector<int> offsets(size);
  for (int r = 0; r < size; ++r) {
    offsets[r] = total_rows * r / size * columns;
    counts[r] = total_rows * (r + 1) / size * columns - offsets[r];
  }
  const int rows = counts[rank] / columns;
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;

  std::vector<double> start((rows + 2) * columns);
  for (int i = 0; i < counts[rank]; ++i) start[columns + i] = (offsets[rank] + i) % 17;
  double* u = nullptr;
  double* next = nullptr;
  for (double** grid : {&u, &next}) {
    check(cudaMalloc(grid, start.size() * sizeof(double)));
    check(cudaMemcpy(*grid, start.data(), start.size() * sizeof(double), cudaMemcpyHostToDevice));
  }

  for (int i = 0; i < sweeps; ++i) {
    MPI_Sendrecv(u + columns, columns, MPI_DOUBLE, above, 0, u + (rows + 1) * columns, columns, MPI_DOUBLE, below, 0,
                 comm, MPI_STATUS_IGNORE);
    MPI_Sendrecv(u + rows * columns, columns, MPI_DOUBLE, below, 1, u, columns, MPI_DOUBLE, above, 1, comm,
                 MPI_STATUS_IGNORE);
    sweep<<<rows, columns>>>(u, next);  // the next MPI call waits for the default stream by itself
    check(cudaGetLastError());
    std::swap(u, next);
  }

  std::vector<double> whole(total_rows * columns);
  MPI_Allgatherv(u + columns, counts[rank], MPI_DOUBLE, whole.data(), counts.data(), offsets.data(), MPI_DOUBLE, comm);
  check(cudaFree(u));
  check(cudaFree(next));
  return whole;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int gpus = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(rank % gpus));

  const std::vector<double> shared = solve(MPI_COMM_WORLD);
  const bool right = shared == solve(MPI_COMM_SELF) && shared[total_rows / 2 * columns + columns / 2] > 0;
  if (rank == 0 || !right) std::printf("Jacobi: %s\n", right ? "equal to one rank's result" : "WRONG");
  MPI_Finalize();
  return right ? 0 : 1;
}
