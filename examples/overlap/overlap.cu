// Hides a halo exchange behind computation: update the inner rows while the ghost rows travel, then the outer two.
#include <cmath>
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <utility>
#include <vector>

constexpr int rows = 64;  // on each rank, with a ghost row above and below
constexpr int columns = 256;
constexpr int steps = 20;

/// Each cell becomes the mean of those above and below it.
__host__ __device__ void update(const double* now, double* next, int row, int column) {
  const int cell = row * columns + column;
  next[cell] = (now[cell - columns] + now[cell + columns]) / 2;
}

__global__ void update_kernel(const double* now, double* next, int first_row) {
  update(now, next, first_row + static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x));
}

void update_rows(const cumpi::buffer<double>& now, cumpi::buffer<double>& next, int first_row, int count) {
  if (now.kind() == cumpi::memory_kind::device) {
    update_kernel<<<count, columns>>>(now.data(), next.data(), first_row);
    return;
  }
  for (int cell = 0; cell < count * columns; ++cell) {
    update(now.data(), next.data(), first_row + cell / columns, cell % columns);
  }
}

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  const int ranks[2] = {world.size(), 1};
  const int periodic[2] = {1, 0};
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 2, ranks, periodic, 0, &ring);

  // One cosine wave around the ring of ranks. Each step damps it by a known factor.
  const double angle = 2 * M_PI / (rows * world.size());
  const auto wave = [&](int cell) {
    const int global_row = world.rank() * rows + cell / columns - 1;
    return std::cos(angle * global_row);
  };
  std::vector<double> values(std::size_t{rows + 2} * columns);
  for (int cell = columns; cell < (rows + 1) * columns; ++cell) values[cell] = wave(cell);
  cumpi::buffer<double> now(values);
  cumpi::buffer<double> next(values.size());

  cumpi::halo_plan<double> halo(ring, {rows, columns}, {1, 0}, now);
  for (int step = 0; step < steps; ++step) {
    halo.start(now);
    update_rows(now, next, 2, rows - 2);  // needs no ghost row
    halo.wait();
    update_rows(now, next, 1, 1);
    update_rows(now, next, rows, 1);
    std::swap(now, next);
  }

  values = now.to_vector();
  double error = 0;
  for (int cell = columns; cell < (rows + 1) * columns; ++cell) {
    error += std::abs(values[cell] - wave(cell) * std::pow(std::cos(angle), steps));
  }
  error = world.allreduce(error, cumpi::sum);
  if (world.rank() == 0) std::printf("%d overlapped steps on %d ranks: total error %.1e\n", steps, world.size(), error);
  MPI_Comm_free(&ring);
  return error < 1e-8 ? 0 : 1;
}
