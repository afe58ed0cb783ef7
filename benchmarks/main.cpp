#include <cstdio>
#include <cumpi/cumpi.hpp>
#include <exception>
#include <map>
#include <stdexcept>

#include "commands/commands.hpp"
#include "harness/knobs.hpp"
#include "harness/machine.hpp"
#include "results/files.hpp"

namespace bench {
namespace {

/// Failures of the measuring commands are left uncaught: unwinding would run collective destructors on one rank only.
[[noreturn]] void end_job_on_failure() {
  try {
    if (const std::exception_ptr failure = std::current_exception()) std::rethrow_exception(failure);
  } catch (const std::exception& failure) {
    cumpi::detail::end_job(failure.what());
  }
  cumpi::detail::end_job("cumpi-bench failed");
}

/// Whether rank 0 got through `step`.
template <class Step>
bool succeeds_on_first_rank(Step step) {
  bool succeeded = true;
  try {
    if (group::world().rank() == 0) step();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "cumpi-bench: %s\n", failure.what());
    succeeded = false;
  }
  group::world().rest();
  return group::world().from(0, succeeded);
}

void check_request(const options& chosen) {
  const int ranks = group::world().size();
  if (chosen.peer > 1 && chosen.peer >= ranks) {
    throw std::runtime_error("--peer is " + std::to_string(chosen.peer) + ", but the last rank is " +
                             std::to_string(ranks - 1));
  }
  for (const std::string& file : {chosen.json_file, chosen.csv_file}) {
    if (!file.empty()) check_writable(file);
  }
  if (chosen.command != "tune") return;
  if (ranks < 2) throw std::runtime_error("tune needs at least two ranks");
  if (library().options.preferred) throw std::runtime_error("tune tries every route: unset CUMPI_ROUTE");
  check_writable(chosen.tuning_file);
}

bool run_command(const options& chosen) {
  using command = void (*)(const options&, journal&);
  const std::map<std::string, command> measuring{
      {"info", run_info},       {"bandwidth", run_bandwidth}, {"collectives", run_collectives},
      {"overlap", run_overlap}, {"halo", run_halo},           {"strided", run_strided},
      {"matrix", run_matrix},   {"layouts", run_layouts},     {"tune", run_tune}};
  const std::map<std::string, command> file_based{{"place", run_place}, {"report", run_report}};

  if (!succeeds_on_first_rank([&] { check_request(chosen); })) return false;
  journal log({chosen.command, chosen.arguments, survey_machine(), {}, {}, {}, {}, {}}, group::world().rank() == 0);
  if (measuring.count(chosen.command) != 0) {
    log.print_heading();
    measuring.at(chosen.command)(chosen, log);
  } else if (!succeeds_on_first_rank([&] { file_based.at(chosen.command)(chosen, log); })) {
    return false;
  }
  return succeeds_on_first_rank([&] {
    const bool data_is_right = log.print_summary();
    if (!chosen.json_file.empty()) write_file(chosen.json_file, to_json_text(log.run));
    if (!chosen.csv_file.empty()) write_file(chosen.csv_file, to_csv_text(log.run));
    if (!data_is_right) throw std::runtime_error("some data arrived wrong");
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): see end_job_on_failure
  std::set_terminate(bench::end_job_on_failure);
  const cumpi::environment environment(argc, argv);
  const bench::command_line asked = bench::parse_command_line(argc, argv, bench::group::world().rank() == 0);
  if (asked.exit_status) return *asked.exit_status;
  return bench::run_command(asked.chosen) ? EXIT_SUCCESS : EXIT_FAILURE;
}
