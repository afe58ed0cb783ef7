// Lets typed calls throw on MPI's own errors, and leave the communicator's error handler as it was.
#pragma once

#include "thread.hpp"

namespace cumpi::detail {

/// Sets MPI_ERRORS_RETURN for a scope. Scopes may overlap across threads: the last one to end restores the handler.
class errors_returned {
 public:
  explicit errors_returned(MPI_Comm comm) : comm_(comm) {
    if (comm_ != MPI_COMM_NULL) open();
  }
  errors_returned(const errors_returned&) = delete;
  errors_returned& operator=(const errors_returned&) = delete;

  ~errors_returned() {
    if (comm_ != MPI_COMM_NULL) close();
  }

  /// Whether an error that MPI raises on this communicator now would pass its handler by.
  static bool in_force(MPI_Comm comm) {
    const held lock(mutex);
    return scope_on(comm) != nullptr;
  }

  /// Gives a communicator made inside a scope the handler that it would otherwise have inherited.
  void bequeath(MPI_Comm child) const {
    const held lock(mutex);
    for (const errors_returned* scope = open_scopes; scope != nullptr && child != MPI_COMM_NULL; scope = scope->next_) {
      if (scope->comm_ == comm_ && scope->handler_ != MPI_ERRHANDLER_NULL) {
        PMPI_Comm_set_errhandler(child, scope->handler_);
      }
    }
  }

  CUMPI_SHARED static inline optional_mutex mutex;

 private:
  CUMPI_OUTLINE void open() {
    const held lock(mutex);
    if (scope_on(comm_) == nullptr) {
      PMPI_Comm_get_errhandler(comm_, &handler_);
      PMPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    }
    next_ = open_scopes;
    open_scopes = this;
  }

  CUMPI_OUTLINE void close() {
    const held lock(mutex);
    errors_returned** link = &open_scopes;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
    if (handler_ == MPI_ERRHANDLER_NULL) return;
    if (errors_returned* heir = scope_on(comm_)) {
      heir->handler_ = handler_;
      return;
    }
    PMPI_Comm_set_errhandler(comm_, handler_);
    PMPI_Errhandler_free(&handler_);
  }

  static errors_returned* scope_on(MPI_Comm comm) {
    errors_returned* scope = open_scopes;
    while (scope != nullptr && scope->comm_ != comm) scope = scope->next_;
    return scope;
  }

  CUMPI_SHARED static inline errors_returned* open_scopes = nullptr;

  MPI_Comm comm_;
  MPI_Errhandler handler_ = MPI_ERRHANDLER_NULL;
  errors_returned* next_ = nullptr;
};

/// MPICH before 5 may raise a request's error on the world, whatever its communicator. Null where that adds nothing.
inline MPI_Comm also_hears_wait_errors([[maybe_unused]] MPI_Comm comm) {
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 50000000
  if (comm != MPI_COMM_WORLD) return MPI_COMM_WORLD;
#endif
  return MPI_COMM_NULL;
}

}  // namespace cumpi::detail
