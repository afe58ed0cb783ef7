#include "results/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

namespace bench {
namespace {

struct file_closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using open_file = std::unique_ptr<std::FILE, file_closer>;

[[noreturn]] void fail_to(const char* verb, const std::string& path) {
  throw std::system_error(errno, std::generic_category(), std::string("cannot ") + verb + ' ' + path);
}

void check_writable(const std::string& path) {
  const bool existed = access(path.c_str(), F_OK) == 0;
  if (!open_file(std::fopen(path.c_str(), "ab"))) fail_to("write", path);
  if (!existed) std::remove(path.c_str());
}

bool is_same_file(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code not_there_yet;
  return fs::equivalent(one, other, not_there_yet) ||
         fs::absolute(one).lexically_normal() == fs::absolute(other).lexically_normal();
}

}  // namespace

std::string read_file(const std::string& path) {
  const open_file file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_to("read", path);
  std::string text;
  std::array<char, 1 << 14> piece{};
  while (const std::size_t bytes = std::fread(piece.data(), 1, piece.size(), file.get())) {
    text.append(piece.data(), bytes);
  }
  if (std::ferror(file.get()) != 0) fail_to("read", path);
  return text;
}

void write_file(const std::string& path, const std::string& text) {
  const open_file file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(text.data(), 1, text.size(), file.get()) != text.size() || std::fflush(file.get()) != 0) {
    fail_to("write", path);
  }
}

void check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  std::vector<std::string> taken = std::move(inputs);
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    for (const std::string& other : taken) {
      if (!other.empty() && is_same_file(output, other)) {
        throw std::runtime_error(output + " is named twice, and would be overwritten");
      }
    }
    check_writable(output);
    taken.push_back(output);
  }
}

}  // namespace bench
