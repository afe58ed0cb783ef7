// Who packs a host message: cuMPI, or the MPI through a datatype.
#pragma once

#include <mpi.h>

#include "region.hpp"

namespace cumpi::detail {

/// True where packing `data` and sending bytes beats a derived datatype. The two ends of a message need not agree.
inline bool host_packing_pays(const region& data) {
  if (data.dense()) return false;
  const std::size_t block = data.pattern ? 0 : data.shape.block;
#ifdef OPEN_MPI
  // Above its eager limit, Open MPI's sender packs one fragment while the receiver unpacks the last.
  return data.bytes < 4000 && block <= 32;
#else
  // Long blocks cost MPICH little each, and a large packed copy no longer fits the cache.
  return block < 128 || data.bytes <= (std::size_t{2} << 20U);
#endif
}

/// The same for a datatype of the program's, which may have been chosen because a copy would not fit in memory.
inline bool replaces_datatype(const region& data) {
  constexpr std::size_t largest_copy = std::size_t{16} << 20U;
  // One irregular element is walked block by block, which MPI does faster unless it is large.
  if (data.pattern && data.shape.axes[0].count == 1 && data.bytes < largest_copy / 16) return false;
  return host_packing_pays(data) && data.bytes > 0 && data.bytes <= largest_copy;
}

}  // namespace cumpi::detail
