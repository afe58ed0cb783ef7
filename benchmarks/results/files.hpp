// Whole files in and out. Failures throw, with the file's name and the cause.
#pragma once

#include <string>
#include <vector>

namespace bench {

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& text);
/// Before any work starts, finds outputs that cannot be written, or would replace an input or each other. It leaves
/// what is there alone, and passes over empty names.
void check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs);

}  // namespace bench
