// Including cuMPI must not start MPI.
#include <mpi.h>

int main() {
  int started = 0;
  MPI_Initialized(&started);
  return started;
}
