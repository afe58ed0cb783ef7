#include "arena.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>

namespace cumpi_sim {
namespace {

file_name create_arena_file() {
  const int descriptor = memfd_create("cumpi-sim-memory", MFD_CLOEXEC);
  if (descriptor < 0 || ftruncate(descriptor, arena_bytes) != 0) {
    refuse("cannot create the simulated memory: %s", std::strerror(errno));
  }
  return {getpid(), descriptor};
}

std::byte* map_arena(file_name file, int protection) {
  void* const start = mmap(nullptr, arena_bytes, protection, MAP_SHARED | MAP_NORESERVE, file.descriptor, 0);
  if (start == MAP_FAILED) refuse("cannot reserve addresses for the simulated memory: %s", std::strerror(errno));
  madvise(start, arena_bytes, MADV_DONTDUMP);
  return static_cast<std::byte*>(start);
}

struct sigaction earlier_fault_action;

// Returning repeats the access, which then reaches the handler that was there before.
void on_host_fault(int signal, siginfo_t* fault, void* /*context*/) {
  if (arena().contains(fault->si_addr)) {
    report("host code touched device memory, or freed CUDA memory, at %p", fault->si_addr);
  }
  sigaction(signal, &earlier_fault_action, nullptr);
  if (fault->si_code <= 0) std::raise(signal);
}

}  // namespace

address_arena::address_arena()
    : file(create_arena_file()), front(map_arena(file, PROT_NONE)), back(map_arena(file, PROT_READ | PROT_WRITE)) {}

bool map_file(std::byte* address, std::size_t bytes, int protection, file_name file, std::size_t offset) {
  const open_file opened(file);
  return mmap(address, bytes, protection, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, opened.descriptor(),
              static_cast<off_t>(offset)) != MAP_FAILED &&
         madvise(address, bytes, MADV_DONTDUMP) == 0;
}

void explain_host_faults() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  struct sigaction action {};
  sigaction(SIGSEGV, nullptr, &action);
  if (action.sa_sigaction == on_host_fault) return;
  action.sa_sigaction = on_host_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &earlier_fault_action);
}

}  // namespace cumpi_sim
