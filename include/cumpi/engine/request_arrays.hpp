// Completing arrays of requests, which may mix ours with MPI's own.
#pragma once

#include "requests.hpp"

namespace cumpi::detail {

inline MPI_Status* status_at(MPI_Status* statuses, int index) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + index;
}

inline int wait_all(call_site call, int count, MPI_Request* requests, MPI_Status* statuses) {
  if (!waits_by_testing() || count <= 0 || requests == nullptr) return PMPI_Waitall(count, requests, statuses);
  const traced_call range(call.name);
  outcome result;
  for (int i = 0; i < count; ++i) {
    const int code = wait_one(call, requests[i], status_at(statuses, i), result);
    if (statuses != MPI_STATUSES_IGNORE) statuses[i].MPI_ERROR = code;
  }
  return result.deliver(true);
}

/// An array with our requests replaced by null ones, for MPI to test the rest. What MPI completes is copied back.
class native_requests {
 public:
  CUMPI_OUTLINE native_requests(int count, MPI_Request* mixed) : mixed_(mixed), own_(std::move(spare())) {
    own_.assign(mixed, mixed + count);
    for (MPI_Request& each : own_) each = is_ours(each) ? MPI_REQUEST_NULL : each;
  }
  native_requests(const native_requests&) = delete;
  native_requests& operator=(const native_requests&) = delete;
  CUMPI_OUTLINE ~native_requests() {
    for (std::size_t i = 0; i < own_.size(); ++i) {
      if (mixed_[i] != own_[i] && !is_ours(mixed_[i])) mixed_[i] = own_[i];
    }
    spare() = std::move(own_);
  }

  MPI_Request* data() { return own_.data(); }

 private:
  static std::vector<MPI_Request>& spare() { return engine().spare_requests; }

  MPI_Request* mixed_;
  std::vector<MPI_Request> own_;
};

template <on_completion Action, class NativeTest>
int test_all_with(NativeTest native, call_site call, int count, MPI_Request* requests, int* flag,
                  MPI_Status* statuses) {
  if (!engine_runs() || count < 0 || requests == nullptr || flag == nullptr) {
    return native(count, requests, flag, statuses);
  }
  outcome result;
  {
    const held lock(engine().mutex);
    poll_locked(call);
    *flag = 1;
    for (int i = 0; i < count && *flag != 0; ++i) *flag = !is_ours(requests[i]) || is_complete(call, requests[i]);
    int code = MPI_SUCCESS;
    if (*flag != 0) code = native(count, native_requests(count, requests).data(), flag, statuses);
    result.note(code);
    for (int i = 0; i < count && *flag != 0; ++i) {
      const bool ours = is_ours(requests[i]);
      const int own_code = ours ? collect(call, requests[i], status_at(statuses, i), Action, result) : MPI_SUCCESS;
      if (statuses != MPI_STATUSES_IGNORE && (ours || code == MPI_SUCCESS)) statuses[i].MPI_ERROR = own_code;
    }
  }
  if (*flag == 0) after_empty_test();
  return result.deliver(true);
}

template <on_completion Action, class NativeTest>
int test_any_with(NativeTest native, call_site call, int count, MPI_Request* requests, int* index, int* flag,
                  MPI_Status* status) {
  if (!engine_runs() || count < 0 || requests == nullptr || index == nullptr || flag == nullptr) {
    return native(count, requests, index, flag, status);
  }
  outcome result;
  {
    const held lock(engine().mutex);
    poll_locked(call);
    bool any_active = false;
    *flag = 0;
    for (int i = 0; i < count && *flag == 0; ++i) {
      if (!is_ours(requests[i]) || is_inactive(call, requests[i])) continue;
      any_active = true;
      if (!is_complete(call, requests[i])) continue;
      collect(call, requests[i], status, Action, result);
      *index = i;
      *flag = 1;
    }
    if (*flag == 0) result.note(native(count, native_requests(count, requests).data(), index, flag, status));
    if (any_active && *index == MPI_UNDEFINED) *flag = 0;
  }
  if (*flag == 0) after_empty_test();
  return result.deliver();
}

