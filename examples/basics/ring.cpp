// Passes an array round a ring of ranks until it is home again.
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <utility>

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  const int right = (world.rank() + 1) % world.size();
  const int left = (world.rank() + world.size() - 1) % world.size();

  cumpi::buffer<int> held(1 << 18);
  cumpi::buffer<int> arriving(1 << 18);
  held.fill(world.rank());

  int wrong = 0;
  for (int step = 1; step <= world.size(); ++step) {
    cumpi::request receive = world.irecv(arriving, cumpi::any_source, step);
    world.send(held, right, step);
    const cumpi::status from = receive.wait();
    std::swap(held, arriving);

    const int origin = (world.rank() + world.size() - step) % world.size();
    if (from.source() != left || from.count() != held.size()) ++wrong;
    for (const int value : held.to_vector()) wrong += value != origin ? 1 : 0;
  }

  wrong = world.allreduce(wrong, cumpi::sum);
  if (world.rank() == 0) std::printf("ring of %d ranks: %d wrong values\n", world.size(), wrong);
  return wrong == 0 ? 0 : 1;
}
