// What MPI says about a datatype, with the differences between its int and large-count forms removed.
#pragma once

#include <cstddef>

#include "../platform/config.hpp"
#include "../platform/error.hpp"
#include "../platform/heap.hpp"
#include "../platform/mpi.hpp"

namespace cumpi::detail {

inline std::size_t size_of(MPI_Datatype type) {
  MPI_Count size = 0;
  check_mpi(PMPI_Type_size_x(type, &size), "MPI_Type_size_x");
  return static_cast<std::size_t>(size);
}

inline std::ptrdiff_t extent_of(MPI_Datatype type) {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  check_mpi(PMPI_Type_get_extent_x(type, &lower, &extent), "MPI_Type_get_extent_x");
  return extent;
}

/// A constructor's arguments, to be read in the order of its signature. A large-count constructor keeps its counts
/// and addresses in one list of their own; the others keep counts with the integers.
class type_contents {
 public:
  CUMPI_COLD explicit type_contents(MPI_Datatype type) : envelope_(envelope_of(type)) {
    const type_envelope& e = envelope_;
    if (e.combiner == MPI_COMBINER_NAMED) return;
    const auto integers = room_for<int>(e.integers);
    const auto addresses = room_for<MPI_Aint>(e.addresses);
    const auto large_counts = room_for<MPI_Count>(e.large_counts);
    types_ = room_for<MPI_Datatype>(e.types);
    numbers_ = room_for<std::ptrdiff_t>(e.integers + e.addresses + e.large_counts);
#if MPI_VERSION >= 4
    const int result = PMPI_Type_get_contents_c(type, e.integers, e.addresses, e.large_counts, e.types, integers.data(),
                                                addresses.data(), large_counts.data(), types_.data());
#else
    const int result = PMPI_Type_get_contents(type, e.integers, e.addresses, e.types, integers.data(), addresses.data(),
                                              types_.data());
#endif
    check_mpi(result, "MPI_Type_get_contents");
    std::ptrdiff_t* const after_integers = widen(integers.data(), e.integers, numbers_.data());
    widen(large_counts.data(), e.large_counts, widen(addresses.data(), e.addresses, after_integers));
    integers_ = numbers_.data();
    wide_ = after_integers;
  }

  type_contents(const type_contents&) = delete;
  type_contents& operator=(const type_contents&) = delete;

  CUMPI_COLD ~type_contents() {
    for (std::size_t i = 0; i < type_count(); ++i) {
      if (!is_predefined(types_[i])) PMPI_Type_free(&types_[i]);
    }
  }

  [[nodiscard]] int combiner() const { return envelope_.combiner; }
  [[nodiscard]] std::size_t type_count() const { return static_cast<std::size_t>(envelope_.types); }
  [[nodiscard]] MPI_Datatype type(std::size_t index) const { return types_[index]; }

  const std::ptrdiff_t* next_integers(std::size_t n) { return take(integers_, n); }
  const std::ptrdiff_t* next_counts(std::size_t n) { return take(envelope_.large_counts > 0 ? wide_ : integers_, n); }
  std::ptrdiff_t next_integer() { return *next_integers(1); }
  std::ptrdiff_t next_count() { return *next_counts(1); }
  std::ptrdiff_t next_address() { return *take(wide_, 1); }

 private:
  template <class T>
  static heap_array<T> room_for(type_envelope::length n) {
    return heap_array<T>(static_cast<std::size_t>(n));
  }

  template <class T>
  static std::ptrdiff_t* widen(const T* from, type_envelope::length n, std::ptrdiff_t* to) {
    for (type_envelope::length i = 0; i < n; ++i) *to++ = from[i];
    return to;
  }

  static const std::ptrdiff_t* take(const std::ptrdiff_t*& cursor, std::size_t n) {
    cursor += n;
    return cursor - n;
  }

  type_envelope envelope_;
  heap_array<MPI_Datatype> types_;
  heap_array<std::ptrdiff_t> numbers_;
  const std::ptrdiff_t* integers_ = nullptr;
  const std::ptrdiff_t* wide_ = nullptr;
};

}  // namespace cumpi::detail
