// What a kernel holds of a window.
#pragma once

#include <sched.h>

#include <cassert>
#include <cstddef>
#include <cstdint>

#include "../platform/signals.hpp"
#include "../routes/window_memory.hpp"

namespace cumpi {

template <class T>
class window;

/// A small value to pass to kernels; valid as long as its window. That of a host window works in host threads
/// instead.
///
/// Every rank named must be reachable. That and the bounds are checked by `assert`.
template <class T>
class window_handle {
 public:
  window_handle() = default;

  [[nodiscard]] CUMPI_HOST_DEVICE int rank() const { return rank_; }
  [[nodiscard]] CUMPI_HOST_DEVICE int ranks() const { return ranks_; }
  /// Elements in each rank's part.
  [[nodiscard]] CUMPI_HOST_DEVICE std::size_t size() const { return size_; }

  [[nodiscard]] CUMPI_HOST_DEVICE T* data() const { return peer(rank_); }
  /// Null if the rank is not reachable.
  [[nodiscard]] CUMPI_HOST_DEVICE T* peer(int rank) const {
    assert(rank >= 0 && rank < ranks_);
    return reinterpret_cast<T*>(parts_[rank].data);
  }
  [[nodiscard]] CUMPI_HOST_DEVICE bool reachable(int rank) const { return peer(rank) != nullptr; }

  [[nodiscard]] CUMPI_HOST_DEVICE T load(int rank, std::size_t index) const { return *elements(rank, index, 1); }
  CUMPI_HOST_DEVICE void store(const T& value, int rank, std::size_t index) const { *elements(rank, index, 1) = value; }

  /// The calling thread copies all `count` elements.
  CUMPI_HOST_DEVICE void put(const T* from, std::size_t count, int rank, std::size_t offset) const {
    copy(elements(rank, offset, count), from, count);
  }
  CUMPI_HOST_DEVICE void get(T* to, std::size_t count, int rank, std::size_t offset) const {
    copy(to, elements(rank, offset, count), count);
  }

  /// Sets this rank's signal at `rank`. Whoever sees the value also sees this thread's earlier writes, and those of
  /// threads that it has synchronised with.
  CUMPI_HOST_DEVICE void signal(int rank, std::uint64_t value, std::size_t slot = 0) const {
    assert(reachable(rank));
    detail::write_signal(word(rank, rank_, slot), value);
  }

  CUMPI_HOST_DEVICE void put_signal(const T* from, std::size_t count, int rank, std::size_t offset, std::uint64_t value,
                                    std::size_t slot = 0) const {
    put(from, count, rank, offset);
    signal(rank, value, slot);
  }

  /// Whether the signal from `source` has reached `value`.
  [[nodiscard]] CUMPI_HOST_DEVICE bool test(int source, std::uint64_t value, std::size_t slot = 0) const {
    assert(reachable(source));
    return detail::read_signal(word(rank_, source, slot)) >= value;
  }

  /// Spins until test() holds. On the host it makes no MPI progress, unlike window::wait.
  CUMPI_HOST_DEVICE void wait(int source, std::uint64_t value, std::size_t slot = 0) const {
    while (!test(source, value, slot)) {
#ifndef __CUDA_ARCH__
      sched_yield();
#endif
    }
  }

 private:
  friend class window<T>;

  window_handle(const detail::window_part* parts, std::size_t size, std::size_t slots, int rank, int ranks)
      : parts_(parts), size_(size), slots_(slots), rank_(rank), ranks_(ranks) {}

  CUMPI_HOST_DEVICE static void copy(T* to, const T* from, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) to[i] = from[i];
  }

  [[nodiscard]] CUMPI_HOST_DEVICE T* elements(int rank, std::size_t offset, [[maybe_unused]] std::size_t count) const {
    assert(reachable(rank) && offset <= size_ && count <= size_ - offset);
    return peer(rank) + offset;
  }

  [[nodiscard]] CUMPI_HOST_DEVICE std::uint64_t* word(int owner, int source, std::size_t slot) const {
    assert(slot < slots_);
    return parts_[owner].signals + detail::signal_index(source, slot, slots_);
  }

  const detail::window_part* parts_ = nullptr;
  std::size_t size_ = 0;
  std::size_t slots_ = 0;
  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace cumpi
