// The element types and reductions that cuMPI can compute with, and their names in MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <limits>

#include "../platform/config.hpp"
#include "../platform/mpi.hpp"
#include "type_contents.hpp"

namespace cumpi::detail {

enum class element : std::uint8_t {
  other,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  boolean,
  float_int,
  double_int,
  long_int,
  int_int,
  short_int
};

enum class reduction : std::uint8_t { other, sum, prod, min, max, land, lor, lxor, band, bor, bxor, minloc, maxloc };

constexpr bool is_integer(element type) { return type >= element::int8 && type <= element::uint64; }
constexpr bool is_floating(element type) { return type >= element::float16 && type <= element::float64; }
constexpr bool is_complex(element type) { return type == element::complex64 || type == element::complex128; }
constexpr bool is_pair(element type) { return type >= element::float_int; }

/// Whether MPI defines the reduction on such elements.
constexpr bool defined_for(reduction operation, element type) {
  switch (operation) {
    case reduction::sum:
    case reduction::prod: return is_integer(type) || is_floating(type) || is_complex(type);
    case reduction::min:
    case reduction::max: return is_integer(type) || is_floating(type);
    case reduction::land:
    case reduction::lor:
    case reduction::lxor: return is_integer(type) || type == element::boolean;
    case reduction::band:
    case reduction::bor:
    case reduction::bxor: return is_integer(type);
    case reduction::minloc:
    case reduction::maxloc: return is_pair(type);
    case reduction::other: break;
  }
  return false;
}

/// `other` for user operations, MPI_REPLACE and MPI_NO_OP.
inline reduction reduction_of(MPI_Op operation) {
  if (operation == MPI_SUM) return reduction::sum;
  if (operation == MPI_MAX) return reduction::max;
  if (operation == MPI_MIN) return reduction::min;
  if (operation == MPI_PROD) return reduction::prod;
  if (operation == MPI_LAND) return reduction::land;
  if (operation == MPI_LOR) return reduction::lor;
  if (operation == MPI_LXOR) return reduction::lxor;
  if (operation == MPI_BAND) return reduction::band;
  if (operation == MPI_BOR) return reduction::bor;
  if (operation == MPI_BXOR) return reduction::bxor;
  if (operation == MPI_MINLOC) return reduction::minloc;
  if (operation == MPI_MAXLOC) return reduction::maxloc;
  return reduction::other;
}

/// A hash table of MPI's named datatypes, so that the commonest calls ask MPI nothing. It never changes once made.
class named_types {
 public:
  struct entry {
    MPI_Datatype type{};
    std::uint8_t dense_size = 0;  // 0 unless an array of the type has no gaps
    element kind = element::other;
  };

  /// An empty entry for any other type. MPI must be running.
  static const entry& find(MPI_Datatype type) {
    static const named_types table;
    return table.entries_[table.slot_for(type)];
  }

 private:
  /// The element for 1, 2, 4, 8 and 16 bytes: the sizes of Fortran's types are known only at run time.
  using by_size = element[5];

  CUMPI_COLD named_types() {
    using e = element;
    constexpr by_size signed_integers{e::int8, e::int16, e::int32, e::int64};
    constexpr by_size unsigned_integers{e::uint8, e::uint16, e::uint32, e::uint64};
    constexpr by_size reals{e::other, e::float16, e::float32, e::float64};
    add(signed_integers, {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_INT8_T, MPI_INT16_T,
                          MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER});
    add(unsigned_integers, {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
                            MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T, MPI_BYTE});
    add(std::numeric_limits<char>::is_signed ? signed_integers : unsigned_integers, {MPI_CHAR});
    add(reals, {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION});
    constexpr by_size complexes{e::other, e::other, e::other, e::complex64, e::complex128};
    add(complexes, {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX,
                    MPI_COMPLEX, MPI_DOUBLE_COMPLEX});
    add({e::boolean}, {MPI_C_BOOL, MPI_CXX_BOOL});
    add({e::other, e::other, e::other, e::int_int}, {MPI_2INT, MPI_2INTEGER});
    // Fortran compilers disagree on the bits of .TRUE., so MPI_LOGICAL is left to MPI.
    add({}, {MPI_PACKED, MPI_WCHAR, MPI_CHARACTER, MPI_LOGICAL, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX,
             MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_2REAL, MPI_2DOUBLE_PRECISION});
    add(e::float_int, MPI_FLOAT_INT);
    add(e::double_int, MPI_DOUBLE_INT);
    add(e::long_int, MPI_LONG_INT);
    add(e::short_int, MPI_SHORT_INT);
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER2) && defined(MPI_INTEGER4) && defined(MPI_INTEGER8)
    add(signed_integers, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8});
#endif
#if defined(MPI_REAL4) && defined(MPI_REAL8) && defined(MPI_COMPLEX8) && defined(MPI_COMPLEX16)
    add(reals, {MPI_REAL4, MPI_REAL8});
    add(complexes, {MPI_COMPLEX8, MPI_COMPLEX16});
#endif
#ifdef MPIX_C_FLOAT16
    add(reals, {MPIX_C_FLOAT16});
#endif
#ifdef MPIX_BFLOAT16
    add(e::bfloat16, MPIX_BFLOAT16);
#endif
  }

  CUMPI_COLD void add(const by_size& kinds, std::initializer_list<MPI_Datatype> types) {
    for (MPI_Datatype type : types) {
      if (type == MPI_DATATYPE_NULL) continue;  // an MPI built without Fortran or C++
      const std::size_t size = size_of(type);
      element kind = element::other;
      for (std::size_t i = 0; i < sizeof kinds; ++i) {
        if (size == std::size_t{1} << i) kind = kinds[i];
      }
      add(kind, type);
    }
  }

  CUMPI_COLD void add(element kind, MPI_Datatype type) {
    if (type == MPI_DATATYPE_NULL) return;
    const std::size_t size = size_of(type);
    const bool dense = static_cast<std::ptrdiff_t>(size) == extent_of(type);
    entries_[slot_for(type)] = {type, static_cast<std::uint8_t>(dense ? size : 0), kind};
  }

  [[nodiscard]] std::uint8_t slot_for(MPI_Datatype type) const {
    std::uint64_t bits = 0;                           // handles are integers in one MPI and pointers in another
    std::memcpy(&bits, &type, sizeof(MPI_Datatype));  // NOLINT(bugprone-sizeof-expression)
    auto slot = static_cast<std::uint8_t>((bits * 0x9E3779B97F4A7C15U) >> 56U);
    while (entries_[slot].type != type && entries_[slot].type != MPI_Datatype{}) ++slot;
    return slot;
  }

  entry entries_[256];
};

/// `other` for derived types and for those that only MPI computes with, such as long double.
inline element element_of(MPI_Datatype type) { return named_types::find(type).kind; }

}  // namespace cumpi::detail
