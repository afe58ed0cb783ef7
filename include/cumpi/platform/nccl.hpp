// Checked NCCL calls. Under CUMPI_HOST_ONLY the same functions exist, and each of them fails.
#pragma once

#include <sched.h>

#include "cuda.hpp"

#ifdef CUMPI_HOST_ONLY
struct ncclComm;
#define CUMPI_CALL_NCCL(comm, function, ...) \
  ::cumpi::detail::fail(MPI_ERR_OTHER, "cuMPI: " #function ": built without CUDA")
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#else
// nccl.h includes CUDA's 16- and 8-bit headers without using them. They are slow to compile and take global names such
// as `half` from the program, so their guards are set for this one include. Old NCCLs name bfloat16 only with the last.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma push_macro("__CUDA_FP16_H__")
#pragma push_macro("__CUDA_BF16_H__")
#pragma push_macro("__CUDA_FP8_H__")
#pragma push_macro("__CUDA_BF16_TYPES_EXIST__")
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
#define __CUDA_BF16_TYPES_EXIST__
#include <nccl.h>
#pragma pop_macro("__CUDA_FP16_H__")
#pragma pop_macro("__CUDA_BF16_H__")
#pragma pop_macro("__CUDA_FP8_H__")
#pragma pop_macro("__CUDA_BF16_TYPES_EXIST__")
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#define CUMPI_CALL_NCCL(comm, function, ...) ::cumpi::detail::check_nccl(function(__VA_ARGS__), comm, #function)
#endif

namespace cumpi::detail {

using nccl_handle = ncclComm*;

// The values of ncclDataType_t and ncclRedOp_t, which are part of NCCL's ABI.
enum class nccl_type : std::uint8_t { int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16 };
enum class nccl_op : std::uint8_t { sum, prod, max, min };

struct nccl_id {
  char bytes[128];
};

#ifndef CUMPI_HOST_ONLY
static_assert(sizeof(nccl_id) == sizeof(ncclUniqueId));
static_assert(static_cast<int>(nccl_type::bfloat16) == ncclBfloat16 && static_cast<int>(nccl_op::min) == ncclMin);

inline ncclDataType_t native(nccl_type type) { return static_cast<ncclDataType_t>(type); }
inline ncclRedOp_t native(nccl_op op) { return static_cast<ncclRedOp_t>(op); }

/// NCCL_COMM_BLOCKING=0 makes any call answer "in progress", though we never ask for that.
CUMPI_COLD inline void settle_nccl(ncclResult_t code, nccl_handle comm, const char* call) {
  while (code == ncclInProgress && comm != nullptr) {
    sched_yield();
    const ncclResult_t asked = ncclCommGetAsyncError(comm, &code);
    if (asked != ncclSuccess) code = asked;
  }
  if (code == ncclSuccess) return;
  fail_in(call, MPI_ERR_OTHER, "%s (NCCL_DEBUG=WARN tells more)", ncclGetErrorString(code));
}

/// `comm` is a reference so that it is read after the call that creates it.
inline void check_nccl(ncclResult_t code, const nccl_handle& comm, const char* call) {
  if (code != ncclSuccess) settle_nccl(code, comm, call);
}
#endif

inline nccl_id nccl_new_id() {
  nccl_id id{};
  CUMPI_CALL_NCCL(nullptr, ncclGetUniqueId, reinterpret_cast<ncclUniqueId*>(&id));
  return id;
}

/// Blocks until every rank has called it. The communicator belongs to the current device.
inline nccl_handle nccl_create(const nccl_id& id, int rank, int size) {
  nccl_handle comm = nullptr;
  CUMPI_CALL_NCCL(comm, ncclCommInitRank, &comm, size, reinterpret_cast<const ncclUniqueId&>(id), rank);
  return comm;
}

inline void nccl_destroy(nccl_handle comm) noexcept {
#ifndef CUMPI_HOST_ONLY
  ncclCommDestroy(comm);
#endif
}

/// Throws if the communicator has failed since its work was enqueued, as when a peer has died.
inline void nccl_check_health(nccl_handle comm) {
#ifndef CUMPI_HOST_ONLY
  ncclResult_t state = ncclSuccess;
  CUMPI_CALL_NCCL(comm, ncclCommGetAsyncError, comm, &state);
  check_nccl(state, comm, "an NCCL operation in flight");
#endif
}

inline void nccl_group_start() { CUMPI_CALL_NCCL(nullptr, ncclGroupStart, ); }
inline void nccl_group_end(nccl_handle comm) { CUMPI_CALL_NCCL(comm, ncclGroupEnd, ); }

inline void nccl_send(const void* data, std::size_t bytes, int peer, nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclSend, data, bytes, ncclUint8, peer, comm, stream);
}

inline void nccl_recv(void* data, std::size_t bytes, int peer, nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclRecv, data, bytes, ncclUint8, peer, comm, stream);
}

inline void nccl_broadcast(void* data, std::size_t bytes, int root, nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclBroadcast, data, data, bytes, ncclUint8, root, comm, stream);
}

inline void nccl_allgather(const void* in, void* out, std::size_t bytes_each, nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclAllGather, in, out, bytes_each, ncclUint8, comm, stream);
}

inline void nccl_reduce(const void* in, void* out, std::size_t count, nccl_type type, nccl_op op, int root,
                        nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclReduce, in, out, count, native(type), native(op), root, comm, stream);
}

inline void nccl_allreduce(const void* in, void* out, std::size_t count, nccl_type type, nccl_op op, nccl_handle comm,
                           stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclAllReduce, in, out, count, native(type), native(op), comm, stream);
}

inline void nccl_reduce_scatter(const void* in, void* out, std::size_t count_each, nccl_type type, nccl_op op,
                                nccl_handle comm, stream_handle stream) {
  CUMPI_CALL_NCCL(comm, ncclReduceScatter, in, out, count_each, native(type), native(op), comm, stream);
}

}  // namespace cumpi::detail

#ifdef CUMPI_HOST_ONLY
#pragma GCC diagnostic pop
#endif
