#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "commands/common.hpp"
#include "halo/exchanges.hpp"
#include "kernels/kernels.hpp"
#include "results/topology.hpp"

namespace bench {
namespace {

constexpr std::size_t weather_fields = 4;
constexpr std::size_t weather_halo = 3;
constexpr std::size_t usual_repetitions = 5000;
/// Each halo plan takes some of the MPI's communicators, of which MPICH has 2048.
constexpr std::size_t most_exchanges_in_flight = 128;

/// The exchanges that can be in flight together. A repetition with more goes round them again.
using exchange_set = std::vector<exchange_pointer>;

class weather_model {
 public:
  weather_model(const overlap_options& chosen, memory_kind memory)
      : chosen_(chosen),
        domain_({1, 0, 0}, {chosen.ke, chosen.je, chosen.ie},
                {0, std::min(weather_halo, chosen.je), std::min(weather_halo, chosen.ie)}),
        queue_(is_on_device(memory)),
        smoothed_(
            memory, domain_.cells(), [](std::size_t) { return 0.0; },
            [this](std::size_t cell) { return sum_at(cell); }) {
    // The stencil keeps off the ghost cells, which may be changing.
    const auto inner = [](std::size_t cells) { return cells > 2 ? cells - 2 : 0; };
    const box part{{0, domain_.width[1] + 1, domain_.width[2] + 1}, {chosen.ke, inner(chosen.je), inner(chosen.ie)}};
    stencil_ = {part.size(), smoothed_.data<double>() + domain_.offset_of(part), {}, domain_.spacing()};
    storage_.reserve(weather_fields);
    for (std::size_t field = 0; field < weather_fields; ++field) {
      fields_.push_back(&storage_.emplace_back(domain_.make_field(memory, field)));
      stencil_.in[field] = fields_.back()->data<double>() + domain_.offset_of(part);
    }
  }

  [[nodiscard]] const grid& domain() const { return domain_; }

  /// The halo plan, and hand-written exchanges over cuMPI and over the plain MPI.
  std::vector<exchange_set> make_exchanges(const options& chosen, journal& log) const {
    std::vector<exchange_set> sets;
    for (std::size_t each = 0; each < std::min(chosen_.exchanges, most_exchanges_in_flight); ++each) {
      transports ways = mpi_alternatives(group::world(), smoothed_.kind(), chosen, log);
      ways.insert(ways.begin(), c_api(group::world()));
      sets.resize(1 + ways.size());
      sets[0].push_back(planned(domain_, fields_));
      for (std::size_t way = 0; way < ways.size(); ++way) {
        sets[1 + way].push_back(packed_by_hand(domain_, fields_, std::move(ways[way])));
      }
    }
    return sets;
  }

  [[nodiscard]] method compute_alone() const {
    const auto repetition = [this] {
      for (std::size_t each = 0; each < chosen_.exchanges; ++each) {
        enqueue(queue_.stream(), stencil_);
        if (chosen_.order != exchange_order::in_flight) queue_.finish();
      }
      queue_.finish();
    };
    return {"stencil", repeating(repetition), {&smoothed_}, "none"};
  }

  [[nodiscard]] method exchanging(const exchange_set& set, bool computes) const {
    field_list checked = fields_;
    if (computes) checked.push_back(&smoothed_);
    return {set[0]->name, repeating([this, &set, computes] { repeat_once(set, computes); }), checked, set[0]->route};
  }

 private:
  /// The fields are linear inside a rank's box, so that diffusion leaves each as it is.
  [[nodiscard]] double sum_at(std::size_t cell) const {
    double sum = 0;
    for (std::size_t field = 0; field < weather_fields; ++field) sum += domain_.value_of(field, cell);
    return domain_.is_inside(cell, {0, 1, 1}) ? sum : 0;
  }

  void repeat_once(const exchange_set& set, bool computes) const {
    for (std::size_t index = 0; index < chosen_.exchanges; ++index) {
      const exchange_pointer& each = set[index % set.size()];
      if (chosen_.order == exchange_order::in_flight && index >= set.size()) each->wait();
      each->start();
      if (chosen_.order == exchange_order::before_compute) each->wait();
      if (computes) enqueue(queue_.stream(), stencil_);
      if (chosen_.order == exchange_order::in_order) each->wait();
      if (computes && chosen_.order != exchange_order::in_flight) queue_.finish();
    }
    if (chosen_.order != exchange_order::in_flight) return;
    for (const exchange_pointer& each : set) each->wait();
    if (computes) queue_.finish();
  }

