// Element types, and the reduction kernel's body against MPI_Reduce_local.
#include <catch2/catch_test_macros.hpp>

#include <cmath>
#include <cstdint>
#include <cstring>

#include <cumpi/data/kernels.hpp>

#include "placed_bytes.hpp"

using namespace cumpi;
using namespace cumpi::detail;
using namespace cumpi::testing;

namespace {

constexpr std::size_t count = 67;

template <class Number>
void fill_with_small(bytes& data, std::size_t step) {
  for (std::size_t at = 0; at < data.size(); at += step) {
    const auto value = static_cast<Number>(std::to_integer<int>(data[at]) % 7 - 3);
    std::memcpy(&data[at], &value, sizeof value);
  }
}

/// Exact in floating point, with ties and zeros; integers also overflow.
bytes operands(element type, std::size_t extent, unsigned seed) {
  bytes data = noise(count * extent, seed);
  switch (type) {
    case element::float32:
    case element::complex64: fill_with_small<float>(data, 4); break;
    case element::float64:
    case element::complex128: fill_with_small<double>(data, 8); break;
    case element::boolean: fill_with_small<bool>(data, 1); break;
    case element::float_int: fill_with_small<float>(data, extent); break;
    case element::double_int: fill_with_small<double>(data, extent); break;
    case element::long_int: fill_with_small<long>(data, extent); break;
    case element::int_int: fill_with_small<int>(data, extent); break;
    case element::short_int: fill_with_small<short>(data, extent); break;
    default: std::memset(&data[seed * extent], 0, 2 * extent);
  }
  return data;
}

bytes shifted(bytes data, std::size_t by) {
  data.insert(data.begin(), by, std::byte{});
  return data;
}

/// One element at a time, because Open MPI's vector code saturates small integers where its scalar code wraps.
void reduce_one(const std::byte* in, std::byte* inout, MPI_Datatype type, MPI_Op op) {
  const bool is_unsigned = type == MPI_UINT8_T || type == MPI_UINT16_T || type == MPI_UINT32_T || type == MPI_UINT64_T;
  if (!is_unsigned || (op != MPI_MIN && op != MPI_MAX))
    return static_cast<void>(MPI_Reduce_local(in, inout, 1, type, op));
  // MPICH 4.0 compares these as signed.
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  std::memcpy(&a, in, size_of(type));
  std::memcpy(&b, inout, size_of(type));
  if ((a < b) == (op == MPI_MIN)) std::memcpy(inout, in, size_of(type));
}

void compare_with_mpi(MPI_Op op, MPI_Datatype type, memory_kind kind, std::size_t misalignment) {
  const reduction operation = reduction_of(op);
  const element of = element_of(type);
  CAPTURE(operation, of, misalignment);
  const bytes left = operands(of, static_cast<std::size_t>(extent_of(type)), 1);
  bytes right = operands(of, static_cast<std::size_t>(extent_of(type)), 2);
  const placed_bytes in(kind, shifted(left, misalignment), test_stream());
  const placed_bytes inout(kind, shifted(right, misalignment), test_stream());
  if (kind == memory_kind::host) {
    const fold_body body{in.data() + misalignment, inout.data() + misalignment, operation, of};
    for (std::size_t i = 0; i < count; ++i) body(i);
  } else {
    REQUIRE(can_fold_on_device(operation, of));
    fold_on_device(operation, of, in.data() + misalignment, inout.data() + misalignment, count, test_stream());
  }
  for (std::size_t at = 0; at < left.size(); at += left.size() / count) reduce_one(&left[at], &right[at], type, op);
  CHECK((inout.read() == shifted(right, misalignment)));
}

void compare_all(memory_kind kind) {
  for (MPI_Datatype type : {MPI_INT8_T, MPI_UINT8_T, MPI_INT16_T, MPI_UINT16_T, MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T,
                            MPI_UINT64_T, MPI_FLOAT, MPI_DOUBLE, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_C_BOOL,
                            MPI_FLOAT_INT, MPI_DOUBLE_INT, MPI_LONG_INT, MPI_2INT, MPI_SHORT_INT}) {
    int operations = 0;
    for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR,
                      MPI_MINLOC, MPI_MAXLOC}) {
      if (!defined_for(reduction_of(op), element_of(type))) continue;
      compare_with_mpi(op, type, kind, 0);
      compare_with_mpi(op, type, kind, 1);
      ++operations;
    }
    CHECK(operations >= 2);
  }
}

}  // namespace

TEST_CASE("MPI's names map to elements and reductions") {
  CHECK(element_of(MPI_UNSIGNED_LONG) == element::uint64);
  CHECK(element_of(MPI_AINT) == element::int64);
  CHECK(element_of(MPI_CXX_DOUBLE_COMPLEX) == element::complex128);
  CHECK(element_of(MPI_DOUBLE_PRECISION) == element::float64);
  CHECK(element_of(MPI_LONG_DOUBLE) == element::other);
  CHECK(element_of(MPI_DATATYPE_NULL) == element::other);
  MPI_Datatype derived = MPI_DATATYPE_NULL;
  MPI_Type_dup(MPI_INT, &derived);
  CHECK(element_of(derived) == element::other);
  MPI_Type_free(&derived);
  CHECK(reduction_of(MPI_REPLACE) == reduction::other);
  CHECK_FALSE(defined_for(reduction::band, element::float32));
  CHECK_FALSE(defined_for(reduction::max, element::complex64));
  CHECK_FALSE(defined_for(reduction::sum, element::double_int));
}

TEST_CASE("the fold body computes what MPI computes") { compare_all(memory_kind::host); }

TEST_CASE("the fold kernel computes what MPI computes", "[device]") {
  if (visible_gpus() == 0 || !preload_kernels()) SKIP("no GPU, or no kernels");
  compare_all(memory_kind::device);
}

TEST_CASE("16-bit floats convert exactly and round to even") {
  int wrong = 0;
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10U;
    const float value =
        std::ldexp(static_cast<float>((bits & 0x3FFU) + (exponent > 0 ? 1024 : 0)), (exponent > 0 ? exponent : 1) - 25);
    const float halfway = value + std::ldexp(1.0F, (exponent > 0 ? exponent : 1) - 26);
    wrong +=
        static_cast<int>(from_float16(bits) != value || to_float16(-value) != (bits | 0x8000U) ||
                         to_float16(halfway) != bits + bits % 2 || to_float16(std::nextafter(halfway, 0.0F)) != bits ||
                         to_float16(std::nextafter(halfway, INFINITY)) != bits + 1);
  }
  CHECK(wrong == 0);
  CHECK(std::isinf(from_float16(to_float16(1e9F))));
  CHECK(std::isnan(from_float16(to_float16(NAN))));
  CHECK(std::isnan(from_bfloat16(to_bfloat16(NAN))));
  CHECK(from_bfloat16(to_bfloat16(257.0F)) == 256.0F);
  CHECK(from_bfloat16(to_bfloat16(259.0F)) == 260.0F);

  const std::uint16_t in = to_float16(1.5F);
  std::uint16_t inout = to_float16(-4.0F);
  fold_body{displaced(&in, 0), displaced(&inout, 0), reduction::prod, element::float16}(0);
  CHECK(from_float16(inout) == -6.0F);
}
