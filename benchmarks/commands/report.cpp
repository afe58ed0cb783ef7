#include <filesystem>
#include <stdexcept>

#include "commands/commands.hpp"
#include "report_page.hpp"  // generated from report/page.html and report/page.js
#include "results/files.hpp"

namespace bench {
namespace {

/// The build puts it in the same place relative to the program, installed or not.
std::string bundled_plotly() {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / plotly_from_program;
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error(
        "report needs Plotly, which the build did not find. Run `pip install plotly`, then build again or pass "
        "--plotly with that package's package_data/plotly.min.js");
  }
  return path;
}

}  // namespace

void run_report(const options& chosen, journal& log) {
  std::vector<run_record> runs;
  runs.reserve(chosen.result_files.size());
  for (const std::string& file : chosen.result_files) runs.push_back(from_json_text(read_file(file), file));
  const std::string plotly_file = chosen.plotly_file.empty() ? bundled_plotly() : chosen.plotly_file;
  const std::string plotly = read_file(plotly_file);
  if (plotly.find("Plotly") == std::string::npos) throw std::runtime_error(plotly_file + " is not plotly.min.js");
  write_file(chosen.page_file, std::string(page_html) + "<script>\n" + plotly + "\n</script>\n" +
                                   "<script id=\"runs\" type=\"application/json\">" + to_script_json(runs) +
                                   "</script>\n<script>\n" + page_script + "</script>\n");
  log.out.line("Wrote " + chosen.page_file);
}

}  // namespace bench
