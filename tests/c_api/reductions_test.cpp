// Every predefined operation on every type that the standard allows it, and user operations.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cases.hpp"

using namespace cumpi::test;

namespace {

// A number, the two parts of a complex one, or a value and its location.
struct parts {
  std::int64_t first, second;
};

enum family : unsigned { integer = 1, address = 2, real = 4, logical = 8, complex = 16, bits = 32, located = 64 };

struct tested_type {
  const char* name;
  MPI_Datatype type;
  family kind;
  std::size_t size;
  bool is_unsigned;
  void (*store)(parts value, char* element);
  bool (*equal)(const char* one, const char* other);
};

template <class First, class Second>
struct couple {
  First first;
  Second second;
  bool operator==(const couple& other) const { return first == other.first && second == other.second; }
};

template <class T>
T convert(parts value, T* /*tag*/) {
  return static_cast<T>(value.first);
}

template <class First, class Second>
couple<First, Second> convert(parts value, couple<First, Second>* /*tag*/) {
  return {static_cast<First>(value.first), static_cast<Second>(value.second)};
}

template <class T>
tested_type describe(const char* name, MPI_Datatype type, family kind) {
  return {name,
          type,
          kind,
          sizeof(T),
          std::is_unsigned_v<T>,
          [](parts value, char* element) { *reinterpret_cast<T*>(element) = convert(value, static_cast<T*>(nullptr)); },
          [](const char* one, const char* other) {
            return *reinterpret_cast<const T*>(one) == *reinterpret_cast<const T*>(other);
          }};
}

#define TYPE(name, kind, ...) describe<__VA_ARGS__>(#name, MPI_##name, kind)

std::vector<tested_type> predefined_types() {
  return {TYPE(SIGNED_CHAR, integer, signed char),
          TYPE(UNSIGNED_CHAR, integer, unsigned char),
          TYPE(SHORT, integer, short),
          TYPE(UNSIGNED_SHORT, integer, unsigned short),
          TYPE(INT, integer, int),
          TYPE(UNSIGNED, integer, unsigned),
          TYPE(LONG, integer, long),
          TYPE(UNSIGNED_LONG, integer, unsigned long),
          TYPE(LONG_LONG, integer, long long),
          TYPE(UNSIGNED_LONG_LONG, integer, unsigned long long),
          TYPE(INT8_T, integer, std::int8_t),
          TYPE(UINT8_T, integer, std::uint8_t),
          TYPE(INT16_T, integer, std::int16_t),
          TYPE(UINT16_T, integer, std::uint16_t),
          TYPE(INT32_T, integer, std::int32_t),
          TYPE(UINT32_T, integer, std::uint32_t),
          TYPE(INT64_T, integer, std::int64_t),
          TYPE(UINT64_T, integer, std::uint64_t),
          TYPE(AINT, address, MPI_Aint),
          TYPE(OFFSET, address, MPI_Offset),
          TYPE(COUNT, address, MPI_Count),
          TYPE(INTEGER, address, int),
          TYPE(FLOAT, real, float),
          TYPE(DOUBLE, real, double),
          TYPE(LONG_DOUBLE, real, long double),
          TYPE(REAL, real, float),
          TYPE(DOUBLE_PRECISION, real, double),
          TYPE(C_BOOL, logical, bool),
          TYPE(CXX_BOOL, logical, bool),
          TYPE(BYTE, bits, unsigned char),
          TYPE(C_FLOAT_COMPLEX, complex, couple<float, float>),
          TYPE(C_DOUBLE_COMPLEX, complex, couple<double, double>),
          TYPE(C_LONG_DOUBLE_COMPLEX, complex, couple<long double, long double>),
          TYPE(CXX_FLOAT_COMPLEX, complex, couple<float, float>),
          TYPE(CXX_DOUBLE_COMPLEX, complex, couple<double, double>),
          TYPE(DOUBLE_COMPLEX, complex, couple<double, double>),
          TYPE(2INT, located, couple<int, int>),
          TYPE(SHORT_INT, located, couple<short, int>),
          TYPE(LONG_INT, located, couple<long, int>),
          TYPE(FLOAT_INT, located, couple<float, int>),
          TYPE(DOUBLE_INT, located, couple<double, int>),
          TYPE(LONG_DOUBLE_INT, located, couple<long double, int>),
          TYPE(2DOUBLE_PRECISION, located, couple<double, double>)};
}

struct tested_operation {
  const char* name;
  MPI_Op op;
  unsigned families;
  parts (*fold)(parts a, parts b);
};

#define OPERATION(name, families, ...)                                                 \
  tested_operation {                                                                   \
#name, MPI_##name, families, [](parts a, parts b) -> parts { return __VA_ARGS__; } \
  }

std::vector<tested_operation> predefined_operations() {
  return {OPERATION(SUM, integer | address | real | complex, {a.first + b.first, a.second + b.second}),
          OPERATION(PROD, integer | address | real | complex,
                    {a.first * b.first - a.second * b.second, a.first * b.second + a.second * b.first}),
          OPERATION(MAX, integer | address | real, a.first > b.first ? a : b),
          OPERATION(MIN, integer | address | real, a.first < b.first ? a : b),
          OPERATION(LAND, integer | logical, {a.first != 0 && b.first != 0, 0}),
          OPERATION(LOR, integer | logical, {a.first != 0 || b.first != 0, 0}),
          OPERATION(LXOR, integer | logical, {(a.first != 0) != (b.first != 0), 0}),
          OPERATION(BAND, integer | address | bits, {a.first & b.first, 0}),
          OPERATION(BOR, integer | address | bits, {a.first | b.first, 0}),
          OPERATION(BXOR, integer | address | bits, {a.first ^ b.first, 0}),
          OPERATION(MAXLOC, located, a.first > b.first || (a.first == b.first && a.second < b.second) ? a : b),
          OPERATION(MINLOC, located, a.first < b.first || (a.first == b.first && a.second < b.second) ? a : b)};
}

// Values repeat after this many elements, and are small enough for every result to be exact.
constexpr int period = 101;

parts value_of(const tested_type& type, int rank, int at) {
  const int mixed = (at * (2 * rank + 3) + rank * rank) % period;
  const bool has_second = type.kind == complex || type.kind == located;
  const bool has_sign = !type.is_unsigned && type.type != MPI_OFFSET;  // Open MPI compares offsets as unsigned
  return {mixed % 4 - (has_sign ? 1 : 0), has_second ? mixed / 4 % 3 : 0};
}

// The reduction over ranks `first` to `last`, in `periods` repeats.
std::vector<char> folded(const tested_type& type, const tested_operation& operation, int first, int last, int periods) {
  const std::size_t stride = period * type.size;
  std::vector<char> bytes(stride * periods);
  for (int at = 0; at < period; ++at) {
    parts result = value_of(type, first, at);
    for (int rank = first + 1; rank <= last; ++rank) result = operation.fold(result, value_of(type, rank, at));
    type.store(result, &bytes[at * type.size]);
  }
  for (int copy = 1; copy < periods; ++copy) std::memcpy(&bytes[copy * stride], bytes.data(), stride);
  return bytes;
}

bool same_values(const tested_type& type, const std::vector<char>& found, const std::vector<char>& expected) {
  if (found == expected) return true;
  for (std::size_t at = 0; at < found.size(); at += type.size) {
    if (!type.equal(&found[at], &expected[at])) return false;
  }
  return true;
}

// Composes the maps x -> first * x + second, which is associative but not commutative.
void compose(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  const auto* earlier = static_cast<const couple<int, int>*>(in);
  auto* later = static_cast<couple<int, int>*>(inout);
  for (int at = 0; at < *count; ++at) {
    later[at] = {earlier[at].first * later[at].first, later[at].first * earlier[at].second + later[at].second};
  }
}

}  // namespace

