// Values travel once round the ring of ranks, inside a single kernel. Run it on one node.
#include <cstdio>
#include <cumpi/cumpi.hpp>

// Each step has an element of its own, so no rank can overwrite a value before it has been read.
__host__ __device__ void pass_round(cumpi::window_handle<int> received) {
  const int right = (received.rank() + 1) % received.ranks();
  const int left = (received.rank() + received.ranks() - 1) % received.ranks();
  int value = received.rank();
  for (std::size_t step = 0; step < received.size(); ++step) {
    received.put_signal(&value, 1, right, step, step + 1);
    received.wait(left, step + 1);
    value = received.data()[step];
  }
}

__global__ void ring_shift(cumpi::window_handle<int> received) { pass_round(received); }

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  const int ranks = world.size();

  cumpi::window<int> received(world, ranks);
  if (!received.reachable((world.rank() + 1) % ranks)) {
    std::fprintf(stderr, "rank %d shares no memory with the next rank\n", world.rank());
    world.abort();
  }
  const bool on_gpu = received.kind() == cumpi::memory_kind::device;
  if (on_gpu) {
    ring_shift<<<1, 1>>>(received.handle());
  } else {
    pass_round(received.handle());
  }
  received.fence();

  std::vector<int> values(received.size());
  received.get(values, world.rank());
  int wrong = 0;
  int expected = world.rank();
  for (const int value : values) {
    expected = (expected + ranks - 1) % ranks;
    wrong += static_cast<int>(value != expected);
  }
  wrong = world.allreduce(wrong, cumpi::sum);
  if (world.rank() == 0) std::printf("%d shifts on the %s: %d wrong\n", ranks, on_gpu ? "GPU" : "host", wrong);
  return wrong == 0 ? 0 : 1;
}
