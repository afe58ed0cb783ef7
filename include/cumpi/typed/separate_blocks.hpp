// Arrays of any shapes, one for each rank, as the arguments of MPI's w forms. Their buffer is MPI_BOTTOM.
#pragma once

#include "../engine/datatype_cache.hpp"

namespace cumpi::detail {

struct separate_blocks {
  CUMPI_OUTLINE void add(const array_ref& block) {
    const counted_type whole(block, INT_MAX);
    const auto address = static_cast<MPI_Aint>(bits_of(static_cast<std::byte*>(block.data)));
    MPI_Datatype placed = MPI_DATATYPE_NULL;
    check_mpi(PMPI_Type_create_hindexed_block(1, static_cast<int>(whole.count), &address, whole.type, &placed),
              "MPI_Type_create_hindexed_block");
    check_mpi(PMPI_Type_commit(&placed), "MPI_Type_commit");
    types.push_back(placed);
    counts.push_back(block.size > 0 ? 1 : 0);
    offsets.push_back(0);
    neighbor_offsets.push_back(0);
  }

  void clear() {
    for (MPI_Datatype& type : types) free_type(&type);
    types.truncate(0);
    counts.truncate(0);
    offsets.truncate(0);
    neighbor_offsets.truncate(0);
  }

  heap_array<MPI_Datatype> types;
  heap_array<large_count> counts;
  heap_array<displacement_for<large_count>> offsets;
  heap_array<MPI_Aint> neighbor_offsets;
};

}  // namespace cumpi::detail
