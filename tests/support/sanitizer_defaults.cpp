// Preloaded with the MPI shim, so that sanitized builds leave the MPI library's own faults out of their reports.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the sanitizers look for these names
extern "C" {

// MPICH 5 reads past a UCX address while it starts.
const char* __asan_default_suppressions() { return "interceptor_via_fun:MPIDI_UCX_comm_addr_exchange\n"; }

const char* __lsan_default_suppressions() { return "leak:MPII_Init_thread\nleak:ompi_mpi_init\nleak:libpmix\n"; }

const char* __tsan_default_options() { return "ignore_noninstrumented_modules=1"; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
