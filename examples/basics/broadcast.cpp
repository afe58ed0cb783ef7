// Broadcasts a struct of parameters, and then an array whose size only the root knew.
#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <numeric>
#include <vector>

namespace {

struct parameters {
  std::size_t cells;
  double first_value;
};

std::vector<double> table_for(const parameters& run) {
  std::vector<double> table(run.cells);
  std::iota(table.begin(), table.end(), run.first_value);
  return table;
}

}  // namespace

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  const int root = world.size() - 1;

  parameters run{};
  if (world.rank() == root) run = {100'000, 0.5};
  world.bcast(run, root);

  cumpi::buffer<double> table(run.cells);
  if (world.rank() == root) table.copy_from(table_for(run));
  world.bcast(table, root);

  const bool right = world.allreduce(!table.empty() && table.to_vector() == table_for(run), cumpi::logical_and);
  if (world.rank() == 0) std::printf("broadcast of %zu doubles: %s\n", table.size(), right ? "right" : "WRONG");
  return right ? 0 : 1;
}
