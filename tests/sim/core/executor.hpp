// The rank's side of the executor: the child process that runs kernels, and to which device memory is open.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>
#include <vector>

#include "lane.hpp"

namespace cumpi_sim {

struct kernel_job {
  std::string name;
  kernel_function run = nullptr;
  std::vector<std::byte> parameters;
  std::size_t items = 0;
  int device = 0;
};

/// Must come before the program's threads and allocations.
void start_executor();
void stop_executor();

/// False for code that was loaded after the executor started.
bool executor_has(kernel_function code);

bool map_in_executor(const map_order& order);

/// Blocks until the kernel ends. A fault is reported, and returned as CUDA's error for it.
cudaError_t run_in_executor(const kernel_job& job);

}  // namespace cumpi_sim
