// Particles drift round a ring of slabs, one slab for each rank. How many cross a border changes at every step.
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <utility>
#include <vector>

struct particle {
  int id;
  int cell;
};

constexpr int cells_per_rank = 100;
constexpr int particles_per_rank = 5000;
constexpr int steps = 6;

__host__ __device__ int first_cell(int id) { return id / particles_per_rank * cells_per_rank + id % 89; }
__host__ __device__ int speed(int id) { return id % 41; }

// Moves each particle, and sorts it into those that stay (counts[0]) and those that leave (counts[1]).
__global__ void drift(const particle* in, unsigned size, int rank, int cells, particle* stay, particle* leave,
                      int* counts) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  const particle moved{in[i].id, (in[i].cell + speed(in[i].id)) % cells};
  const bool leaves = moved.cell / cells_per_rank != rank;
  (leaves ? leave : stay)[atomicAdd(&counts[leaves ? 1 : 0], 1)] = moved;
}

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  if (!env.has_gpu()) {
    std::fputs("this example needs a GPU\n", stderr);
    return 1;
  }
  const int rank = world.rank();
  const int cells = cells_per_rank * world.size();

  std::vector<particle> start;
  for (int id = rank * particles_per_rank; id < (rank + 1) * particles_per_rank; ++id) {
    start.push_back({id, first_cell(id)});
  }
  cumpi::buffer<particle> here(start);
  cumpi::buffer<particle> stay;
  cumpi::buffer<particle> leave;
  cumpi::buffer<int> counts(2);

  for (int step = 0; step < steps; ++step) {
    const auto size = static_cast<unsigned>(here.size());
    stay.resize(size);
    leave.resize(size);
    counts.fill(0);
    drift<<<size / 256 + 1, 256>>>(here.data(), size, rank, cells, stay.data(), leave.data(), counts.data());
    const std::vector<int> sorted = counts.to_vector();

    // The receiver learns the count from the message, and appends the newcomers to those that stay.
    const cumpi::request sending = world.isend(leave.subview(0, sorted[1]), (rank + 1) % world.size());
    cumpi::matched_message arriving = world.mprobe((rank + world.size() - 1) % world.size());
    stay.resize(sorted[0] + arriving.count<particle>());
    arriving.recv(stay.subview(sorted[0], arriving.count<particle>()));
    std::swap(here, stay);
  }

  int wrong = 0;
  for (const particle& each : here.to_vector()) {
    const int expected = (first_cell(each.id) + steps * speed(each.id)) % cells;
    wrong += each.cell != expected || each.cell / cells_per_rank != rank ? 1 : 0;
  }
  wrong = world.allreduce(wrong, cumpi::sum);
  const int lost = particles_per_rank * world.size() - world.allreduce(static_cast<int>(here.size()), cumpi::sum);
  if (rank == 0) std::printf("particles after %d steps: %d misplaced, %d lost\n", steps, wrong, lost);
  return wrong == 0 && lost == 0 ? 0 : 1;
}
