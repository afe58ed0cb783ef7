// The `nccl` route: connects the ordering protocol to the control channel and to the launcher thread.
#pragma once

#include "launcher.hpp"
#include "teams.hpp"
#include "transfer.hpp"

namespace cumpi::detail {

class nccl_route final : order_actions {
 public:
  nccl_route(int rank, control_channel& control)
      : order(rank), communicators(rank, control, order), rank_(rank), control_(control) {}

  /// The data must be ready, so that what has been launched always finishes without this rank's help.
  void carry(transfer& payload, std::uint64_t epoch, std::uint64_t id) {
    const int sender = payload.outgoing ? rank_ : payload.peer;
    const int receiver = payload.outgoing ? payload.peer : rank_;
    order.ready({epoch, id, sender, receiver, nullptr, payload.carrier->id, &payload});
  }

  void carry_collective(launchable& work, std::uint64_t epoch, std::uint64_t id) {
    order.ready({epoch, id, -1, -1, &work.carrier->members, 0, &work});
  }

  void receive(int from, const order_message& message) { order.receive(from, message, *this); }

  void advance() {
    if (first_ != nullptr && has_finished()) {
      team& carrier = *first_->carrier;
      if (first_ == &carrier && !carrier.abandoned) communicators.report_creation(carrier);
      std::exchange(first_, nullptr)->completed();
      if (second_ != nullptr) second_->completed();
      order.launch_finished();
    }
    order.advance(*this);
  }

  CUMPI_COLD void release(bool cuda_too) {
    delete thread_;
    communicators.release(cuda_too);
  }

  ordering order;
  teams communicators;

 private:
  static constexpr double seconds_until_stuck = 2;
  static constexpr unsigned polls_between_health_checks = 256;

  void send(int rank, const order_message& message) override {
    control_message wrapped = control_message::of(control_kind::order);
    wrapped.order = message;
    control_.send(rank, wrapped);
  }

  void launch(launchable* first, launchable* second) override {
    if (thread_ == nullptr) thread_ = new launcher;
    first_ = first;
    second_ = second;
    enqueued_ = false;
    thread_->submit({first, second, first->carrier->nccl, first->carrier->own_gpu});
  }

  CUMPI_OUTLINE bool has_finished() {
    team& carrier = *first_->carrier;
    if (!enqueued_) {
      if (!thread_->has_enqueued()) return gave_up_on(carrier);
      if (first_ == &carrier) return true;
      enqueued_ = true;
      finished_.set(*carrier.own_gpu, carrier.own_gpu->nccl_stream);
    }
    if (finished_.reached()) return true;
    if (++polls_ % polls_between_health_checks == 0) nccl_check_health(carrier.nccl);
    return false;
  }

  /// When creation fails on one member, NCCL keeps the others waiting for it for ever.
  bool gave_up_on(team& carrier) {
    sched_yield();  // a rank bound to one core shares it with the launcher
    if (carrier.state != availability::no || seconds_now() < carrier.decided_at + seconds_until_stuck) return false;
    carrier.abandoned = true;
    std::exchange(thread_, nullptr)->abandon();
    return true;
  }

  int rank_;
  control_channel& control_;
  launcher* thread_ = nullptr;
  launchable* first_ = nullptr;
  launchable* second_ = nullptr;
  bool enqueued_ = false;
  marker finished_;
  unsigned polls_ = 0;
};

}  // namespace cumpi::detail