template <on_completion Action, class NativeTest>
int test_some_with(NativeTest native, call_site call, int count, MPI_Request* requests, int* completed, int* indices,
                   MPI_Status* statuses) {
  if (!engine_runs() || count < 0 || requests == nullptr || completed == nullptr || indices == nullptr) {
    return native(count, requests, completed, indices, statuses);
  }
  outcome result;
  {
    const held lock(engine().mutex);
    poll_locked(call);
    const int code = native(count, native_requests(count, requests).data(), completed, indices, statuses);
    result.note(code);
    for (int i = 0; i < *completed && code == MPI_SUCCESS && statuses != MPI_STATUSES_IGNORE; ++i) {
      statuses[i].MPI_ERROR = MPI_SUCCESS;
    }
    for (int i = 0; i < count; ++i) {
      if (!is_ours(requests[i]) || is_inactive(call, requests[i])) continue;
      if (*completed == MPI_UNDEFINED) *completed = 0;
      if (!is_complete(call, requests[i])) continue;
      const int own_code = collect(call, requests[i], status_at(statuses, *completed), Action, result);
      if (statuses != MPI_STATUSES_IGNORE) statuses[*completed].MPI_ERROR = own_code;
      indices[(*completed)++] = i;
    }
  }
  if (*completed == 0) after_empty_test();
  return result.deliver(true);
}

CUMPI_OUTLINE inline int test_all(call_site call, int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  return test_all_with<on_completion::retire>(PMPI_Testall, call, count, requests, flag, statuses);
}

CUMPI_OUTLINE inline int test_any(call_site call, int count, MPI_Request* requests, int* index, int* flag,
                                  MPI_Status* status) {
  return test_any_with<on_completion::retire>(PMPI_Testany, call, count, requests, index, flag, status);
}

CUMPI_OUTLINE inline int test_some(call_site call, int count, MPI_Request* requests, int* completed, int* indices,
                                   MPI_Status* statuses) {
  return test_some_with<on_completion::retire>(PMPI_Testsome, call, count, requests, completed, indices, statuses);
}

#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
// These leave the array as it is.
inline int request_get_status_all(call_site call, int count, const MPI_Request* requests, int* flag,
                                  MPI_Status* statuses) {
  return test_all_with<on_completion::keep>(PMPI_Request_get_status_all, call, count,
                                            const_cast<MPI_Request*>(requests), flag, statuses);
}

inline int request_get_status_any(call_site call, int count, const MPI_Request* requests, int* index, int* flag,
                                  MPI_Status* status) {
  return test_any_with<on_completion::keep>(PMPI_Request_get_status_any, call, count,
                                            const_cast<MPI_Request*>(requests), index, flag, status);
}

inline int request_get_status_some(call_site call, int count, const MPI_Request* requests, int* completed, int* indices,
                                   MPI_Status* statuses) {
  return test_some_with<on_completion::keep>(PMPI_Request_get_status_some, call, count,
                                             const_cast<MPI_Request*>(requests), completed, indices, statuses);
}
#endif

inline int wait_any(call_site call, int count, MPI_Request* requests, int* index, MPI_Status* status) {
  if (!waits_by_testing()) return PMPI_Waitany(count, requests, index, status);
  const traced_call range(call.name);
  int code = MPI_SUCCESS;
  int flag = 0;
  wait_until(call, [&] { return (code = test_any(call, count, requests, index, &flag, status)) != 0 || flag != 0; });
  return code;
}

inline int wait_some(call_site call, int count, MPI_Request* requests, int* completed, int* indices,
                     MPI_Status* statuses) {
  if (!waits_by_testing()) return PMPI_Waitsome(count, requests, completed, indices, statuses);
  const traced_call range(call.name);
  int code = MPI_SUCCESS;
  wait_until(call, [&] {
    return (code = test_some(call, count, requests, completed, indices, statuses)) != 0 || *completed != 0;
  });
  return code;
}

}  // namespace cumpi::detail
