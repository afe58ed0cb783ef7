// Watching and withholding the memory that the ranks of a node share.
#pragma once

#include <mpi.h>
#include <sys/resource.h>

#include <fstream>
#include <string>

namespace cumpi::test {

// Collective. The lowest world rank on this rank's node, and the number of ranks there.
struct node_block {
  int first = 0;
  int ranks = 0;

  node_block() {
    MPI_Comm node = MPI_COMM_NULL;
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    PMPI_Comm_size(node, &ranks);
    PMPI_Comm_rank(MPI_COMM_WORLD, &first);
    PMPI_Bcast(&first, 1, MPI_INT, 0, node);
    PMPI_Comm_free(&node);
  }
};

inline int shared_segments_mapped() {
  std::ifstream maps("/proc/self/maps");
  int found = 0;
  for (std::string line; std::getline(maps, line);)
    found += static_cast<int>(line.find("memfd:cumpi ") != std::string::npos);
  return found;
}

// Lowers the file size limit for a scope, which makes reserving shared memory fail as a full node would.
class no_shared_memory {
 public:
  static constexpr rlim_t most_bytes = 262144;

  explicit no_shared_memory(bool here) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit lowered{here ? most_bytes : before_.rlim_cur, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lowered);
  }
  no_shared_memory(const no_shared_memory&) = delete;
  no_shared_memory& operator=(const no_shared_memory&) = delete;
  ~no_shared_memory() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

}  // namespace cumpi::test
