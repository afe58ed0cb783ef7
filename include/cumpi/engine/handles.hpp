// MPI_Request and MPI_Message values of our own.
//
// They hold an index, in a form that no MPI uses: an invalid kind where handles are integers, an impossible address
// where they are pointers. That costs no MPI object and no search.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <type_traits>

namespace cumpi::detail {

inline constexpr unsigned index_bits = 26;
inline constexpr std::uint64_t index_mask = (std::uint64_t{1} << index_bits) - 1;

template <class Handle>
inline constexpr std::uint64_t handle_mark = std::is_pointer_v<Handle> ? 0x00c0de003c000000U : 0x3c000000U;

template <class Handle>
std::uint64_t bits_of_handle(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<std::uintptr_t>(handle);
  } else {
    return static_cast<std::uint32_t>(handle);
  }
}

template <class Handle>
Handle handle_for(std::uint32_t index) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(handle_mark<Handle> | index);  // NOLINT(performance-no-int-to-ptr)
  } else {
    return static_cast<Handle>(handle_mark<Handle> | index);
  }
}

inline bool is_ours(MPI_Request request) { return (bits_of_handle(request) & ~index_mask) == handle_mark<MPI_Request>; }

inline bool is_ours_message(MPI_Message message) {
  return (bits_of_handle(message) & ~index_mask) == handle_mark<MPI_Message>;
}

}  // namespace cumpi::detail
