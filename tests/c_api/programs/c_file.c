/* A C file of the executable, which waits through a function pointer. */
#include <mpi.h>

int (*volatile c_file_wait)(MPI_Request*, MPI_Status*) = MPI_Wait;

int c_file_finish(MPI_Request* request, MPI_Status* status) { return c_file_wait(request, status); }
