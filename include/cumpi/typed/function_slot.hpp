// Gives MPI a function object to reduce with.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>

#include "../engine/datatype_cache.hpp"
#include "operations.hpp"

namespace cumpi::detail {

/// MPI tells a user operation nothing but the datatype, so each open reduction borrows a slot with a datatype of its
/// own, by which the function object is found again. Slots are reused and never freed.
class CUMPI_SHARED function_slot {
 public:
  /// Rewrites `op` to use the slot. With `copy`, the function object need not outlive this call.
  CUMPI_OUTLINE static function_slot* acquire(element_operation& op, std::size_t element_bytes, bool copy) {
    function_slot* slot = first.load();
    while (slot != nullptr && (slot->element_bytes_ != element_bytes || slot->busy_.exchange(true))) slot = slot->next_;
    if (slot == nullptr) slot = new function_slot(element_bytes);
    if (copy && op.state_bytes != 0) {
      if (slot->copy_.size() < op.state_bytes) slot->copy_ = heap_array<std::byte>(op.state_bytes);
      op.engine.state = std::memcpy(slot->copy_.data(), op.engine.state, op.state_bytes);
    }
    slot->fold_ = op.fold;
    slot->state_ = op.engine.state;
    op.type = slot->type_;
    op.engine.op = mpi_operations().by_commutativity[op.commutes ? 1 : 0];
    return slot;
  }

  void release() { busy_ = false; }

 private:
  struct operation_pair {
    MPI_Op by_commutativity[2] = {MPI_OP_NULL, MPI_OP_NULL};

    CUMPI_COLD operation_pair() {
      for (int commutes = 0; commutes < 2; ++commutes) {
        check_mpi(PMPI_Op_create(apply, commutes, &by_commutativity[commutes]), "MPI_Op_create");
      }
      at_finalize([] {
        for (MPI_Op& op : mpi_operations().by_commutativity) free_op(&op);
      });
    }
  };

  static operation_pair& mpi_operations() {
    static operation_pair made;
    return made;
  }

  CUMPI_COLD explicit function_slot(std::size_t element_bytes)
      : element_bytes_(element_bytes), type_(datatype_cache::instance().make_opaque(element_bytes)), next_(first) {
    while (!first.compare_exchange_weak(next_, this)) {
    }
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
  static void apply(void* in, void* inout, int* count, MPI_Datatype* type) noexcept {
    const function_slot* slot = first.load();
    while (slot != nullptr && slot->type_ != *type) slot = slot->next_;
    if (slot == nullptr) end_job("a reduction's function was called with another datatype than its own");
    slot->fold_(slot->state_, static_cast<const std::byte*>(in), static_cast<std::byte*>(inout),
                static_cast<std::size_t>(*count));
  }

  static inline std::atomic<function_slot*> first{nullptr};

  std::size_t element_bytes_;
  MPI_Datatype type_;
  function_slot* next_;
  std::atomic<bool> busy_{true};
  element_operation::host_fold fold_ = nullptr;
  const void* state_ = nullptr;
  heap_array<std::byte> copy_;
};

}  // namespace cumpi::detail
