// Version and compiler switches.
#pragma once

#define CUMPI_VERSION_MAJOR 0
#define CUMPI_VERSION_MINOR 1
#define CUMPI_VERSION_PATCH 0

// Set-up and error code: kept out of line, so that callers stay small and quick to compile.
#define CUMPI_COLD [[gnu::cold, gnu::noinline]]

// Large functions with several callers, which inlining would compile again for each of them.
#define CUMPI_OUTLINE [[gnu::noinline]]

// State and types that every shared library of a process must agree on, also under -fvisibility=hidden.
#define CUMPI_SHARED __attribute__((visibility("default")))

#ifdef __CUDACC__
#define CUMPI_HOST_DEVICE __host__ __device__
#else
#define CUMPI_HOST_DEVICE
#endif

namespace cumpi::detail {

#ifdef CUMPI_HOST_ONLY
inline constexpr bool built_with_cuda = false;
#else
inline constexpr bool built_with_cuda = true;
#endif

}  // namespace cumpi::detail
