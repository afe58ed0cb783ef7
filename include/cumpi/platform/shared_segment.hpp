// Host memory that the ranks of one node share.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <utility>

#include "heap.hpp"
#include "mpi.hpp"

namespace cumpi::detail {

/// Completes a request, keeping whatever else must progress moving meanwhile.
using request_waiter = void (*)(MPI_Request&);

/// Collective: whether `mine` holds on every rank.
CUMPI_COLD inline bool on_all_ranks(bool mine, MPI_Comm comm, request_waiter wait) {
  int all = mine ? 1 : 0;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(PMPI_Iallreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, comm, &request), "MPI_Iallreduce");
  wait(request);
  return all != 0;
}

/// Collective: fills `all`, in rank order, with each rank's `mine`.
template <class Record>
void gather_records(const Record& mine, Record* all, MPI_Comm comm, request_waiter wait) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(PMPI_Iallgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, comm, &request),
            "MPI_Iallgather");
  wait(request);
}

/// One zeroed, page-aligned part per rank, all mapped by every rank.
///
/// It is an anonymous file rather than an MPI window. So it has no name to leave behind and does not depend on the size
/// of /dev/shm, and each rank drops it whenever it likes: the memory goes with the last mapping.
class shared_segment {
 public:
  shared_segment() = default;

  /// Collective over ranks of one node; their sizes may differ. Where any rank cannot map it, or is not `willing`, the
  /// segment is empty on all of them.
  CUMPI_COLD shared_segment(MPI_Comm comm, std::size_t my_bytes, request_waiter wait, bool willing = true) {
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    description mine{my_bytes == 0 ? page : (my_bytes + page - 1) / page * page, getpid(), -1, 0, 0};
    open_file file;
    if (rank == 0 && willing) file.descriptor = create_file(mine);
    const heap_array<description> all(static_cast<std::size_t>(size));
    gather_records(mine, all.data(), comm, wait);
    if (rank != 0 && willing) file.descriptor = open_file_of(all[0]);

    shared_segment made;
    made.offsets_ = heap_array<std::size_t>(all.size() + 1);
    made.offsets_[0] = 0;
    for (std::size_t i = 0; i < all.size(); ++i) made.offsets_[i + 1] = made.offsets_[i] + all[i].bytes;
    if (file.descriptor >= 0) made.map(file.descriptor, made.offsets_[static_cast<std::size_t>(rank)], mine.bytes);
    if (on_all_ranks(made.base_ != nullptr, comm, wait)) *this = std::move(made);
  }

  shared_segment(shared_segment&& other) noexcept { *this = std::move(other); }
  shared_segment& operator=(shared_segment&& other) noexcept {
    std::swap(base_, other.base_);
    std::swap(offsets_, other.offsets_);
    return *this;
  }
  ~shared_segment() {
    if (base_ != nullptr) munmap(base_, bytes());
  }

  explicit operator bool() const { return base_ != nullptr; }

  /// Parts follow one another in rank order.
  [[nodiscard]] std::byte* part(int rank) const { return base_ + offsets_[static_cast<std::size_t>(rank)]; }

  /// Of all parts together.
  [[nodiscard]] std::size_t bytes() const { return base_ == nullptr ? 0 : offsets_.back(); }

 private:
  struct description {
    std::size_t bytes;
    pid_t process;
    int descriptor;
    dev_t device;
    ino_t inode;
  };

  struct open_file {
    int descriptor = -1;
    open_file() = default;
    open_file(const open_file&) = delete;
    open_file& operator=(const open_file&) = delete;
    ~open_file() {
      if (descriptor >= 0) close(descriptor);
    }
  };

  static int create_file(description& file) {
    file.descriptor = memfd_create("cumpi", MFD_CLOEXEC);
    struct stat facts {};
    if (fstat(file.descriptor, &facts) == 0) {
      file.device = facts.st_dev;
      file.inode = facts.st_ino;
    }
    return file.descriptor;
  }

  static int open_file_of(const description& file) {
    char path[48];
    std::snprintf(path, sizeof path, "/proc/%d/fd/%d", file.process, file.descriptor);
    // In another PID namespace that path can be a stranger's file.
    struct stat facts {};
    const bool same = stat(path, &facts) == 0 && facts.st_dev == file.device && facts.st_ino == file.inode;
    return same ? open(path, O_RDWR | O_CLOEXEC) : -1;
  }

  void map(int descriptor, std::size_t my_offset, std::size_t my_bytes) {
    // Beyond the file size limit the kernel sends a signal, and beyond the node's memory it kills.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || offsets_.back() > limit.rlim_cur) return;
    if (offsets_.back() / static_cast<std::size_t>(sysconf(_SC_PAGESIZE)) >
        static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES))) {
      return;
    }
    // Reserving the pages turns a later SIGBUS into a failure now, and puts them on their owner's NUMA node.
    if (posix_fallocate(descriptor, static_cast<off_t>(my_offset), static_cast<off_t>(my_bytes)) != 0) return;
    void* const mapped = mmap(nullptr, offsets_.back(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapped != MAP_FAILED) base_ = static_cast<std::byte*>(mapped);
  }

  std::byte* base_ = nullptr;
  heap_array<std::size_t> offsets_;
};

}  // namespace cumpi::detail
