// CUMPI_TIMEOUT for a thread that is blocked inside NCCL, where it can neither poll nor look at the time.
#pragma once

#include "diagnosis.hpp"

namespace cumpi::detail {

/// Ends the job if it is still armed when the time is up.
class CUMPI_SHARED nccl_alarm : ring {
 public:
  nccl_alarm() = default;
  nccl_alarm(const nccl_alarm&) = delete;
  nccl_alarm& operator=(const nccl_alarm&) = delete;
  ~nccl_alarm() { disarm(); }

  void arm(call_site call) {
    if (call_ == nullptr && process.ranks->options.timeout > 0) enlist(call, process.ranks->options.timeout);
  }

  void disarm() {
    if (call_ == nullptr) return;
    const held lock(mutex);
    leave();
    call_ = nullptr;
  }

 private:
  CUMPI_COLD void enlist(call_site call, double timeout) {
    const held lock(mutex);
    if (armed == nullptr) {
      armed = new ring;
      pthread_detach(start_thread(&watch, nullptr));
    }
    call_ = call.name;
    timeout_ = timeout;
    deadline_ = seconds_now() + timeout;
    armed->push_back(*this);
  }

  /// This thread may not call MPI, so it leaves it to the launcher to end the other ranks.
  [[noreturn]] CUMPI_COLD static void* watch(void* /*unused*/) {
    constexpr unsigned microseconds_between_looks = 100000;
    for (;; usleep(microseconds_between_looks)) {
      const held lock(mutex);
      const auto* oldest = armed->empty() ? nullptr : static_cast<const nccl_alarm*>(armed->next());
      if (oldest == nullptr || seconds_now() < oldest->deadline_) continue;
      say("%s has not completed within CUMPI_TIMEOUT (%g s)", oldest->call_, oldest->timeout_);
      say("  %s, route nccl: waiting inside NCCL for other ranks to make the matching call", oldest->call_);
      usleep(static_cast<unsigned>(seconds_for_others_to_report * 1e6));
      say("ending the job: a call timed out");
      let_output_through();
      std::_Exit(EXIT_FAILURE);
    }
  }

  static inline optional_mutex mutex{true};
  static inline ring* armed = nullptr;  // never destroyed, as the thread outlives main

  const char* call_ = nullptr;
  double timeout_ = 0;
  double deadline_ = 0;
};

}  // namespace cumpi::detail
