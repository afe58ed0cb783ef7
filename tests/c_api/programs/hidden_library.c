/* A prebuilt C library with hidden visibility, which calls the plain MPI_* names. */
#include <mpi.h>

#include "gpu_ints.h"

__attribute__((visibility("default"))) int library_post_receive(int* values, MPI_Request* request) {
  return MPI_Irecv(values, INTS, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, request);
}
