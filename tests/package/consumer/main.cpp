// Uses two of the front ends in one program, and fails unless both give the right sum.
#include <cuMPI_runtime.h>

#include <cumpi/cumpi.hpp>

int main(int argc, char** argv) {
  cumpi::environment env(argc, argv);
  cumpi::communicator world = env.world();
  const int one = 1;
  int ranks = 0;
  cuMPI_Allreduce(&one, &ranks, 1, cuMPI_INT, cuMPI_SUM, cuMPI_COMM_WORLD);
  return ranks == 2 && world.allreduce(ranks, cumpi::sum) == 4 ? 0 : 1;
}
