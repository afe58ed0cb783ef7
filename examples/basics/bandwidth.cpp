// A minimal ping-pong between ranks 0 and 1. `cumpi-bench bandwidth` is the thorough one.
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <vector>

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  if (world.size() < 2) {
    std::fputs("this example needs two ranks\n", stderr);
    return 1;
  }
  if (world.rank() == 0) std::printf("%s memory\n%10s %10s\n", env.has_gpu() ? "GPU" : "host", "bytes", "GB/s");

  bool right = true;
  for (std::size_t bytes = 1 << 10; bytes <= 1 << 22 && world.rank() < 2; bytes *= 16) {
    cumpi::buffer<char> sent(bytes);
    cumpi::buffer<char> received(bytes);
    sent.fill('x');
    const auto round_trip = [&] {
      if (world.rank() == 0) world.send(sent, 1);
      world.recv(received, 1 - world.rank());
      if (world.rank() == 1) world.send(received, 0);
    };

    constexpr int trips = 10;
    round_trip();  // the first one sets the route up
    const double start = MPI_Wtime();
    for (int trip = 0; trip < trips; ++trip) round_trip();
    const double seconds = (MPI_Wtime() - start) / (2 * trips);

    right = right && received.to_vector() == std::vector<char>(bytes, 'x');
    if (world.rank() == 0) std::printf("%10zu %10.2f\n", bytes, static_cast<double>(bytes) / seconds / 1e9);
  }
  if (!right) std::fprintf(stderr, "rank %d received wrong data\n", world.rank());
  return right ? 0 : 1;
}
