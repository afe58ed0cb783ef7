// Whole files in and out. Failures throw, with the file's name and the cause.
#pragma once

#include <string>

namespace bench {

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);
/// Finds a bad output path before the measuring starts, and leaves what is there alone.
void check_writable(const std::string& path);

}  // namespace bench