  const overlap_options& chosen_;
  grid domain_;
  work_queue queue_;
  checked_buffer smoothed_;
  std::vector<checked_buffer> storage_;
  field_list fields_;
  stencil_body stencil_{};
};

const char* order_text(exchange_order order) {
  if (order == exchange_order::in_flight) return "all in flight";
  return order == exchange_order::in_order ? "in order" : "synchronous";
}

double noise_of(const result& row) { return row.seconds.median * row.seconds.spread; }

std::string overlap_text(const result& row) {
  if (row.values.count("overlap_percent") == 0) return "";
  return fmt::format("{:.0f}% ±{:.0f}", row.values.at("overlap_percent"), row.values.at("overlap_spread"));
}

/// The results are: compute alone, then communication alone and both together for each method.
void add_overlap(std::vector<result>& results, bool is_on_gpu, journal& log) {
  const double compute = results[0].seconds.median;
  for (std::size_t index = 1; index < results.size(); index += 2) {
    const double communication = results[index].seconds.median;
    result& both = results[index + 1];
    const double shorter = std::min(compute, communication);
    const double hidden = 100 * (compute + communication - both.seconds.median) / shorter;
    const double noise = 100 * std::hypot(noise_of(results[0]), noise_of(results[index]), noise_of(both)) / shorter;
    const double percent = both.values["overlap_percent"] = std::clamp(hidden, 0.0, 100.0);
    both.values["overlap_spread"] = std::min(noise, 100.0);
    if (is_on_gpu && both.method == plan_method && compute > communication && both.shape != "synchronous") {
      log.target("the halo plan hides 90% of communication behind longer compute", overlap_text(both), percent >= 90,
                 std::abs(percent - 90) < noise);
    }
  }
}

void print_overlap(const std::vector<result>& results, const std::string& title, journal& log) {
  table rows(log.out, title,
             {{"what", 13, true},
              {"method", 22, true},
              {"µs", 11},
              {"over ranks: mean"},
              {"min", 7},
              {"max", 7},
              {"repetitions"},
              {"overlap", 9},
              {"route", 0, true}});
  for (const result& row : results) {
    rows.row({row.test, row.method, with_spread(microseconds(row), row), figure_text(row.seconds.rank_mean * 1e6),
              figure_text(row.seconds.rank_min * 1e6), figure_text(row.seconds.rank_max * 1e6),
              std::to_string(row.seconds.iterations), overlap_text(row), row.route});
  }
}

void run_overlap_in(const options& chosen, journal& log, memory_kind memory) {
  const overlap_options& asked = chosen.overlap;
  const weather_model model(asked, memory);
  const std::vector<exchange_set> sets =
      asked.no_communication ? std::vector<exchange_set>() : model.make_exchanges(chosen, log);
  std::vector<method> methods;
  std::vector<const char*> tests;
  const auto add = [&](const char* test, const method& way) {
    tests.push_back(test);
    methods.push_back(way);
  };
  if (!asked.no_compute) add("compute", model.compute_alone());
  for (const exchange_set& set : sets) {
    add("communication", model.exchanging(set, false));
    if (!asked.no_compute) add("both", model.exchanging(set, true));
  }

  effort limits(chosen);
  limits.ignores_time = asked.repetitions > 0;
  limits.most_iterations = limits.ignores_time ? asked.repetitions : usual_repetitions;
  const std::size_t bytes = asked.exchanges * weather_fields * model.domain().ghost_cells() * sizeof(double);
  std::vector<result> results =
      measure(log, group::world(), {"overlap", memory, bytes, order_text(asked.order)}, methods, limits);
  for (std::size_t index = 0; index < results.size(); ++index) results[index].test = tests[index];
  if (!asked.no_compute) add_overlap(results, is_on_device(memory), log);
  print_overlap(
      results,
      fmt::format("overlap, {} memory: {} fields of {} x {} x {} on each of {} x {} ranks, {} exchange(s) per "
                  "repetition, {}",
                  cumpi::detail::name_of(memory), weather_fields, asked.ie, asked.je, asked.ke,
                  model.domain().ranks()[2], model.domain().ranks()[1], asked.exchanges, order_text(asked.order)),
      log);
  if (!is_on_device(memory) && !sets.empty() && !asked.no_compute) {
    log.out.line("  On the host one core both computes and copies, so expect little overlap.");
  }
  log.add(results);
}

}  // namespace

void run_overlap(const options& chosen, journal& log) {
  const memory_kind usual = all_have_gpus(log.run.machine) ? memory_kind::device : memory_kind::host;
  for (const memory_kind memory : memories_to_run(chosen, log, {usual, memory_kind::device})) {
    run_overlap_in(chosen, log, memory);
  }
}

}  // namespace bench
