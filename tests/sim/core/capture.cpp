#include "capture.hpp"

#include <algorithm>
#include <utility>

#include "streams.hpp"

namespace cumpi_sim {
namespace {

struct capture_list {
  std::vector<std::shared_ptr<capture>> open;
  unsigned long long last_id = 0;
};

template <class Predicate>
capture* find_capture(Predicate matches) {
  const auto& open = immortal<capture_list>().open;
  const auto found = std::find_if(open.begin(), open.end(), [&](const auto& session) { return matches(*session); });
  return found != open.end() ? found->get() : nullptr;
}

capture* blocking_capture_on(int device) {
  return find_capture([device](const capture& session) {
    return std::any_of(session.streams.begin(), session.streams.end(),
                       [device](const auto& queue) { return queue->blocking && queue->device == device; });
  });
}

bool all_work_leads_to(const graph& recorded, const std::vector<std::size_t>& ends) {
  std::vector<bool> joined(recorded.nodes.size());
  for (const std::size_t node : ends) joined[node] = true;
  for (std::size_t node = joined.size(); node-- > 0;) {
    if (!joined[node]) return false;
    for (const std::size_t earlier : recorded.nodes[node].after) joined[earlier] = true;
  }
  return true;
}

}  // namespace

void begin_capture(schedule_lock& /*lock*/, const std::shared_ptr<stream>& origin, cudaStreamCaptureMode mode) {
  require(!origin->legacy, cudaErrorStreamCaptureUnsupported);
  require(!origin->captured.session, cudaErrorIllegalState);
  auto& captures = immortal<capture_list>();
  captures.open.push_back(
      std::make_shared<capture>(capture{{}, {origin}, mode, std::this_thread::get_id(), ++captures.last_id}));
  origin->captured = {captures.open.back(), {}};
}

graph end_capture(schedule_lock& /*lock*/, stream& origin) {
  const auto [session, ends] = origin.captured;
  require(session != nullptr, cudaErrorIllegalState);
  if (session->streams.front().get() != &origin) spoil(*session, cudaErrorStreamCaptureUnmatched);
  require(session->mode == cudaStreamCaptureModeRelaxed || session->thread == std::this_thread::get_id(),
          cudaErrorStreamCaptureWrongThread);
  for (const auto& queue : std::exchange(session->streams, {})) queue->captured = {};
  auto& open = immortal<capture_list>().open;
  open.erase(std::find(open.begin(), open.end(), session));
  graph recorded = std::exchange(session->recorded, {});
  require(!session->spoiled, cudaErrorStreamCaptureInvalidated);
  require(all_work_leads_to(recorded, ends), cudaErrorStreamCaptureUnjoined);
  return recorded;
}

void add_node(schedule_lock& /*lock*/, capture_point& point, work job) {
  require(!point.session->spoiled, cudaErrorStreamCaptureInvalidated);
  if (!job.run) return;
  auto& nodes = point.session->recorded.nodes;
  nodes.push_back({std::move(job), point.after});
  point.after = {nodes.size() - 1};
}

void join_capture(schedule_lock& /*lock*/, const std::shared_ptr<stream>& queue, const capture_point& point) {
  require(!point.session->streams.empty(), cudaErrorInvalidValue);
  if (queue->legacy) spoil(*point.session, cudaErrorStreamCaptureImplicit);
  capture_point& own = queue->captured;
  if (!own.session) {
    own.session = point.session;
    own.session->streams.push_back(queue);
  }
  if (own.session != point.session) spoil(*own.session, cudaErrorStreamCaptureMerge);
  own.after.insert(own.after.end(), point.after.begin(), point.after.end());
}

void spoil(capture& session, cudaError_t error) {
  session.spoiled = true;
  throw cuda_failure{error};
}

void forbid_in_capture(const capture_point& point, cudaError_t error) {
  if (point.session) spoil(*point.session, error);
}

bool blocking_stream_captures(schedule_lock& /*lock*/, int device) { return blocking_capture_on(device) != nullptr; }

void forbid_legacy_stream_during_capture(schedule_lock& /*lock*/, int device) {
  if (capture* const session = blocking_capture_on(device)) spoil(*session, cudaErrorStreamCaptureImplicit);
}

void forbid_device_wait_during_capture(int device) {
  const schedule_lock lock = lock_schedule();
  capture* const session =
      find_capture([device](const capture& open) { return open.streams.front()->device == device; });
  if (session != nullptr) spoil(*session, cudaErrorStreamCaptureUnsupported);
}

void forbid_unsafe_call_during_capture() {
  const cudaStreamCaptureMode own_mode = this_thread().capture_mode;
  if (own_mode == cudaStreamCaptureModeRelaxed) return;
  const schedule_lock lock = lock_schedule();
  capture* const session = find_capture([own_mode](const capture& open) {
    if (open.thread == std::this_thread::get_id()) return open.mode != cudaStreamCaptureModeRelaxed;
    return own_mode == cudaStreamCaptureModeGlobal && open.mode == cudaStreamCaptureModeGlobal;
  });
  if (session != nullptr) spoil(*session, cudaErrorStreamCaptureUnsupported);
}

}  // namespace cumpi_sim
