// Forms NCCL communicators on demand, without blocking, and with one outcome on all their members.
//
// Members JOIN at the leader, the highest rank. It checks their GPUs and STARTs the creation, which takes its turn
// in the ordering protocol. Members REPORT how it went, and the leader's VERDICT makes the team usable or not.
#pragma once

#include <vector>

#include "../platform/thread.hpp"
#include "control.hpp"
#include "team.hpp"

namespace cumpi::detail {

class teams {
 public:
  /// Each costs hundreds of megabytes on the GPU. Past these numbers, other routes serve.
  static constexpr std::size_t most_pairs = 16;
  static constexpr std::size_t most_for_collectives = 16;

  teams(int rank, control_channel& control, ordering& order) : rank_(rank), control_(control), order_(order) {}

  CUMPI_OUTLINE team& named(std::uint64_t id) {
    for (team* each : all_) {
      if (each->id == id) return *each;
    }
    all_.push_back(new team(id));
    return *all_.back();
  }

  /// Every member must call this. `own_gpu` is null on a rank that has none, which fails the team.
  team& require(std::uint64_t id, team_purpose purpose, const std::vector<int>& members, gpu* own_gpu) {
    team& wanted = named(id);
    if (wanted.members.empty()) join(wanted, purpose, members, own_gpu);
    return wanted;
  }

  /// A usable team that holds both ranks, or else one that is formed for the pair.
  CUMPI_OUTLINE team& for_message_from(int sender, int sender_device, std::uint64_t sender_gpu, gpu& own_gpu) {
    for (team* each : all_) {
      const bool usable = each->state == availability::yes && each->purpose != team_purpose::streams;
      if (usable && each->own_gpu == &own_gpu && each->position_of(sender) >= 0) return *each;
    }
    const int position = rank_ < sender ? 0 : 1;
    team& pair = named(team_share(position, rank_, own_gpu.identity) + team_share(1 - position, sender, sender_gpu));
    if (pair.members.empty()) {
      control_message message = control_message::of(control_kind::pair_wanted);
      message.team = pair.id;
      message.device = sender_device;
      control_.send(sender, message);
      join_pair(pair.id, sender, own_gpu);
    }
    return pair;
  }

  CUMPI_COLD void join_pair(std::uint64_t id, int peer, gpu& own_gpu) {
    std::vector<int> members(2, peer);
    members[rank_ < peer ? 0 : 1] = rank_;
    require(id, team_purpose::pair, members, &own_gpu);
  }

  CUMPI_COLD void receive(const control_message& message) {
    team& about = named(message.team);
    switch (message.kind) {
      case control_kind::team_join: return on_join(about, message);
      case control_kind::team_start:
        about.unique_id = message.nccl;
        return order_.ready({message.epoch, about.id, -1, -1, &about.members, 0, &about});
      case control_kind::team_report:
        // One failure decides, since it may leave the other members waiting inside NCCL.
        if (!message.ok || ++about.reports == about.members.size()) announce(about, message.ok);
        return;
      default: return on_verdict(about, message.ok);
    }
  }

  CUMPI_COLD void report_creation(team& created) {
    control_message message = control_message::of(control_kind::team_report);
    message.team = created.id;
    message.ok = created.nccl != nullptr;
    control_.send(created.leader, message);
    if (message.ok) created_.push_back(&created);
  }

  /// Destroys in the order of creation, which all members share. Teams for streams are left to the end of the
  /// process: destroying one waits for every graph that has captured it, and the program may still hold those.
  CUMPI_COLD void release(bool cuda_too) {
    for (team* each : created_) {
      const bool idle = each->state == availability::yes && each->purpose != team_purpose::streams;
      if (cuda_too && idle) nccl_destroy(each->nccl);
    }
    for (team* each : all_) {
      if (!each->abandoned) delete each;
    }
  }

 private:
  CUMPI_COLD void join(team& wanted, team_purpose purpose, const std::vector<int>& members, gpu* own_gpu) {
    std::size_t alike = 0;
    for (const team* each : all_) {
      if (!each->members.empty() && each->purpose == purpose && each->state != availability::no) ++alike;
    }
    wanted.purpose = purpose;
    wanted.members = members;
    wanted.position = wanted.position_of(rank_);
    for (const int member : members) wanted.leader = member > wanted.leader ? member : wanted.leader;

    control_message message = control_message::of(control_kind::team_join);
    message.team = wanted.id;
    message.epoch = order_.clock();
    if (own_gpu != nullptr) {
      wanted.own_gpu = own_gpu;
      wanted.device = own_gpu->device;
      message.gpu = own_gpu->identity;
      message.ok = purpose == team_purpose::streams ||
                   alike < (purpose == team_purpose::pair ? most_pairs : most_for_collectives);
    }
    control_.send(wanted.leader, message);
  }

  CUMPI_COLD void on_join(team& forming, const control_message& message) {
    forming.all_willing = forming.all_willing && message.ok;
    for (const std::uint64_t other : forming.joined_gpus) {
      if (other == message.gpu) forming.all_willing = false;  // NCCL refuses two ranks on one GPU
    }
    forming.joined_gpus.push_back(message.gpu);
    if (message.epoch > forming.epoch) forming.epoch = message.epoch;
    if (forming.joined_gpus.size() != forming.members.size()) return;
    if (!forming.all_willing) return announce(forming, false);

    control_message start = control_message::of(control_kind::team_start);
    start.epoch = forming.epoch;
    try {
      start.nccl = nccl_new_id();
    } catch (const error& failure) {
      if (log_routes) say("%s", failure.what());
      return announce(forming, false);
    }
    tell_members(forming, start);
  }

  CUMPI_COLD void announce(team& decided, bool usable) {
    if (std::exchange(decided.announced, true)) return;
    control_message verdict = control_message::of(control_kind::team_verdict);
    verdict.ok = usable;
    tell_members(decided, verdict);
  }

  CUMPI_COLD void tell_members(const team& about, control_message& message) {
    message.team = about.id;
    for (const int member : about.members) control_.send(member, message);
  }

  CUMPI_COLD static void on_verdict(team& decided, bool usable) {
    decided.state = usable ? availability::yes : availability::no;
    decided.decided_at = seconds_now();
    if (usable) add_to(counted.nccl_communicators, 1);
    if (!log_routes) return;
    if (usable) return say("made an NCCL communicator of %zu ranks", decided.members.size());
    say("no NCCL communicator for %zu ranks: a GPU is shared or missing, set-up failed, or there are too many",
        decided.members.size());
  }

  int rank_;
  control_channel& control_;
  ordering& order_;
  std::vector<team*> all_;
  std::vector<team*> created_;
};

}  // namespace cumpi::detail
