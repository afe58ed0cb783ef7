#include "harness/knobs.hpp"

namespace bench {
namespace {

constexpr cumpi::route all_routes[] = {cumpi::route::nccl, cumpi::route::peer, cumpi::route::staged, cumpi::route::mpi};

}  // namespace

unsigned routes_since(const cumpi::usage& before) {
  const cumpi::usage now = cumpi::statistics();
  const auto calls = [](cumpi::route_use use) { return use.sends + use.receives + use.collectives; };
  unsigned routes = 0;
  for (const cumpi::route each : all_routes) {
    if (calls(now[each]) != calls(before[each])) routes |= 1U << static_cast<unsigned>(each);
  }
  return routes;
}

std::string routes_text(unsigned routes) {
  std::string text;
  for (const cumpi::route each : all_routes) {
    if ((routes >> static_cast<unsigned>(each) & 1U) != 0)
      text += (text.empty() ? "" : "+") + std::string(name_of(each));
  }
  return text.empty() ? "mpi" : text;  // calls that go straight to MPI are not counted
}

}  // namespace bench
