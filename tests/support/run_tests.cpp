#include "support/run_tests.hpp"

#include <mpi.h>

#include <algorithm>
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <catch2/reporters/catch_reporter_streaming_base.hpp>
#include <chrono>
#include <cstdio>
#include <sstream>
#include <string_view>
#include <thread>

#include "support/world.hpp"

namespace cumpi::test {
namespace {

constexpr const char* thread_option = "--thread-multiple";
constexpr int skipped_status = 77;
constexpr int most_failures_shown = 20;

int failures = 0;

// Prints each failure at once and in one piece, under its rank. A run that passes prints one line.
class rank_reporter : public Catch::StreamingReporterBase {
 public:
  explicit rank_reporter(Catch::ReporterConfig&& config) : StreamingReporterBase(std::move(config)) {}

  static std::string getDescription() { return "Labels failures by MPI rank"; }

  void assertionEnded(const Catch::AssertionStats& stats) override {
    const Catch::AssertionResult& result = stats.assertionResult;
    if (result.getResultType() == Catch::ResultWas::ExplicitSkip) {
      if (rank_ == 0) print("skipped", stats);
    } else if (result.getResultType() == Catch::ResultWas::Warning) {
      print("warning", stats);
    } else if (!result.isOk()) {
      if (++failures <= most_failures_shown) print("FAILED", stats);
    }
  }

  // A rank that failed may have left its test case early, and the others would wait for it for ever.
  void testCasePartialEnded(const Catch::TestCaseStats& /*stats*/, std::uint64_t /*part*/) override {
    if (failures == 0 || ranks_ == 1) return;
    // Other ranks often fail at the same place. Leave them time to say so.
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }

  void testRunEnded(const Catch::TestRunStats& stats) override {
    StreamingReporterBase::testRunEnded(stats);
    if (rank_ != 0) return;
    const Catch::Counts& cases = stats.totals.testCases;
    m_stream << "rank 0 of " << ranks_ << ": " << cases.passed << " test cases passed, " << cases.failed << " failed, "
             << cases.skipped << " skipped; " << stats.totals.assertions.total() << " assertions, seed " << seed()
             << std::endl;
  }

 private:
  void print(const char* verdict, const Catch::AssertionStats& stats) const {
    const Catch::AssertionResult& result = stats.assertionResult;
    std::ostringstream text;
    text << "[rank " << rank_ << " of " << ranks_ << "] " << result.getSourceInfo() << ": " << verdict << " in";
    for (const Catch::SectionInfo& section : m_sectionStack) text << " \"" << section.name << '"';
    text << '\n';
    constexpr std::size_t longest = 1000;
    if (result.hasExpression()) text << "  " << result.getExpressionInMacro() << '\n';
    if (result.hasExpandedExpression()) text << "  is " << result.getExpandedExpression().substr(0, longest) << '\n';
    for (const Catch::MessageInfo& info : stats.infoMessages) text << "  " << info.message << '\n';
    if (result.hasMessage() && stats.infoMessages.empty()) text << "  " << result.getMessage() << '\n';
    std::fputs(text.str().c_str(), stderr);
  }

  int rank_ = world_rank();
  int ranks_ = world_size();
};

CATCH_REGISTER_REPORTER("ranks", rank_reporter)

}  // namespace

int wanted_thread_level(int argc, char** argv) {
  const bool multiple = std::find(argv, argv + argc, std::string_view(thread_option)) != argv + argc;
  return multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
}

int run_tests(int argc, char** argv) {
  Catch::Session session;
  bool thread_multiple = false;
  session.cli(session.cli() | Catch::Clara::Opt(thread_multiple)[thread_option]("start MPI with MPI_THREAD_MULTIPLE"));
  session.configData().runOrder = Catch::TestRunOrder::Declared;
  session.configData().rngSeed = 1;
  if (session.applyCommandLine(argc, argv) != 0) return 1;
  if (session.configData().reporterSpecifications.empty()) {
    session.configData().reporterSpecifications.push_back(*Catch::parseReporterSpec("ranks"));
  }

  // The worst outcome of any rank decides: a failure, then a pass, then a skip.
  enum outcome : int { skipped, passed, failed };
  constexpr int catch_all_skipped = 4;
  const int status = session.run();
  int worst = status == 0 ? passed : (status == catch_all_skipped && failures == 0 ? skipped : failed);
  PMPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  if (worst == skipped) return skipped_status;
  return worst == passed ? 0 : 1;
}

}  // namespace cumpi::test
