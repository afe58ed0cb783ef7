// Reduction operations: the predefined ones, and function objects.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#include "../data/fold_body.hpp"
#include "../data/launch.hpp"
#include "../engine/collective.hpp"
#include "elements.hpp"

namespace cumpi {
namespace detail {

template <reduction Kind>
struct predefined_operation {};

/// `Launcher` is void, or runs the function on a GPU.
template <class Function, bool Commutes, class Launcher>
struct user_operation {
  Function function;
};

}  // namespace detail

inline constexpr detail::predefined_operation<detail::reduction::sum> sum;
inline constexpr detail::predefined_operation<detail::reduction::prod> prod, product;
inline constexpr detail::predefined_operation<detail::reduction::min> min;
inline constexpr detail::predefined_operation<detail::reduction::max> max;
inline constexpr detail::predefined_operation<detail::reduction::land> land, logical_and;
inline constexpr detail::predefined_operation<detail::reduction::lor> lor, logical_or;
inline constexpr detail::predefined_operation<detail::reduction::lxor> lxor, logical_xor;
inline constexpr detail::predefined_operation<detail::reduction::band> band, bit_and;
inline constexpr detail::predefined_operation<detail::reduction::bor> bor, bit_or;
inline constexpr detail::predefined_operation<detail::reduction::bxor> bxor, bit_xor;
inline constexpr detail::predefined_operation<detail::reduction::minloc> minloc;
inline constexpr detail::predefined_operation<detail::reduction::maxloc> maxloc;

/// A plain function object is applied in rank order. This allows any order, which is faster.
template <class Function>
detail::user_operation<Function, true, void> commutative(Function function) {
  return {std::move(function)};
}

template <class Function, bool Commutes, class Launcher>
detail::user_operation<Function, true, Launcher> commutative(detail::user_operation<Function, Commutes, Launcher> op) {
  return {std::move(op.function)};
}

#if defined(__CUDACC__) && !defined(CUMPI_HOST_ONLY)
namespace detail {

template <class T, class Function>
struct function_fold_body {
  Function function;
  const T* in;
  T* inout;

  __host__ __device__ void operator()(std::size_t i) const { inout[i] = function(in[i], inout[i]); }
};

struct kernel_launcher {
  template <class T, class Function>
  static void fold(const void* state, const std::byte* in, std::byte* inout, std::size_t count, stream_handle stream) {
    launch(stream, count,
           function_fold_body<T, Function>{*static_cast<const Function*>(state), reinterpret_cast<const T*>(in),
                                           reinterpret_cast<T*>(inout)});
  }
};

}  // namespace detail

/// Marks a trivially copyable `__host__ __device__` function object, so that device data is reduced on the GPU.
template <class Function>
detail::user_operation<Function, false, detail::kernel_launcher> on_device(Function function) {
  return {function};
}
#endif

namespace detail {

/// An operation on one element type, with the types erased.
struct element_operation {
  /// inout[i] = in[i] op inout[i]
  using host_fold = void (*)(const void* state, const std::byte* in, std::byte* inout, std::size_t count);

