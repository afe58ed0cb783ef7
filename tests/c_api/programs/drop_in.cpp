// One request passes through a shared library, this file and a C file. A second library has a drop-in of its own.
#include <cumpi/drop_in.hpp>

#include <thread>

#include "gpu_ints.h"

extern "C" int library_post_receive(int* values, MPI_Request* request);
extern "C" int c_file_finish(MPI_Request* request, MPI_Status* status);

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  EXPECT(provided == MPI_THREAD_MULTIPLE);
#ifndef CUMPI_HOST_ONLY
  static_assert(MPIX_CUDA_AWARE_SUPPORT == 1);
  EXPECT(MPIX_Query_cuda_support() == 1);
  for (int device = 0; device < count_gpus(); ++device) EXPECT(!cumpi::detail::device_has_context(device));
#endif
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  use_gpu_of(rank);

  int* out = make_ints(rank);
  int* in = make_ints(-1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  library_post_receive(in, &request);
  std::thread sender([&] { MPI_Send(out, INTS, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD); });
  c_file_finish(&request, &status);
  sender.join();
  EXPECT(status.MPI_SOURCE == (rank + size - 1) % size && all_are(in, status.MPI_SOURCE));
#if MPI_VERSION >= 4
  MPI_Allreduce_c(out, in, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  EXPECT(all_are(in, size - 1));
#endif
  if (count_gpus() >= size && size > 1) EXPECT(cumpi::statistics()[cumpi::route::nccl].sends == 1);
  free_ints(out);
  free_ints(in);
  MPI_Finalize();
}
