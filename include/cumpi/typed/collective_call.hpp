// One typed collective, blocking or not: turns its arrays into MPI's arguments, and sees it to its end.
#pragma once

#include <limits>

#include "integer_list.hpp"
#include "request.hpp"

namespace cumpi::detail {

/// The counts of a v form. Without offsets, the blocks follow one another.
struct block_list {
  integer_list counts;
  integer_list offsets{};
};

class collective_call {
 public:
  static constexpr auto most_elements = static_cast<std::size_t>(std::numeric_limits<large_count>::max());

  collective_call(const char* name, const communicator_handle& communicator, bool blocking)
      : site{name, true}, comm(communicator), blocking_(blocking) {
    check_running(site);
    check_comm(site, comm);
  }

  /// Checks `root` too. In an intercommunicator the root passes MPI_ROOT, and the rest of its group MPI_PROC_NULL.
  [[nodiscard]] bool is_root(int root) const {
    if (comm.is_inter() && (root == MPI_ROOT || root == MPI_PROC_NULL)) return root == MPI_ROOT;
    check_root(site, root, comm.remote_size());
    return !comm.is_inter() && root == comm.rank();
  }

  /// Whether this rank has a block of its own in a collective with a root.
  [[nodiscard]] bool has_block(int root) const { return !comm.is_inter() || root >= 0; }

  // Contiguous memory for an array, or null for one that this rank does not use.

  const void* input(const array_ref& data, bool used = true) {
    if (!used) return nullptr;
    return data.contiguous() ? data.data : copy_of_input(data);
  }

  const void* copy_of_input(const array_ref& data) {
    return space_->in.make(site, located(site, "the input", data), true);
  }

  /// A copy starts with the array's contents, which the call may read or leave in part.
  void* output(const array_ref& data, bool used = true) {
    if (!used) return nullptr;
    return data.contiguous() ? data.data : space_->out.make(site, located(site, "the output", data), true);
  }

  /// Checks the blocks against the array that holds them, unless that is null, and keeps them in MPI's types.
  CUMPI_OUTLINE const workspace::blocks& blocks(const block_list& list, int expected, const array_ref* data,
                                                bool sent) {
    const char* const side = sent ? "send" : "receive";
    workspace::blocks& kept = sent ? space_->sent : space_->received;
    kept.counts.truncate(0);
    kept.offsets.truncate(0);
    if (data != nullptr) check_list(side, "counts", list.counts, expected);
    if (data != nullptr && list.offsets.given()) check_list(side, "displacements", list.offsets, expected);
    std::ptrdiff_t next = 0;
    for (std::size_t i = 0; data != nullptr && i < list.counts.size(); ++i) {
      const std::ptrdiff_t count = list.counts[i];
      const std::ptrdiff_t offset = count == 0 ? 0 : list.offsets.given() ? list.offsets[i] : next;
      next += count;
      if (count < 0 || offset < 0 || static_cast<std::size_t>(offset + count) > data->size) {
        fail_in(site.name, MPI_ERR_COUNT, "%s block %zu has %td elements from offset %td, but its array holds %zu",
                side, i, count, offset, data->size);
      }
      kept.counts.push_back(narrow(static_cast<std::size_t>(count)));
      kept.offsets.push_back(narrow(static_cast<std::size_t>(offset)));
    }
    // Some MPIs refuse null arrays even where they read nothing.
    kept.counts.push_back(0);
    kept.offsets.push_back(0);
    return kept;
  }

  /// `as_array` turns each of the ranges into an array_ref.
  template <class Ranges, class AsArray>
  const separate_blocks& arrays(Ranges& ranges, AsArray as_array, int expected, bool sent) {
    separate_blocks& kept = sent ? space_->sent_arrays : space_->received_arrays;
    for (auto& range : ranges) {
      const array_ref block = as_array(range);
      located(site, sent ? "an input" : "an output", block);
      kept.add(block);
    }
    if (kept.types.size() != static_cast<std::size_t>(expected)) {
      fail_in(site.name, MPI_ERR_COUNT, "there are %zu %s for %d ranks", kept.types.size(), sent ? "inputs" : "outputs",
              expected);
    }
    kept.add({nullptr, 0, 1, MPI_BYTE});  // some MPIs refuse null arrays even where they read nothing
    return kept;
  }

  [[nodiscard]] large_count narrow(std::size_t count) const {
    if (count <= most_elements) return static_cast<large_count>(count);
    fail_in(site.name, MPI_ERR_COUNT, "this MPI has no large-count calls, so %zu elements are too many here", count);
  }

  /// Returns the datatype to reduce in.
  MPI_Datatype prepare(element_operation& op, const array_ref& data) {
    if (op.fold != nullptr) space_->function = function_slot::acquire(op, data.element_bytes, !blocking_);
    if (op.engine.op == MPI_OP_NULL) fail_in(site.name, MPI_ERR_OP, "the operation is MPI_OP_NULL");
    return op.type != MPI_DATATYPE_NULL ? op.type : data.element_type;
  }

  /// The last argument of each call to the engine.
  MPI_Request* next_request() {
    if (blocking_) return nullptr;
    if (handle_ != MPI_REQUEST_NULL) space_->earlier_pieces.push_back(handle_);
    return &handle_;
  }

  void check(int code) const { check_mpi(code, site.name); }
  void finish() { space_.write_back(site); }
  request detach() {
    if (handle_ == MPI_REQUEST_NULL) return {};
    request made(site, comm, 0);
    state_in(made).handle = handle_;
    state_in(made).space = std::move(space_);
    return made;
  }

  const call_site site;
  const communicator_handle& comm;

 private:
  void check_list(const char* side, const char* what, const integer_list& list, int expected) const {
    if (list.size() != static_cast<std::size_t>(expected)) {
      fail_in(site.name, MPI_ERR_COUNT, "there are %zu %s %s for %d ranks", list.size(), side, what, expected);
    }
    require_host(site, what, list.data());
  }

  bool blocking_;
  MPI_Request handle_ = MPI_REQUEST_NULL;
  lazy_workspace space_;
};

template <class Collective, class... Arguments>
void run_blocking(const char* name, const communicator_handle& comm, Collective collective,
                  const Arguments&... arguments) {
  collective_call call(name, comm, true);
  collective(call, arguments...);
  call.finish();
}

}  // namespace cumpi::detail
