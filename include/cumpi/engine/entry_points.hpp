// The bulk of the engine is reached through this table, which start-up fills. So only the file that starts cuMPI
// compiles that code, and a program's other files stay quick to compile.
#pragma once

#include "../data/region.hpp"
#include "call_site.hpp"

namespace cumpi::detail {

struct collective;
struct message;

enum class send_mode : std::uint8_t { standard, synchronous, ready, buffered };

struct entry_points {
  void (*poll)(call_site);
  int (*isend)(call_site, const message&, send_mode, MPI_Request*);
  int (*irecv)(call_site, const message&, MPI_Request*);
  MPI_Request (*send_copy)(call_site, MPI_Comm, const region&, int destination, int tag, bool stay_on_device);
  int (*run_in_engine)(const collective&, MPI_Request*);
  bool (*run_on_node)(const collective&);
};

CUMPI_SHARED inline entry_points entry;

}  // namespace cumpi::detail
