// Plain MPI and CUDA: a kernel's first launch falls between Irecv and Isend, and nothing synchronises before the send.
#include <mpi.h>

#include "gpu_ints.h"

__global__ void fill(int* values, int value) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < INTS) values[index] = value;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  use_gpu_of(rank);
  const int left = (rank + size - 1) % size;
  int* out = make_ints(rank);
  int* in = make_ints(-1);
  for (int step = 0; step < 3; ++step) {
    MPI_Request requests[2];
    MPI_Irecv(in, INTS, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[0]);
    // Step 0 sets the route up, so that the first launch meets a transfer that could already be waiting on the GPU.
    if (step > 0) fill<<<(INTS + 255) / 256, 256>>>(out, rank + 100 * step);
    MPI_Isend(out, INTS, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT(all_are(in, left + 100 * step));
  }
  EXPECT(cudaGetLastError() == cudaSuccess);
  free_ints(out);
  free_ints(in);
  MPI_Finalize();
}
