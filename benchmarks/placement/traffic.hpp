// Reads the file that the library writes under CUMPI_TRAFFIC.
#pragma once

#include <string>

#include "placement/assignment.hpp"

namespace bench {

/// The bytes between ranks of the same node, by their rank on the node and summed over the nodes, since one device
/// list serves them all. Throws with the line and the cause.
square read_traffic(const std::string& text, const std::string& file);

}  // namespace bench