TEST_CASE("Every predefined operation on every predefined type", "[types]") {
  const ring world;
  const bool nccl_serves = placement().one_gpu_each() && world.size > 1 && preferred_route() == "auto";
  int turn = 0;
  for (const tested_type& type : predefined_types()) {
    if (type.type == MPI_DATATYPE_NULL) continue;  // an MPI built without Fortran or C++
    for (const tested_operation& operation : predefined_operations()) {
      if ((operation.families & type.kind) == 0) continue;
      for (const int periods : {1, static_cast<int>(large * sizeof(int) / type.size / period)}) {
        const bool in_place = ++turn % 3 == 0;
        CAPTURE(type.name, operation.name, periods, in_place);
        const std::vector<char> mine = folded(type, operation, world.me, world.me, periods);
        const array<char> in(default_memory(), mine);
        array<char> out(default_memory(), mine);
        const route_meter meter;
        MPI_Request request = MPI_REQUEST_NULL;
        cuMPI_Iallreduce(in_place ? MPI_IN_PLACE : in.data(), out.data(), periods * period, type.type, operation.op,
                         MPI_COMM_WORLD, &request);
        finish(request);
        CHECK(same_values(type, out.download(), folded(type, operation, 0, world.size - 1, periods)));
        const bool nccl_sums = operation.op == MPI_SUM && type.size != 2 && type.size <= 8;
        if (nccl_serves && nccl_sums && periods > 1) CHECK(meter[cumpi::route::nccl].collectives == 1);
        if (periods > 1) continue;

        out.upload(folded(type, operation, world.me + 1, world.me + 1, 1));
        cuMPI_Reduce_local(in.data(), out.data(), period, type.type, operation.op);
        CHECK(same_values(type, out.download(), folded(type, operation, world.me, world.me + 1, 1)));
      }
    }
  }
}

