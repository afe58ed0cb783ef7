#include "results/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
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

void check_writable(const std::string& path) {
  const bool existed = access(path.c_str(), F_OK) == 0;
  if (!open_file(std::fopen(path.c_str(), "ab"))) fail_to("write", path);
  if (!existed) std::remove(path.c_str());
}

}  // namespace bench
