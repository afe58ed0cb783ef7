// Sums an array over all ranks, in GPU memory where there is a GPU.
#include <cstdio>
#include <cumpi/cumpi.hpp>

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();

  cumpi::buffer<float> x(1 << 20);
  cumpi::buffer<float> y(1 << 20);
  x.fill(static_cast<float>(world.rank() + 1));
  world.allreduce(x, y, cumpi::sum);

  const int expected = world.size() * (world.size() + 1) / 2;
  bool right = true;
  for (const float value : y.to_vector()) right = right && value == static_cast<float>(expected);
  right = world.allreduce(right, cumpi::logical_and);
  if (world.rank() == 0) {
    std::printf("allreduce of %zu floats on %d ranks, in %s: %s\n", y.size(), world.size(),
                env.has_gpu() ? "GPU memory" : "host memory (there is no GPU)", right ? "right" : "WRONG");
  }
  return right ? 0 : 1;
}