TEST_CASE("Reductions that NCCL lacks, and a user operation that is not commutative, in every form", "[reductions]") {
  const ring world;
  const tested_type pairs = TYPE(2INT, located, couple<int, int>);
  tested_operation composition{"composition", MPI_OP_NULL, located, [](parts a, parts b) {
                                 return parts{a.first * b.first, b.first * a.second + b.second};
                               }};
  cuMPI_Op_create(compose, 0, &composition.op);
  for (const tested_operation& operation : {predefined_operations().back(), composition}) {
    for (const int periods : {1, large / 2 / period}) {
      CAPTURE(operation.name, periods);
      const int count = periods * period;
      const int last = world.size - 1;
      const array<char> in(default_memory(), folded(pairs, operation, world.me, world.me, periods * world.size));
      const auto check_result = [&](const char* call, int up_to, auto run) {
        CAPTURE(call);
        array<char> out(default_memory(), count * pairs.size);
        run(out.data());
        if (up_to >= 0) CHECK((out.download() == folded(pairs, operation, 0, up_to, periods)));
      };
      const MPI_Op op = operation.op;  // NOLINT(misc-misplaced-const)
      check_result("Allreduce", last,
                   [&](char* out) { cuMPI_Allreduce(in.data(), out, count, MPI_2INT, op, MPI_COMM_WORLD); });
      check_result("Reduce", world.me == last ? last : -1,
                   [&](char* out) { cuMPI_Reduce(in.data(), out, count, MPI_2INT, op, last, MPI_COMM_WORLD); });
      check_result("Reduce_scatter_block", last,
                   [&](char* out) { cuMPI_Reduce_scatter_block(in.data(), out, count, MPI_2INT, op, MPI_COMM_WORLD); });
      check_result("Scan", world.me,
                   [&](char* out) { cuMPI_Scan(in.data(), out, count, MPI_2INT, op, MPI_COMM_WORLD); });
      check_result("Exscan", world.me - 1,
                   [&](char* out) { cuMPI_Exscan(in.data(), out, count, MPI_2INT, op, MPI_COMM_WORLD); });
    }
  }

  // The operation and its derived type may be freed while the call is open.
  MPI_Datatype derived = MPI_DATATYPE_NULL;
  cuMPI_Type_contiguous(2, MPI_INT, &derived);
  cuMPI_Type_commit(&derived);
  const int periods = large / period;
  array<char> values(default_memory(), folded(pairs, composition, world.me, world.me, periods));
  MPI_Request request = MPI_REQUEST_NULL;
  cuMPI_Iallreduce(MPI_IN_PLACE, values.data(), periods * period, derived, composition.op, MPI_COMM_WORLD, &request);
  if (has_gpu()) {  // MPICH's own Iallreduce passes the freed handle on
    cuMPI_Op_free(&composition.op);
    cuMPI_Type_free(&derived);
  }
  finish(request);
  CHECK((values.download() == folded(pairs, composition, 0, world.size - 1, periods)));
  if (derived != MPI_DATATYPE_NULL) cuMPI_Type_free(&derived);
  if (composition.op != MPI_OP_NULL) cuMPI_Op_free(&composition.op);
}
