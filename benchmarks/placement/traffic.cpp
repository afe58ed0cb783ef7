#include "placement/traffic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <map>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

constexpr std::size_t most_ranks_per_node = 512;

struct transfer {
  std::size_t from;
  std::size_t to;
  double bytes;
};

/// In lower case, without the spaces and quotes around them.
std::vector<std::string> cells_of(const std::string& line) {
  std::vector<std::string> cells(1);
  for (const unsigned char character : line) {
    if (character == ',' || character == ';' || character == '\t') {
      cells.emplace_back();
    } else {
      cells.back() += static_cast<char>(std::tolower(character));
    }
  }
  for (std::string& cell : cells) {
    cell.erase(cell.find_last_not_of(" \"\r") + 1);
    cell.erase(0, cell.find_first_not_of(" \""));
  }
  return cells;
}

class traffic_reader {
 public:
  traffic_reader(const std::string& text, const std::string& file) : file_(file) {
    std::istringstream lines(text.rfind("\xEF\xBB\xBF", 0) == 0 ? text.substr(3) : text);
    const char line_end = text.find('\n') == std::string::npos ? '\r' : '\n';
    for (std::string line; std::getline(lines, line, line_end);) {
      ++line_;
      cells_ = cells_of(line);
      if (line.find_first_not_of(" ,;\t\r\"") == std::string::npos || line.rfind("# ", 0) == 0) continue;
      if (columns_.empty()) {
        read_heading();
      } else {
        read_row();
      }
    }
    if (transfers_.empty()) throw std::runtime_error(file + ": no traffic in it");
  }

  [[nodiscard]] square by_rank_on_node() const {
    std::map<std::size_t, std::size_t> rank_on_node;
    std::map<std::size_t, std::size_t> ranks_seen;
    std::size_t ranks = 0;
    for (const auto& [rank, node] : node_of_) {
      // Only a file without nodes may leave out the ranks that say nothing.
      if (has_nodes() && rank != rank_on_node.size()) {
        throw std::runtime_error(fmt::format("{0}: the node of rank {1} is unknown; add a line {1},{1},0 with its node",
                                             file_, rank_on_node.size()));
      }
      rank_on_node[rank] = has_nodes() ? ranks_seen[node]++ : rank;
      ranks = std::max(ranks, rank_on_node[rank] + 1);
    }
    if (ranks > most_ranks_per_node) {
      throw std::runtime_error(
          fmt::format("{}: {} ranks on one node; at most {} can be placed", file_, ranks, most_ranks_per_node));
    }
    square bytes(ranks, std::vector<double>(ranks));
    for (const transfer& each : transfers_) {
      if (node_of_.at(each.from) == node_of_.at(each.to)) {
        bytes[rank_on_node[each.from]][rank_on_node[each.to]] += each.bytes;
      }
    }
    return bytes;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw std::runtime_error(fmt::format("{}, line {}: {}", file_, line_, cause));
  }

  [[nodiscard]] bool has_nodes() const { return columns_.count("from_node") + columns_.count("to_node") > 0; }

  void read_heading() {
    heading_size_ = cells_.size();
    for (std::size_t index = 0; index < cells_.size(); ++index) columns_.emplace(cells_[index], index);
    if (columns_.count("from") + columns_.count("to") + columns_.count("bytes") != 3) {
      refuse("expected a heading with the columns from, to and bytes");
    }
    if (columns_.count("from_node") != columns_.count("to_node")) refuse("from_node and to_node go together");
  }

  void read_row() {
    for (std::size_t extra = heading_size_; extra < cells_.size(); ++extra) {
      if (!cells_[extra].empty()) refuse("more values than the heading has columns");
    }
    const transfer row{index_in("from"), index_in("to"), number_in("bytes")};
    locate(row.from, "from_node");
    locate(row.to, "to_node");
    transfers_.push_back(row);
  }

  void locate(std::size_t rank, const char* column) {
    const std::size_t node = has_nodes() ? index_in(column) : 0;
    const std::size_t earlier = node_of_.emplace(rank, node).first->second;
    if (earlier != node) refuse(fmt::format("rank {} is on node {} here, but on node {} before", rank, node, earlier));
  }

  [[nodiscard]] double number_in(const char* name) const {
    const std::size_t index = columns_.at(name);
    const std::string cell = index < cells_.size() ? cells_[index] : "";
    char* end = nullptr;
    const double value = std::strtod(cell.c_str(), &end);
    const bool may_be_thousands =
        cell.size() > 4 && cell[cell.size() - 4] == '.' && cell.find('e') == std::string::npos;
    if (cell.empty() || may_be_thousands || *end != '\0' || !std::isfinite(value) || value < 0 ||
        value != std::floor(value)) {
      refuse(fmt::format("{} is '{}', not a whole number from 0 up", name, cell));
    }
    return value;
  }

  [[nodiscard]] std::size_t index_in(const char* name) const {
    const double value = number_in(name);
    if (value > 2e9) refuse(fmt::format("{} is too large", name));
    return static_cast<std::size_t>(value);
  }

  const std::string& file_;
  std::size_t line_ = 0;
  std::size_t heading_size_ = 0;
  std::vector<std::string> cells_;
  std::map<std::string, std::size_t> columns_;
  std::map<std::size_t, std::size_t> node_of_;
  std::vector<transfer> transfers_;
};

}  // namespace

square read_traffic(const std::string& text, const std::string& file) {
  return traffic_reader(text, file).by_rank_on_node();
}

}  // namespace bench
