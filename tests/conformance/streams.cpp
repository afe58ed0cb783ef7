// What waits for what: streams, default streams, events and capture.
#include "fixtures.hpp"

using namespace conformance;

// What code compiled with a per-thread default stream calls.
extern "C" cudaError_t cudaEventRecord_ptsz(cudaEvent_t event, cudaStream_t stream);

TEST_CASE("the legacy stream and blocking streams wait for each other", "[cuda]") {
  const owned_stream blocking;
  const owned_stream independent(cudaStreamNonBlocking);
  {
    const gate closed(blocking);
    ok(passes(independent));
    CHECK(is_held_up(cudaStreamLegacy));
  }
  const gate closed(cudaStreamLegacy);
  CHECK(is_held_up(blocking));
  ok(passes(independent));
}

TEST_CASE("the per-thread stream waits for the legacy stream, and for no other", "[cuda]") {
  const owned_stream other;
  {
    const gate closed(cudaStreamLegacy);
    CHECK(is_held_up(cudaStreamPerThread));
  }
  const owned_event event;
  const gate closed(other);
  ok(passes(cudaStreamPerThread));
  ok(cudaEventRecord_ptsz(event, nullptr));
  ok(cudaEventSynchronize(event));
}

TEST_CASE("the legacy stream does not wait for a non-blocking one", "[cuda]") {
  const owned_stream independent(cudaStreamNonBlocking);
  const gate closed(independent);
  ok(passes(cudaStreamLegacy));
  CHECK(cudaStreamQuery(independent) == cudaErrorNotReady);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a wait binds to the event's latest record at the time of the call", "[cuda]") {
  const owned_stream slow;
  const owned_stream idle;
  const owned_stream waiting;
  const owned_event event;
  ok(cudaEventQuery(event));
  const gate closed(slow);
  ok(cudaEventRecord(event, slow));
  ok(cudaStreamWaitEvent(waiting, event));
  ok(cudaEventRecord(event, idle));
  ok(cudaEventSynchronize(event));
  CHECK(is_held_up(waiting));
}

TEST_CASE("cudaFree, device synchronisation and a copy to pageable memory wait", "[cuda]") {
  const owned_stream stream(cudaStreamNonBlocking);
  const device_array<int> array(1);
  void* doomed = nullptr;
  ok(cudaMalloc(&doomed, 1 << 22));
  int value = 0;
  CHECK(waits_for(stream, [] { cudaDeviceSynchronize(); }));
  CHECK(waits_for(stream, [&] { cudaFree(doomed); }));
  CHECK(waits_for(stream, [&] { cudaMemcpyAsync(&value, array.data(), sizeof value, cudaMemcpyDefault, stream); }));
}

TEST_CASE("a captured graph runs at each launch, with its forks, and not before", "[cuda]") {
  const owned_stream origin;
  const owned_stream fork;
  const owned_event forked;
  const owned_event joined;
  const device_array<int> values({1, 2, 3});
  int runs = 0;
  ok(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  ok(cudaMemcpyAsync(values.data(), values.data() + 1, sizeof(int), cudaMemcpyDefault, origin));
  ok(cudaEventRecord(forked, origin));
  ok(cudaStreamWaitEvent(fork, forked));
  ok(cudaMemcpyAsync(values.data() + 1, values.data() + 2, sizeof(int), cudaMemcpyDefault, fork));
  ok(cudaLaunchHostFunc(
      origin, [](void* counter) { ++*static_cast<int*>(counter); }, &runs));
  ok(cudaEventRecord(joined, fork));
  ok(cudaStreamWaitEvent(origin, joined));
  const captured_graph graph(origin);
  CHECK(values.read() == std::vector<int>{1, 2, 3});
  graph.launch(origin);
  CHECK(values.read() == std::vector<int>{2, 3, 3});
  graph.launch(origin);
  CHECK(values.read() == std::vector<int>{3, 3, 3});
  CHECK(runs == 2);
}

TEST_CASE("what capture forbids fails, and spoils the capture", "[cuda]") {
  const owned_stream stream;
  const owned_stream fork;
  const owned_event event;
  const device_array<int> array(1);
  void* memory = nullptr;
  cudaError_t at_end = cudaErrorStreamCaptureInvalidated;
  fails_with(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ok(cudaEventRecord(event, stream));
  SECTION("synchronising") { fails_with(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize(stream)); }
  SECTION("allocating") { fails_with(cudaErrorStreamCaptureUnsupported, cudaMalloc(&memory, 8)); }
  SECTION("the legacy stream") {
    fails_with(cudaErrorStreamCaptureImplicit, cudaMemsetAsync(array.data(), 0, 1, cudaStreamLegacy));
  }
  SECTION("a fork that does not rejoin") {
    ok(cudaStreamWaitEvent(fork, event));
    ok(cudaMemsetAsync(array.data(), 0, 1, fork));
    at_end = cudaErrorStreamCaptureUnjoined;
  }
  cudaGraph_t graph = nullptr;
  fails_with(at_end, cudaStreamEndCapture(stream, &graph));
}

TEST_CASE("relaxed mode allows allocation during capture", "[cuda]") {
  const owned_stream stream;
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  ok(cudaThreadExchangeStreamCaptureMode(&mode));
  CHECK(mode == cudaStreamCaptureModeGlobal);
  const device_array<int> array(1);
  ok(cudaThreadExchangeStreamCaptureMode(&mode));
  cudaStreamCaptureStatus status{};
  ok(cudaStreamIsCapturing(stream, &status));
  CHECK(status == cudaStreamCaptureStatusActive);
  const captured_graph graph(stream);
}
