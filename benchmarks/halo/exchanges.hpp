// cuMPI's halo plan, and the exchanges that programs write for themselves.
#pragma once

#include <memory>
#include <string>

#include "halo/grid.hpp"
#include "transports/transport.hpp"

namespace bench {

inline constexpr const char* plan_method = "halo plan";

class exchange {
 public:
  exchange(std::string method, std::string fixed_route) : name(std::move(method)), route(std::move(fixed_route)) {}
  exchange(const exchange&) = delete;
  exchange& operator=(const exchange&) = delete;
  virtual ~exchange() = default;

  virtual void start() = 0;
  virtual void wait() = 0;

  const std::string name;
  const std::string route;  // empty for cuMPI's own choice
};

using exchange_pointer = std::unique_ptr<exchange>;
using field_list = std::vector<const checked_buffer*>;

exchange_pointer planned(const grid& domain, const field_list& fields);
/// Packs each direction with a loop or a kernel. `way` must span the world.
exchange_pointer packed_by_hand(const grid& domain, const field_list& fields, transport_pointer way);
/// These two give one field to the plain MPI as subarray types: all directions at once, or two slabs per axis in turn.
exchange_pointer subarrays(const grid& domain, const block& field);
exchange_pointer slabs(const grid& domain, const block& field);

}  // namespace bench
