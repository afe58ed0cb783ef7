// A program that knows nothing of cuMPI. It runs renamed by s/MPI_/cuMPI_/g, and as it is under the preload library.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "gpu_ints.h"

#if MPI_VERSION < 3 || !defined(MPI_COMM_WORLD) || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 4)
#error "the preprocessor must see MPI's own values"
#endif

// Names that cuMPI must leave to the program.
#define MPI_CHECK(call) EXPECT((call) == MPI_SUCCESS)
int rank, size, comm, message, call, native;

static void add(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  for (int i = 0; i < *count; ++i) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
}

int main(int argc, char** argv) {
  MPI_CHECK(MPI_Init(&argc, &argv));
  MPI_CHECK(MPI_Comm_rank(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)), &rank));
  MPI_CHECK(PMPI_Comm_size(MPI_COMM_WORLD, &size));
  const double start = MPI_Wtime();
  const int periodic = 1;
  int left = 0;
  int right = 0;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_CHECK(MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring));
  MPI_CHECK(MPI_Cart_shift(ring, 0, 1, &left, &right));

  use_gpu_of(rank);
  int* out = make_ints(rank);
  int* in = make_ints(-1);
  const auto post = MPI_Isend;
  std::vector<MPI_Request> requests(2, MPI_REQUEST_NULL);
  MPI_Status statuses[2];
  MPI_CHECK(MPI_Irecv(in, INTS, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, ring, requests.data()));
  MPI_CHECK(post(out, INTS, MPI_INT, right, 7, ring, &requests[1]));
  MPI_CHECK(MPI_Waitall(2, requests.data(), statuses));
  EXPECT(statuses[0].MPI_SOURCE == left && statuses[0].MPI_TAG == 7 && all_are(in, left));

  MPI_User_function* function = add;
  MPI_Op op = MPI_OP_NULL;
  MPI_CHECK(MPI_Op_create(function, 1, &op));
  MPI_CHECK(MPI_Allreduce(MPI_IN_PLACE, out, INTS, MPI_INT, op, ring));
  EXPECT(all_are(out, size * (size - 1) / 2));
  MPI_CHECK(MPI_Op_free(&op));

  EXPECT(MPI_Aint_add(MPI_Aint{8}, 8) == 16 && MPI_T_BIND_MPI_COMM != MPI_T_BIND_NO_OBJECT && MPI_Wtime() >= start);
  free_ints(out);
  free_ints(in);
  MPI_CHECK(MPI_Comm_free(&ring));
  MPI_CHECK(MPI_Finalize());
}
