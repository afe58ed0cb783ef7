// Estimates pi. Sample i takes its numbers from offset 4 i of one Philox stream, whichever rank draws it, so the
// result is identical on any number of ranks.
#include <curand_kernel.h>

#include <cmath>
#include <cstdio>
#include <cumpi/cumpi.hpp>

constexpr unsigned long long seed = 2021;
constexpr long samples = 200'000;

__global__ void throw_darts(long first, long last, unsigned long long* hits) {
  unsigned long long inside = 0;
  for (long i = first + blockIdx.x * blockDim.x + threadIdx.x; i < last; i += gridDim.x * blockDim.x) {
    curandStatePhilox4_32_10_t stream;
    curand_init(seed, 0, 4 * i, &stream);
    const double2 dart = curand_uniform2_double(&stream);
    inside += dart.x * dart.x + dart.y * dart.y <= 1 ? 1 : 0;
  }
  atomicAdd(hits, inside);
}

// Counts are integers, so their sum does not depend on the order either.
unsigned long long count_hits(const cumpi::communicator& comm) {
  cumpi::buffer<unsigned long long> hits(1);
  throw_darts<<<64, 256>>>(samples * comm.rank() / comm.size(), samples * (comm.rank() + 1) / comm.size(), hits.data());
  comm.allreduce(hits, cumpi::sum);
  return hits.to_vector()[0];
}

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  if (!env.has_gpu()) {
    std::fputs("this example needs a GPU\n", stderr);
    return 1;
  }
  const unsigned long long hits = count_hits(env.world());
  const double pi = 4.0 * static_cast<double>(hits) / samples;
  const bool right = hits == count_hits(env.self()) && std::abs(pi - std::acos(-1.0)) < 0.02;
  if (env.world().rank() == 0) {
    std::printf("pi is about %.5f (%llu hits): %s\n", pi, hits, right ? "the same as on one rank" : "WRONG");
  }
  return right ? 0 : 1;
}
