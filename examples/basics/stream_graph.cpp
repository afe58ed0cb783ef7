// Captures a ring shift and an allreduce in a CUDA graph, and replays it with no host work in between.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cumpi/cumpi.hpp>

namespace {

void check(cudaError_t code) {
  if (code == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(code));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace

int main(int argc, char** argv) {
  const cumpi::environment env(argc, argv);
  const cumpi::communicator world = env.world();
  cudaStream_t stream = nullptr;
  if (env.has_gpu()) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const auto queued = world.on(stream);  // sets NCCL up, so it comes before the capture

  cumpi::buffer<double> x(4096);
  cumpi::buffer<double> shifted(4096);
  x.fill(1);
  const auto step = [&] {  // multiplies x by the number of ranks
    queued.sendrecv(x, (world.rank() + 1) % world.size(), shifted, (world.rank() + world.size() - 1) % world.size());
    queued.allreduce(shifted, x, cumpi::sum);
  };

  constexpr int steps = 5;
  if (queued.uses_nccl()) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < steps; ++i) check(cudaGraphLaunch(replay, stream));
    queued.synchronize();
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
  } else {  // no GPU, or ranks share one: the same calls work, but cannot be captured
    for (int i = 0; i < steps; ++i) step();
  }
  if (stream != nullptr) check(cudaStreamDestroy(stream));

  double expected = 1;
  for (int i = 0; i < steps; ++i) expected *= world.size();
  const bool right = world.allreduce(x.to_vector() == std::vector<double>(x.size(), expected), cumpi::logical_and);
  if (world.rank() == 0) {
    std::printf("%d steps %s: %s\n", steps, queued.uses_nccl() ? "from a graph" : "without NCCL or a graph",
                right ? "right" : "WRONG");
  }
  return right ? 0 : 1;
}
