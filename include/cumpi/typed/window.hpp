// An array that all ranks allocate together and can read and write in each other. docs/windows.md has the rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "../engine/window_queue.hpp"
#include "communicator.hpp"
#include "window_handle.hpp"

namespace cumpi {
namespace detail {

template <class T, class Range>
region window_operand(call_site call, Range& data) {
  static_assert(std::is_same_v<value_in<Range>, T>, "cuMPI: the data and the window differ in element type");
  return located(call, "data", array_in(data));
}

}  // namespace detail

/// A window's calls, enqueued on a stream. Valid as long as the window.
template <class T>
class stream_window {
 public:
  template <class Range>
  void put(Range&& data, int rank, detail::any_integer offset = 0) const {
    static_assert(detail::outlives_call<Range>() || detail::is_value<Range>,
                  "cuMPI: this temporary would be destroyed while its data is in use");
    queue("put").move(detail::window_access::put, detail::window_operand<T>({"put", true}, data), rank, offset.value);
  }

  template <class Range>
  void get(Range&& data, int rank, detail::any_integer offset = 0) const {
    detail::check_writable<Range>();
    queue("get").move(detail::window_access::get, detail::window_operand<T>({"get", true}, data), rank, offset.value);
  }

  void signal(int rank, std::uint64_t value, detail::any_integer slot = 0) const {
    queue("signal").signal(rank, value, slot.value);
  }
  void wait(int source, std::uint64_t value, detail::any_integer slot = 0) const {
    queue("wait").wait(source, value, slot.value);
  }

  /// Collective. Later work in the stream follows the earlier work of every rank's stream.
  void fence() const { queue("fence").fence(); }

 private:
  friend class window<T>;

  stream_window(detail::window_state& state, detail::stream_handle stream) : state_(&state), stream_(stream) {}
  [[nodiscard]] detail::window_queue queue(const char* call) const { return {{call, true}, *state_, stream_}; }

  detail::window_state* state_;
  detail::stream_handle stream_;
};

/// Move-only and zeroed. Making and destroying one are collective.
template <class T>
class window {
  static_assert(detail::is_element<T>, "cuMPI: elements are sent byte for byte, so they must be trivially copyable");
  static_assert(alignof(T) <= 256, "cuMPI: a window is aligned to 256 bytes");

 public:
  window() = default;

  /// `count` elements on each rank. Without a `kind` they are on the current GPU, or on the host unless all ranks have
  /// one. Each rank gets `signal_slots` signals from each rank.
  window(const communicator& comm, detail::any_integer count, std::optional<memory_kind> kind = std::nullopt,
         detail::any_integer signal_slots = 1)
      : state_(detail::window_state::open(
            {"window", true}, comm,
            detail::agree_on_window({"window", true}, comm, count.value, sizeof(T), kind, signal_slots.value))) {}

  window(window&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  window& operator=(window&& other) noexcept {
    window taken(std::move(other));
    std::swap(state_, taken.state_);
    return *this;
  }
  ~window() {
    if (state_ != nullptr) detail::window_state::release(state_);
  }

  /// Elements in each rank's part.
  [[nodiscard]] std::size_t size() const { return state_ == nullptr ? 0 : state_->shape.count; }
  [[nodiscard]] memory_kind kind() const { return state("kind").shape.kind; }

  /// This rank's part.
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(state("data").memory().own().data); }
  [[nodiscard]] view<T> local() const { return {data(), size()}; }

  /// That rank's part, or null if it is not mapped here.
  [[nodiscard]] T* peer(int rank) const { return reinterpret_cast<T*>(state("peer").part({"peer", true}, rank).data); }
  [[nodiscard]] bool reachable(int rank) const {
    return state("reachable").part({"reachable", true}, rank).data != nullptr;
  }

  [[nodiscard]] window_handle<T> handle() const {
    const detail::window_state& open = state("handle");
    return {open.memory().table(), open.shape.count, open.shape.slots, open.rank, open.size};
  }

  [[nodiscard]] stream_window<T> on(detail::stream_handle stream) const { return {state("on"), stream}; }

  /// Copies a value, a range or a view, in any memory, to `offset` in the rank's part. It is there on return.
  template <class Range>
  void put(const Range& data, int rank, detail::any_integer offset = 0) {
    const detail::call_site call{"put", true};
    state(call.name).move(call, detail::window_access::put, detail::window_operand<T>(call, data), rank, offset.value);
  }

  template <class Range>
  void get(Range&& data, int rank, detail::any_integer offset = 0) const {
    detail::check_writable<Range>();
    const detail::call_site call{"get", true};
    state(call.name).move(call, detail::window_access::get, detail::window_operand<T>(call, data), rank, offset.value);
  }

  /// Sets this rank's signal at `rank`, after the earlier puts. It waits for no stream.
  void signal(int rank, std::uint64_t value, detail::any_integer slot = 0) {
    state("signal").signal({"signal", true}, rank, value, slot.value);
  }

  /// Returns once the signal from `source` is at least `value`.
  void wait(int source, std::uint64_t value, detail::any_integer slot = 0) {
    state("wait").wait({"wait", true}, source, value, slot.value);
  }

  [[nodiscard]] bool test(int source, std::uint64_t value, detail::any_integer slot = 0) {
    return state("test").test({"test", true}, source, value, slot.value);
  }

  /// Collective. Afterwards each rank sees what every rank wrote before, on the host or in the default stream.
  void fence() { state("fence").fence({"fence", true}); }

 private:
  [[nodiscard]] detail::window_state& state(const char* call) const {
    if (state_ == nullptr || !state_->is_open()) {
      detail::fail_in(call, MPI_ERR_WIN, "the window is empty, has been moved from, or has outlived MPI");
    }
    return *state_;
  }

  detail::window_state* state_ = nullptr;
};

}  // namespace cumpi
