// What all collective operations share, and the postponed freeing of the handles that they use.
#pragma once

#include "operation.hpp"
#include "shape.hpp"

namespace cumpi::detail {

inline void free_unused_handles();

class collective_operation : public operation {
 public:
  struct listing : ring {
    const collective_operation* owner = nullptr;
  };

  CUMPI_OUTLINE collective_operation(const collective& arguments, const shape& buffers, comm_state& on)
      : operation(arguments.call, on), c(arguments), local(buffers) {
    runtime& all = engine();
    send_gpu = all.staging.gpu_of(local.send.where);
    recv_gpu = all.staging.gpu_of(local.recv.where);
    follow_current_gpu(local.send.where);
    follow_current_gpu(local.recv.where);
    mark_default_stream(send_gpu, send_usable_);
    if (recv_gpu != send_gpu) mark_default_stream(recv_gpu, recv_usable_);
    listing_.owner = this;
    all.open_collectives.push_back(listing_);
  }

  CUMPI_OUTLINE ~collective_operation() override {
    listing_.leave();
    if (!engine().types_to_free.empty() || !engine().ops_to_free.empty()) free_unused_handles();
  }

  [[nodiscard]] bool uses(MPI_Op op) const { return !done && c.op.op == op; }
  [[nodiscard]] CUMPI_COLD bool uses(MPI_Datatype type, const side& buffer) const {
    // Once complete, the program may have freed the array too.
    for (int block = 0; !done && buffer.typed_blocks && block < buffer.blocks; ++block) {
      if (buffer.types[block] == type) return true;
    }
    return !done && buffer.type == type;
  }

  collective c;
  shape local;

 protected:
  bool buffers_are_usable() { return send_usable_.reached() && recv_usable_.reached(); }

  CUMPI_COLD void report_waiting(const char* route_name, const char* awaited) const {
    char root[24] = "";
    if (c.rooted()) std::snprintf(root, sizeof root, "root %d, ", c.root);
    const location where = local.send.bytes > 0 ? local.send.where : local.recv.where;
    say("  %s on %s: %s%zu bytes of %s memory, route %s: waiting for %s", call.name, comm.name().text, root,
        local.bytes(), name_of(where.kind), route_name, awaited);
  }

  gpu* send_gpu = nullptr;
  gpu* recv_gpu = nullptr;

 private:
  marker send_usable_;
  marker recv_usable_;
  listing listing_;
};

template <class Predicate>
bool any_open_collective(Predicate holds) {
  const ring& open = engine().open_collectives;
  for (const ring* at = open.next(); at != &open; at = at->next()) {
    if (holds(*static_cast<const collective_operation::listing*>(at)->owner)) return true;
  }
  return false;
}

inline bool is_in_use(MPI_Datatype type) {
  return any_open_collective([type](const collective_operation& each) {
    return each.uses(type, each.local.send) || each.uses(type, each.local.recv);
  });
}

inline bool op_is_in_use(MPI_Op op) {
  return any_open_collective([op](const collective_operation& each) { return each.uses(op); });
}

template <class Handle>
void free_unused(std::vector<Handle>& handles, bool (*in_use)(Handle), int (*release)(Handle*)) {
  for (std::size_t index = handles.size(); index-- > 0;) {
    Handle handle = handles[index];
    if (in_use(handle)) continue;
    handles[index] = handles.back();
    handles.pop_back();
    release(&handle);
  }
}

inline void free_unused_handles() {
  free_unused(engine().types_to_free, is_in_use, PMPI_Type_free);
  free_unused(engine().ops_to_free, op_is_in_use, PMPI_Op_free);
}

// MPI lets a program free what an open operation still needs.

inline int free_type(MPI_Datatype* type) {
  if (engine_runs() && type != nullptr && *type != MPI_DATATYPE_NULL) {
    const held lock(engine().mutex);
    if (is_in_use(*type) && !is_predefined(*type)) {
      engine().types_to_free.push_back(std::exchange(*type, MPI_DATATYPE_NULL));
      return MPI_SUCCESS;
    }
  }
  return PMPI_Type_free(type);
}

inline int free_op(MPI_Op* op) {
  if (engine_runs() && op != nullptr && *op != MPI_OP_NULL) {
    const held lock(engine().mutex);
    if (op_is_in_use(*op) && reduction_of(*op) == reduction::other) {
      engine().ops_to_free.push_back(std::exchange(*op, MPI_OP_NULL));
      return MPI_SUCCESS;
    }
  }
  return PMPI_Op_free(op);
}

inline int free_comm(MPI_Comm* comm) {
  if (engine_runs() && comm != nullptr && *comm != MPI_COMM_NULL && *comm != MPI_COMM_WORLD && *comm != MPI_COMM_SELF) {
    const held lock(engine().mutex);
    if (comm_state* state = existing_state(*comm); state != nullptr && state->owners > 1) {
      state->freed_by_program = true;
      *comm = MPI_COMM_NULL;
      return MPI_SUCCESS;
    }
  }
  return PMPI_Comm_free(comm);
}

}  // namespace cumpi::detail
