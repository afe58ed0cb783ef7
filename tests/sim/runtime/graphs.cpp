// Capturing, instantiating and launching graphs.
#include "../core/streams.hpp"
#include "call.hpp"

using namespace cumpi_sim;

namespace {

struct graph_instance {
  graph recorded;
  /// Launches of one instance run one after another.
  task_ptr last_launch{};
};

using graph_table = handle_table<cudaGraph_t, graph, &resources::graphs>;
using instance_table = handle_table<cudaGraphExec_t, graph_instance, &resources::graphs>;

void launch_graph(schedule_lock& lock, graph_instance& instance, stream& queue) {
  forbid_in_capture(queue.captured, cudaErrorStreamCaptureUnsupported);
  const task_ptr start = enqueue(lock, queue, {}, {instance.last_launch});
  std::vector<task_ptr> tasks;
  for (const graph_node& node : instance.recorded.nodes) {
    std::vector<task_ptr> after{start};
    for (const std::size_t earlier : node.after) after.push_back(tasks[earlier]);
    tasks.push_back(submit(lock, node.job, queue.device, std::move(after)));
  }
  instance.last_launch = enqueue(lock, queue, {}, std::move(tasks));
}

void describe_capture(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id) {
  schedule_lock lock = lock_schedule();
  const std::shared_ptr<stream> queue = find_stream(lock, handle);
  require(!queue->legacy || !blocking_stream_captures(lock, queue->device), cudaErrorStreamCaptureImplicit);
  output(status) = cudaStreamCaptureStatusNone;
  if (const auto& session = queue->captured.session) {
    *status = session->spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    if (id != nullptr) *id = session->id;
  }
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    schedule_lock lock = lock_schedule();
    begin_capture(lock, find_stream(lock, handle), mode);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* captured) {
  return runtime_call(__func__, [&] {
    output(captured) = nullptr;
    schedule_lock lock = lock_schedule();
    *captured = graph_table::add(lock, std::make_shared<graph>(end_capture(lock, *find_stream(lock, handle))));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&] { describe_capture(handle, status, nullptr); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* captured, const cudaGraphNode_t** dependencies,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     std::size_t* /*dependency_count*/) {
  return runtime_call("cudaStreamGetCaptureInfo", [&] {
    require(captured == nullptr && dependencies == nullptr, cudaErrorNotSupported);
    describe_capture(handle, status, id);
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call(__func__, [&] { std::swap(output(mode), this_thread().capture_mode); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t captured, unsigned long long /*flags*/) {
  return runtime_call(__func__, [&] {
    cudaGraphExec_t& result = output(instance);
    schedule_lock lock = lock_schedule();
    result =
        instance_table::add(lock, std::make_shared<graph_instance>(graph_instance{*graph_table::find(lock, captured)}));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t captured, unsigned long long flags) {
  return cudaGraphInstantiate(instance, captured, flags);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t captured, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call(__func__, [&] {
    require(nodes == nullptr, cudaErrorNotSupported);
    schedule_lock lock = lock_schedule();
    output(count) = graph_table::find(lock, captured)->nodes.size();
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t instance, cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    schedule_lock lock = lock_schedule();
    enqueue(lock, *find_stream(lock, handle), {}, {instance_table::find(lock, instance)->last_launch});
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    schedule_lock lock = lock_schedule();
    launch_graph(lock, *instance_table::find(lock, instance), *find_stream(lock, handle));
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return runtime_call(__func__, [&] {
    schedule_lock lock = lock_schedule();
    instance_table::remove(lock, instance);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t captured) {
  return runtime_call(__func__, [&] {
    schedule_lock lock = lock_schedule();
    graph_table::remove(lock, captured);
  });
}

}  // extern "C"
