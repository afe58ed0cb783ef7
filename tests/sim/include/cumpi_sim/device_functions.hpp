// CUDA's built-in device functions, for kernels compiled as host code. Threads of a block run one after another, so
// the functions by which they cooperate do not compile.
#pragma once

#include <cuda_runtime.h>
#include <math.h>
#include <time.h>

#include <cstdlib>
#include <cstring>
#include <type_traits>

#undef __shared__
#define __shared__ _Pragma("GCC error \"the simulator does not run kernels that use __shared__ memory\"")
#define __syncthreads() _Pragma("GCC error \"the simulator does not run kernels that use __syncthreads\"")
#undef __managed__
#define __managed__ _Pragma("GCC error \"the simulator has no __managed__ variables: use cudaMallocManaged\"")
#undef __launch_bounds__
#define __launch_bounds__(...)

inline constexpr int warpSize = 32;

namespace cumpi_sim {

/// Keeps an argument out of template deduction, so that it converts as it would for CUDA's overloads.
template <class T>
using same = std::common_type_t<T>;

template <class T, class Update>
T update_atomically(T* place, Update update) {
  T old;
  __atomic_load(place, &old, __ATOMIC_RELAXED);
  for (T next = update(old);
       !__atomic_compare_exchange(place, &old, &next, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);) {
    next = update(old);
  }
  return old;
}

template <class To, class From>
To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace cumpi_sim

// Overloads, as in CUDA: a template would be ambiguous beside std::min. A NaN loses.
#define CUMPI_SIM_MIN_MAX(Result, A, B)                                                                     \
  inline Result min(A a, B b) { return static_cast<Result>(b) < static_cast<Result>(a) || a != a ? b : a; } \
  inline Result max(A a, B b) { return static_cast<Result>(a) < static_cast<Result>(b) || a != a ? b : a; }
CUMPI_SIM_MIN_MAX(int, int, int)
CUMPI_SIM_MIN_MAX(unsigned, unsigned, unsigned)
CUMPI_SIM_MIN_MAX(unsigned, int, unsigned)
CUMPI_SIM_MIN_MAX(unsigned, unsigned, int)
CUMPI_SIM_MIN_MAX(long, long, long)
CUMPI_SIM_MIN_MAX(unsigned long, unsigned long, unsigned long)
CUMPI_SIM_MIN_MAX(long long, long long, long long)
CUMPI_SIM_MIN_MAX(unsigned long long, unsigned long long, unsigned long long)
CUMPI_SIM_MIN_MAX(float, float, float)
CUMPI_SIM_MIN_MAX(double, double, double)
CUMPI_SIM_MIN_MAX(double, float, double)
CUMPI_SIM_MIN_MAX(double, double, float)

#define CUMPI_SIM_ATOMIC_IN_SCOPE(name, result)                                                        \
  template <class T>                                                                                   \
  T name(T* place, cumpi_sim::same<T> value) {                                                         \
    return cumpi_sim::update_atomically(place, [=]([[maybe_unused]] T old) -> T { return (result); }); \
  }
#define CUMPI_SIM_ATOMIC(name, result)            \
  CUMPI_SIM_ATOMIC_IN_SCOPE(name, result)         \
  CUMPI_SIM_ATOMIC_IN_SCOPE(name##_block, result) \
  CUMPI_SIM_ATOMIC_IN_SCOPE(name##_system, result)
CUMPI_SIM_ATOMIC(atomicAdd, old + value)
CUMPI_SIM_ATOMIC(atomicSub, old - value)
CUMPI_SIM_ATOMIC(atomicExch, value)
CUMPI_SIM_ATOMIC(atomicMin, value < old ? value : old)
CUMPI_SIM_ATOMIC(atomicMax, old < value ? value : old)
CUMPI_SIM_ATOMIC(atomicAnd, (old & value))
CUMPI_SIM_ATOMIC(atomicOr, old | value)
CUMPI_SIM_ATOMIC(atomicXor, old ^ value)
CUMPI_SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
CUMPI_SIM_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T>
T atomicCAS(T* place, cumpi_sim::same<T> expected, cumpi_sim::same<T> value) {
  return cumpi_sim::update_atomically(place, [=](T old) { return old == expected ? value : old; });
}

template <class T>
T atomicCAS_system(T* place, cumpi_sim::same<T> expected, cumpi_sim::same<T> value) {
  return atomicCAS(place, expected, value);
}

template <class T>
T __ldg(const T* place) {
  return *place;
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __trap() { std::abort(); }

inline void __nanosleep(unsigned nanoseconds) {
  const timespec pause{0, nanoseconds < 1000000 ? nanoseconds : 1000000};
  nanosleep(&pause, nullptr);
}

inline long long clock64() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __clz(int value) { return value == 0 ? 32 : __builtin_clz(static_cast<unsigned>(value)); }
inline int __float_as_int(float value) { return cumpi_sim::same_bits<int>(value); }
inline unsigned __float_as_uint(float value) { return cumpi_sim::same_bits<unsigned>(value); }
inline float __int_as_float(int value) { return cumpi_sim::same_bits<float>(value); }
inline float __uint_as_float(unsigned value) { return cumpi_sim::same_bits<float>(value); }
inline long long __double_as_longlong(double value) { return cumpi_sim::same_bits<long long>(value); }
inline double __longlong_as_double(long long value) { return cumpi_sim::same_bits<double>(value); }
inline float __fdividef(float a, float b) { return a / b; }

#if !__GLIBC_PREREQ(2, 41)
inline double sinpi(double x) { return sin(M_PI * x); }
inline double cospi(double x) { return cos(M_PI * x); }
inline float sinpif(float x) { return static_cast<float>(sinpi(x)); }
inline float cospif(float x) { return static_cast<float>(cospi(x)); }
#endif
#if !__GLIBC_PREREQ(2, 42)
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
#endif
