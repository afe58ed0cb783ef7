// CUMPI_TRAFFIC: the bytes that each rank sends to each other, for `cumpi-bench place`.
#pragma once

#include <cerrno>
#include <cinttypes>
#include <vector>

#include "../platform/mpi.hpp"
#include "settings.hpp"

namespace cumpi::detail {

class traffic_record {
 public:
  /// Rank 0 writes the file, and creates it now so that a bad path shows before the program has run.
  CUMPI_COLD traffic_record(int rank, int size) : sent_(static_cast<std::size_t>(size)) {
    const setting named("CUMPI_TRAFFIC");
    char path[4096];
    std::snprintf(path, sizeof path, "%.*s", static_cast<int>(named.end() - named.begin()), named.begin());
    if (rank == 0 && (file_ = std::fopen(path, "w")) == nullptr) {
      fail(MPI_ERR_ARG, "CUMPI_TRAFFIC: cannot write %.200s: %s", path, std::strerror(errno));
    }
  }

  CUMPI_COLD void add(MPI_Comm comm, int destination, std::size_t bytes) {
    int is_inter = 0;
    MPI_Group peers = MPI_GROUP_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    PMPI_Comm_test_inter(comm, &is_inter);
    (is_inter != 0 ? PMPI_Comm_remote_group : PMPI_Comm_group)(comm, &peers);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    int to = MPI_UNDEFINED;
    PMPI_Group_translate_ranks(peers, 1, &destination, world, &to);
    PMPI_Group_free(&peers);
    PMPI_Group_free(&world);
    if (to >= 0) __atomic_fetch_add(&sent_[static_cast<std::size_t>(to)], bytes, __ATOMIC_RELAXED);
  }

  /// Collective over `world`. One rank's row at a time, so that rank 0 never holds the whole matrix.
  CUMPI_COLD void write(MPI_Comm world, const std::vector<int>& nodes) {
    const auto size = static_cast<int>(sent_.size());
    if (file_ == nullptr) {
      return check_mpi(PMPI_Ssend(sent_.data(), size, MPI_UINT64_T, 0, 0, world), "CUMPI_TRAFFIC");
    }
    std::fputs("from,to,bytes,from_node,to_node\n", file_);
    for (std::size_t from = 0; from < sent_.size(); ++from) {
      if (from > 0) PMPI_Recv(sent_.data(), size, MPI_UINT64_T, static_cast<int>(from), 0, world, MPI_STATUS_IGNORE);
      for (std::size_t to = 0; to < sent_.size(); ++to) {
        // The diagonal names every rank, silent ones too.
        if (sent_[to] == 0 && to != from) continue;
        std::fprintf(file_, "%zu,%zu,%" PRIu64 ",%d,%d\n", from, to, sent_[to], nodes[from], nodes[to]);
      }
    }
    if (std::fclose(file_) != 0) say("CUMPI_TRAFFIC: cannot write the file: %s", std::strerror(errno));
  }

 private:
  std::vector<std::uint64_t> sent_;
  std::FILE* file_ = nullptr;
};

/// Null unless the job records its traffic.
CUMPI_SHARED inline traffic_record* traffic = nullptr;

inline void note_traffic(MPI_Comm comm, int destination, std::size_t bytes) {
  if (traffic != nullptr) traffic->add(comm, destination, bytes);
}

}  // namespace cumpi::detail
