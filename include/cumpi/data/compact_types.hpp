// Datatypes that hold the same sequence of basic types as others, but close together.
#pragma once

#include "type_contents.hpp"

namespace cumpi::detail {

/// Owns the types that it makes.
class compact_types {
 public:
  compact_types() = default;
  compact_types(const compact_types&) = delete;
  compact_types& operator=(const compact_types&) = delete;
  CUMPI_COLD ~compact_types() {
    for (MPI_Datatype& type : made_) PMPI_Type_free(&type);
  }

  /// Committed, with a lower bound of 0.
  CUMPI_COLD MPI_Datatype like(MPI_Datatype type) {  // NOLINT(misc-no-recursion): as deep as the user nested the type
    if (is_predefined(type)) return type;
    const std::size_t size = size_of(type);
    if (size == 0) return row(0, MPI_BYTE);
    type_contents contents(type);
    if (contents.combiner() != MPI_COMBINER_STRUCT) {
      return row(static_cast<MPI_Count>(size / size_of(contents.type(0))), like(contents.type(0)));
    }
    const auto count = static_cast<std::size_t>(contents.next_count());
    const heap_array<MPI_Datatype> members(count);
    const heap_array<MPI_Aint> offsets(count);
    const heap_array<int> ones(count);
    MPI_Aint end = 0;
    for (std::size_t i = 0; i < count; ++i) {
      members[i] = row(contents.next_count(), like(contents.type(i)));
      offsets[i] = end;
      ones[i] = 1;
      end = aligned(end + extent_of(members[i]));
    }
    MPI_Datatype made = MPI_DATATYPE_NULL;
    check_mpi(PMPI_Type_create_struct(static_cast<int>(count), ones.data(), offsets.data(), members.data(), &made),
              "MPI_Type_create_struct");
    return keep(made);
  }

  /// The next offset at which any basic type may start.
  static MPI_Aint aligned(MPI_Aint offset) { return (offset + 15) / 16 * 16; }

 private:
  CUMPI_COLD MPI_Datatype row(MPI_Count count, MPI_Datatype element) {
    const int_counted elements(count, element);
    MPI_Datatype made = MPI_DATATYPE_NULL;
    check_mpi(PMPI_Type_contiguous(elements.count, elements.type, &made), "MPI_Type_contiguous");
    return keep(made);
  }

  MPI_Datatype keep(MPI_Datatype type) {
    check_mpi(PMPI_Type_commit(&type), "MPI_Type_commit");
    made_.push_back(type);
    return type;
  }

  heap_array<MPI_Datatype> made_;
};

}  // namespace cumpi::detail
