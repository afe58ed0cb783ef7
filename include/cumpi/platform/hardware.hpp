// The names of this machine's processors.
#pragma once

#include <cstdio>

#include "cuda.hpp"

namespace cumpi::detail {

struct hardware_name {
  char text[256];
};

CUMPI_COLD inline hardware_name cpu_model() {
  hardware_name model{"unknown"};
  std::FILE* cpuinfo = std::fopen("/proc/cpuinfo", "r");
  if (cpuinfo == nullptr) return model;
  char line[256];
  while (std::fgets(line, sizeof line, cpuinfo) != nullptr) {
    if (std::sscanf(line, "model name : %255[^\n]", model.text) == 1) break;
  }
  std::fclose(cpuinfo);
  return model;
}

/// Creates no context. "none" for a negative device.
CUMPI_COLD inline hardware_name gpu_model([[maybe_unused]] int device) {
  hardware_name model{"none"};
#ifndef CUMPI_HOST_ONLY
  if (device < 0) return model;
  cudaDeviceProp properties{};
  CUMPI_CALL_CUDA(cudaGetDeviceProperties, &properties, device);
  std::snprintf(model.text, sizeof model.text, "%s", properties.name);
#endif
  return model;
}

}  // namespace cumpi::detail
