// Stream capture: recording work as a graph, and the calls that are barred meanwhile.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "scheduler.hpp"

namespace cumpi_sim {

struct stream;

struct graph_node {
  work job;
  /// Earlier nodes.
  std::vector<std::size_t> after;
};

struct graph {
  std::vector<graph_node> nodes;
};

struct capture {
  graph recorded;
  /// The first began the capture. Empty once it has ended.
  std::vector<std::shared_ptr<stream>> streams;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  unsigned long long id = 0;
  bool spoiled = false;
};

/// Where a stream or an event stands in a capture; `session` is null outside one.
struct capture_point {
  std::shared_ptr<capture> session;
  std::vector<std::size_t> after;
};

void begin_capture(schedule_lock& lock, const std::shared_ptr<stream>& origin, cudaStreamCaptureMode mode);
graph end_capture(schedule_lock& lock, stream& origin);
void add_node(schedule_lock& lock, capture_point& point, work job);
void join_capture(schedule_lock& lock, const std::shared_ptr<stream>& queue, const capture_point& point);

/// Invalidates the capture and fails the call.
[[noreturn]] void spoil(capture& session, cudaError_t error);
void forbid_in_capture(const capture_point& point, cudaError_t error);

bool blocking_stream_captures(schedule_lock& lock, int device);
void forbid_legacy_stream_during_capture(schedule_lock& lock, int device);
void forbid_device_wait_during_capture(int device);

/// Guards allocation, queries and waits, which only relaxed mode allows beside a capture.
void forbid_unsafe_call_during_capture();

}  // namespace cumpi_sim
