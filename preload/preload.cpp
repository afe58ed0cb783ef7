// libcumpi_preload.so: the drop-in, for programs that cannot be recompiled.
#include <cstring>
#include <cumpi/drop_in.hpp>

namespace {

#ifdef OPEN_MPI
constexpr bool built_for_open_mpi = true;
#else
constexpr bool built_for_open_mpi = false;
#endif

// The two families of MPI disagree on what a handle is, and an older release lacks handles and calls that we use.
[[gnu::constructor]] void check_mpi_family() {
  static char version[1 << 16];  // the other family's limit may be larger than ours
  int length = 0;
  PMPI_Get_library_version(version, &length);
  int major = 0;
  int minor = 0;
  PMPI_Get_version(&major, &minor);
  const bool same_family = (std::strstr(version, "Open MPI") != nullptr) == built_for_open_mpi;
  if (same_family && major * 10 + minor >= MPI_VERSION * 10 + MPI_SUBVERSION) return;
  cumpi::detail::end_job("libcumpi_preload.so was built for another MPI than this program's: rebuild it with that one");
}

}  // namespace
