#include "fabric.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "../core/settings.hpp"

namespace cumpi_sim {
namespace {

struct unique_id {
  file_name file;
  std::uint64_t hash = 0;
};

struct fabric_header {
  std::uint64_t hash;
  std::atomic<int> ranks;
};

std::array<char, 512> error_message{};

unique_id decode(const ncclUniqueId& id) {
  unique_id decoded;
  std::memcpy(static_cast<void*>(&decoded), id.internal, sizeof decoded);
  return decoded;
}

// A descriptor's number comes back for other files; the hash at the start tells them apart.
bool starts_with(int descriptor, std::uint64_t hash) {
  std::uint64_t found = 0;
  return pread(descriptor, &found, sizeof found, 0) == sizeof found && found == hash;
}

}  // namespace

void fail_nccl(ncclResult_t code, const char* format, ...) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(error_message.data(), error_message.size(), format, arguments);
  va_end(arguments);
  if (!environment("NCCL_DEBUG").empty()) report("NCCL WARN %s", error_message.data());
  throw nccl_failure{code};
}

const char* last_nccl_error() { return error_message.data(); }

ncclUniqueId create_unique_id() {
  unique_id created{{getpid(), memfd_create("cumpi-sim-nccl", MFD_CLOEXEC)}};
  if (getentropy(&created.hash, sizeof created.hash) != 0 ||
      write(created.file.descriptor, &created.hash, sizeof created.hash) != sizeof created.hash) {
    fail_nccl(ncclSystemError, "cannot create a unique id: %s", std::strerror(errno));
  }
  ncclUniqueId id{};
  std::memcpy(id.internal, &created, sizeof created);
  return id;
}

void retire_unique_id(const ncclUniqueId& id) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto [file, hash] = decode(id);
  if (file.process == getpid() && starts_with(file.descriptor, hash)) close(file.descriptor);
}

fabric::fabric(const ncclUniqueId& id, int ranks) : ranks_(ranks), hash_(decode(id).hash) {
  const open_file file(decode(id).file);
  if (!starts_with(file.descriptor(), hash_)) {
    fail_nccl(ncclSystemError, "the unique id is not from ncclGetUniqueId, has been used, or its maker has ended");
  }
  const std::size_t channels_at = sizeof(fabric_header) + ranks_ * sizeof(member);
  const std::size_t pieces_at = round_up(channels_at + ranks_ * ranks_ * sizeof(channel), page_bytes());
  bytes_ = pieces_at + ranks_ * ranks_ * piece_bytes;
  void* const start = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file.descriptor(), 0);
  if (start == MAP_FAILED || fallocate(file.descriptor(), 0, static_cast<off_t>(bytes_ - 1), 1) != 0) {
    refuse("cannot map a communicator of %d ranks: %s", ranks, std::strerror(errno));
  }
  start_ = static_cast<std::byte*>(start);
  members_ = reinterpret_cast<member*>(start_ + sizeof(fabric_header));
  channels_ = reinterpret_cast<channel*>(start_ + channels_at);
  pieces_ = start_ + pieces_at;
  const int expected = static_cast<fabric_header*>(start)->ranks.exchange(ranks);
  if (expected != 0 && expected != ranks) refuse("one NCCL communicator was given %d and %d ranks", expected, ranks);
}

fabric::~fabric() { munmap(start_, bytes_); }

}  // namespace cumpi_sim
