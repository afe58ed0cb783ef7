// Some of the world's ranks. The harness talks over the plain MPI, so that it never shows in cuMPI's counters.
#pragma once

#include <mpi.h>

#include <string>
#include <type_traits>
#include <vector>

namespace bench {

class group {
 public:
  /// Collective over the world. The members are numbered in the order given.
  explicit group(const std::vector<int>& world_ranks);
  static const group& world();
  group(const group&) = delete;
  group& operator=(const group&) = delete;
  ~group();

  [[nodiscard]] bool is_member() const { return comm_ != MPI_COMM_NULL; }
  [[nodiscard]] MPI_Comm comm() const { return comm_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Yields the core while it waits.
  void barrier() const;
  /// Sleeps while it waits, so that ranks with nothing to do leave the cores to those being timed.
  void rest() const;

  template <class Record>
  [[nodiscard]] std::vector<Record> gather(const Record& own) const {
    static_assert(std::is_trivially_copyable_v<Record>);
    std::vector<Record> all(static_cast<std::size_t>(size_));
    MPI_Request request = MPI_REQUEST_NULL;
    PMPI_Iallgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, comm_, &request);
    complete(request, false);
    return all;
  }

  template <class Record>
  [[nodiscard]] Record from(int root, Record value) const {
    static_assert(std::is_trivially_copyable_v<Record>);
    broadcast(root, reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  [[nodiscard]] std::string text_from(int root, std::string text) const;

 private:
  group();
  void broadcast(int root, char* data, std::size_t bytes) const;
  static void complete(MPI_Request& request, bool sleeping);

  MPI_Comm comm_ = MPI_COMM_WORLD;
  int rank_ = -1;
  int size_ = 0;
};

}  // namespace bench
