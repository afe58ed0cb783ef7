// Owners of CUDA objects for the conformance tests, written against CUDA alone.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <cstddef>
#include <initializer_list>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace conformance {

inline void ok(cudaError_t result, int line = __builtin_LINE()) {
  INFO("called from line " << line);
  REQUIRE(std::string(cudaGetErrorName(result)) == "cudaSuccess");
}

/// Checks a call's error, and that it became the thread's last one.
inline void fails_with(cudaError_t expected, cudaError_t result, int line = __builtin_LINE()) {
  INFO("called from line " << line);
  CHECK(std::string(cudaGetErrorName(result)) == cudaGetErrorName(expected));
  CHECK(cudaGetLastError() == result);
}

/// Long enough for work that is free to run to finish, as a rule. No check fails for its being too short.
inline void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

inline std::vector<int> sequence(std::size_t count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

struct not_copyable {
  not_copyable() = default;
  not_copyable(const not_copyable&) = delete;
  not_copyable& operator=(const not_copyable&) = delete;
};

template <class T>
class device_array : not_copyable {
 public:
  explicit device_array(std::size_t count) : count_(count) { ok(cudaMalloc(&data_, bytes())); }
  explicit device_array(std::initializer_list<T> values) : device_array(std::vector<T>(values)) {}
  explicit device_array(const std::vector<T>& values) : device_array(values.size()) {
    ok(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
    ok(cudaStreamSynchronize(cudaStreamLegacy));
  }
  ~device_array() { cudaFree(data_); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::size_t bytes() const { return count_ * sizeof(T); }

  /// After all work in blocking streams.
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(count_);
    ok(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t count_;
};

class owned_stream : not_copyable {
 public:
  explicit owned_stream(unsigned flags = cudaStreamDefault) { ok(cudaStreamCreateWithFlags(&handle_, flags)); }
  ~owned_stream() { cudaStreamDestroy(handle_); }
  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

class owned_event : not_copyable {
 public:
  owned_event() { ok(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming)); }
  ~owned_event() { cudaEventDestroy(handle_); }
  operator cudaEvent_t() const { return handle_; }

 private:
  cudaEvent_t handle_ = nullptr;
};

/// Ends a stream's capture.
class captured_graph : not_copyable {
 public:
  explicit captured_graph(cudaStream_t origin) {
    cudaGraph_t graph = nullptr;
    ok(cudaStreamEndCapture(origin, &graph));
    ok(cudaGraphInstantiate(&instance_, graph, 0));
    ok(cudaGraphDestroy(graph));
  }
  ~captured_graph() { cudaGraphExecDestroy(instance_); }

  void launch(cudaStream_t stream) const { ok(cudaGraphLaunch(instance_, stream)); }

 private:
  cudaGraphExec_t instance_ = nullptr;
};

/// Holds up a stream until it is opened. Host functions may be serialised, so use one at a time.
class gate : not_copyable {
 public:
  explicit gate(cudaStream_t stream) : stream_(stream) {
    const auto wait = [](void* open) {
      while (!*static_cast<std::atomic<bool>*>(open)) std::this_thread::sleep_for(std::chrono::microseconds(200));
    };
    ok(cudaLaunchHostFunc(stream, wait, &open_));
  }
  ~gate() {
    open();
    cudaStreamSynchronize(stream_);
  }

  void open() { open_ = true; }
  [[nodiscard]] bool is_open() const { return open_; }

 private:
  cudaStream_t stream_;
  std::atomic<bool> open_{false};
};

/// Whether `call` returned only after the stream's earlier work.
template <class Call>
bool waits_for(cudaStream_t stream, Call call) {
  gate closed(stream);
  std::thread opener([&] {
    pause_briefly();
    closed.open();
  });
  call();
  const bool waited = closed.is_open();
  opener.join();
  return waited;
}

/// Whether an event recorded now in the stream is held up.
inline bool is_held_up(cudaStream_t stream) {
  const owned_event event;
  ok(cudaEventRecord(event, stream));
  pause_briefly();
  return cudaEventQuery(event) == cudaErrorNotReady;
}

/// Returns only if an event recorded now in the stream completes.
inline cudaError_t passes(cudaStream_t stream) {
  const owned_event event;
  ok(cudaEventRecord(event, stream));
  return cudaEventSynchronize(event);
}

}  // namespace conformance
