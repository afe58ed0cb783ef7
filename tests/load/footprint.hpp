// What this process holds, for tests that expect it to stay flat.
#pragma once

#include <malloc.h>

#include <cuMPI_runtime.h>
#include <cstdlib>
#include <cumpi_sim/control.hpp>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace cumpi::test {

struct footprint {
  long resident_bytes = 0;
  long heap_bytes = static_cast<long>(mallinfo2().uordblks);
  long descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  long request_handles = detail::engine_runs() ? static_cast<long>(detail::engine().operations.size()) : 0;
  cumpi_sim::resources cuda = cumpi_sim::live();

  footprint() {
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    resident_bytes = pages * sysconf(_SC_PAGESIZE);
  }
};

// CUMPI_TEST_LOAD=full asks for sizes that take minutes, so the ordinary run uses smaller ones.
inline bool full_load() { return detail::setting("CUMPI_TEST_LOAD").is("full"); }

}  // namespace cumpi::test
