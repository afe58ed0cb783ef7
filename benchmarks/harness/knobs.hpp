// Changes how the running library picks its routes. All ranks involved must do the same, with nothing in flight.
#pragma once

#include <algorithm>
#include <cumpi/cumpi.hpp>
#include <string>

#include "harness/measure.hpp"
#include "results/journal.hpp"

namespace bench {

using cumpi::detail::thresholds;

inline cumpi::detail::job& library() { return *cumpi::detail::process.ranks; }

/// Undoes the changes made during its life.
class knob_scope {
 public:
  knob_scope() = default;
  knob_scope(const knob_scope&) = delete;
  knob_scope& operator=(const knob_scope&) = delete;
  ~knob_scope() {
    library().options.preferred = preferred_;
    library().sizes = sizes_;
  }

 private:
  std::optional<cumpi::route> preferred_ = library().options.preferred;
  thresholds sizes_ = library().sizes;
};

/// Routes are tried one by one only where the user has left the choice to cuMPI.
inline bool may_force_routes(journal& log) {
  if (library().options.preferred) log.skip("other routes", "CUMPI_ROUTE has chosen one");
  return !library().options.preferred;
}

/// What CUMPI_ROUTE does at start-up. Not for route::mpi, which cannot be switched on later.
inline void prefer(cumpi::route which) {
  library().options.preferred = which;
  library().sizes.follow(library().options);
}

inline constexpr cumpi::route forcible_routes[] = {cumpi::route::nccl, cumpi::route::peer, cumpi::route::staged};

inline std::string route_method(cumpi::route which) { return std::string("route ") + name_of(which); }

/// Whether a method that asked for a route had to take another.
inline bool fell_back(const result& row) {
  return std::any_of(std::begin(forcible_routes), std::end(forcible_routes), [&](cumpi::route each) {
    return row.method == route_method(each) && row.route.find(name_of(each)) == std::string::npos;
  });
}

inline method preferring(cumpi::route which, method way) {
  way.name = route_method(which);
  way.enter = [which] { prefer(which); };
  return way;
}

inline method with_thresholds(const std::string& name, const thresholds& sizes, method way) {
  way.name = name;
  way.enter = [sizes] { library().sizes = sizes; };
  return way;
}

/// Two ranks keep a mailbox for the first pair of GPUs that they use, and stage their messages between any other.
/// This frees them to start again. Collective over the world.
void forget_mailboxes();

/// The routes that have carried something since `before`, one bit each.
unsigned routes_since(const cumpi::usage& before);
std::string routes_text(unsigned routes);

}  // namespace bench
