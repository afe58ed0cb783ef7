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

}  // namespace cumpi::detail