  reducer engine{MPI_OP_NULL};
  MPI_Datatype type = MPI_DATATYPE_NULL;  // only where the elements travel in another type than they are reduced in
  host_fold fold = nullptr;               // null where MPI computes it
  std::size_t state_bytes = 0;
  bool commutes = true;
};

inline MPI_Op mpi_operation(reduction kind) {
  switch (kind) {
    case reduction::sum: return MPI_SUM;
    case reduction::prod: return MPI_PROD;
    case reduction::min: return MPI_MIN;
    case reduction::max: return MPI_MAX;
    case reduction::land: return MPI_LAND;
    case reduction::lor: return MPI_LOR;
    case reduction::lxor: return MPI_LXOR;
    case reduction::band: return MPI_BAND;
    case reduction::bor: return MPI_BOR;
    case reduction::bxor: return MPI_BXOR;
    case reduction::minloc: return MPI_MINLOC;
    case reduction::maxloc: return MPI_MAXLOC;
    default: return MPI_OP_NULL;
  }
}

template <reduction Kind, element Type>
void fold_halves(const void* /*state*/, const std::byte* in, std::byte* inout, std::size_t count) {
  const fold_body body{in, inout, Kind, Type};
  for (std::size_t i = 0; i < count; ++i) body(i);
}

/// MPI hands out its own buffers, which need not be aligned for T.
template <class T, class Function>
void fold_with(const void* state, const std::byte* in, std::byte* inout, std::size_t count) {
  const Function& function = *static_cast<const Function*>(state);
  for (std::size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    alignas(T) std::byte a[sizeof(T)];
    alignas(T) std::byte b[sizeof(T)];
    std::memcpy(a, in + at, sizeof(T));
    std::memcpy(b, inout + at, sizeof(T));
    const auto result = static_cast<T>(function(*reinterpret_cast<const T*>(a), *reinterpret_cast<const T*>(b)));
    std::memcpy(inout + at, &result, sizeof(T));
  }
}

/// A plain function has no object, so the state is its address.
template <class T, class Function>
void fold_by_address(const void* state, const std::byte* in, std::byte* inout, std::size_t count) {
  auto* const function = reinterpret_cast<Function*>(const_cast<void*>(state));
  fold_with<T, Function*>(static_cast<const void*>(&function), in, inout, count);
}

/// `Later` says that the call returns before the function has been used, so that it keeps a copy.
template <class T, bool Later, class Function>
element_operation function_operation(const Function& function, bool commutes) {
  static_assert(std::is_invocable_r_v<T, const Function&, const T&, const T&>,
                "cuMPI: an operation is cumpi::sum or its like, an MPI_Op, or a function of two elements");
  static_assert(!Later || (std::is_trivially_copyable_v<Function> && alignof(Function) <= alignof(std::max_align_t)),
                "cuMPI: a non-blocking reduction copies its function object, which must be trivially copyable");
  element_operation made{{MPI_OP_NULL}, MPI_DATATYPE_NULL, fold_with<T, Function>, sizeof(Function), commutes};
  made.engine.state = &function;
  return made;
}

/// cumpi::sum and its like on a struct: the struct's own operators.
template <reduction Kind>
struct class_operators {
  template <class T>
  T operator()(const T& a, const T& b) const {
    if constexpr (Kind == reduction::sum) return a + b;
    if constexpr (Kind == reduction::prod) return a * b;
    if constexpr (Kind == reduction::min) return b < a ? b : a;
    if constexpr (Kind == reduction::max) return a < b ? b : a;
    if constexpr (Kind == reduction::band) return a & b;
    if constexpr (Kind == reduction::bor) return a | b;
    if constexpr (Kind == reduction::bxor) return a ^ b;
    if constexpr (Kind == reduction::minloc || Kind == reduction::maxloc) {
      if (a.value == b.value) return b.index < a.index ? b : a;
      return (a.value < b.value) == (Kind == reduction::minloc) ? a : b;
    }
  }
};

template <class T, bool Later, reduction Kind>
element_operation operation_for(const predefined_operation<Kind>& /*op*/) {
  constexpr element type = element_for<T>();
  constexpr bool long_double = std::is_same_v<T, long double> || is_complex_of<T, long double>();
  if constexpr (type == element::other && !long_double) {
    static_assert(Kind != reduction::land && Kind != reduction::lor && Kind != reduction::lxor,
                  "cuMPI: this operation is not defined for this element type");
    static constexpr class_operators<Kind> function;
    return function_operation<T, Later>(function, false);
  } else {
    constexpr element like = std::is_same_v<T, long double> ? element::float64 : element::complex128;
    static_assert(defined_for(Kind, long_double ? like : type),
                  "cuMPI: this operation is not defined for this element type");
    element_operation made{{mpi_operation(Kind)}};
    made.engine.kind = Kind;
    made.engine.type = type;
    if constexpr (is_pair(type)) made.type = named_type_for(type);
    if constexpr (is_half(type)) made.fold = fold_halves<Kind, type>;
    return made;
  }
}

template <class T, bool Later, class Function, bool Commutes, class Launcher>
element_operation operation_for(const user_operation<Function, Commutes, Launcher>& op) {
  element_operation made = function_operation<T, Later>(op.function, Commutes);
  if constexpr (!std::is_void_v<Launcher>) made.engine.device_fold = Launcher::template fold<T, Function>;
  return made;
}

template <class T, bool Later, class Function>
element_operation operation_for(const Function& op) {
  if constexpr (std::is_function_v<Function>) {
    element_operation made{{MPI_OP_NULL}, MPI_DATATYPE_NULL, fold_by_address<T, Function>, 0, false};
    made.engine.state = reinterpret_cast<const void*>(&op);
    return made;
  } else if constexpr (!std::is_same_v<Function, MPI_Op>) {
    return function_operation<T, Later>(op, false);
  } else {
    constexpr element type = element_for<T>();
    if constexpr (is_half(type)) {
      if (op == MPI_SUM) return operation_for<T, Later>(sum);
      if (op == MPI_PROD) return operation_for<T, Later>(prod);
      if (op == MPI_MIN) return operation_for<T, Later>(min);
      if (op == MPI_MAX) return operation_for<T, Later>(max);
    }
    element_operation made{{op}, is_pair(type) ? named_type_for(type) : MPI_DATATYPE_NULL};
    if (defined_for(reduction_of(op), type)) {
      made.engine.kind = reduction_of(op);
      made.engine.type = type;
    }
    return made;
  }
}

}  // namespace detail
}  // namespace cumpi
