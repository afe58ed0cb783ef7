// MPI 4's large-count functions, for templates on the count type.
#pragma once

#include <mpi.h>

#include <type_traits>

namespace cumpi::detail {

#if MPI_VERSION >= 4
using large_count = MPI_Count;
#define CUMPI_BY_COUNT(name) by_count<Count>(PMPI_##name, PMPI_##name##_c)
#else
using large_count = int;
#define CUMPI_BY_COUNT(name) PMPI_##name
#endif

template <class Count>
using displacement_for = std::conditional_t<std::is_same_v<Count, int>, int, MPI_Aint>;

template <class Count, class Small, class Large>
constexpr auto by_count([[maybe_unused]] Small* small, [[maybe_unused]] Large* large) {
  if constexpr (std::is_same_v<Count, int>) {
    return small;
  } else {
    return large;
  }
}

}  // namespace cumpi::detail
