// Sends, receives and collectives: their arguments, checked and added to the open group.
#include "../core/calls.hpp"
#include "../core/memory.hpp"
#include "group.hpp"

using namespace cumpi_sim;

namespace {

// NCCL checks none of this: its kernel would fault or corrupt memory.
void check_buffer(const communicator& comm, const void* buffer, std::size_t bytes, std::size_t alignment = 1) {
  if (bytes == 0) return;
  const std::optional<allocation> block = find_allocation(buffer);
  const char* const call = current_call();
  if (!block) refuse("%s was given pageable or freed memory at %p", call, buffer);
  if (!block->holds(buffer, bytes)) refuse("%s of %zu bytes at %p overruns its allocation", call, bytes, buffer);
  if (block->device_only() && block->device != comm.device) {
    refuse("%s on device %d was given memory of device %d", call, comm.device, block->device);
  }
  if (reinterpret_cast<std::uintptr_t>(buffer) % alignment != 0) refuse("%s was given misaligned %p", call, buffer);
}

void check_root(const communicator& comm, int root) {
  if (root >= 0 && root < comm.size) return;
  fail_nccl(ncclInvalidArgument, "%s : invalid root %d (root should be in the 0..%d range)", current_call(), root,
            comm.size);
}

const std::byte* block_of(const void* buffer, int rank, std::size_t bytes) {
  return static_cast<const std::byte*>(buffer) + rank * bytes;
}

// In place means that the smaller buffer is this rank's block of the larger. Any other overlap is undefined.
void check_overlap(const void* whole, std::size_t whole_bytes, const void* part, std::size_t part_bytes,
                   const void* in_place) {
  const bool overlap =
      block_of(whole, 0, 0) < block_of(part, 1, part_bytes) && block_of(part, 0, 0) < block_of(whole, 1, whole_bytes);
  if (overlap && part != in_place) refuse("%s was given buffers that overlap but are not in place", current_call());
}

void check_buffers(const communicator& comm, const collective& operation) {
  const auto [name, kind, in, out, bytes, root, how] = operation;
  const bool gathers = kind == collective_kind::all_gather;
  const bool scatters = kind == collective_kind::reduce_scatter;
  const std::size_t alignment = gathers || kind == collective_kind::broadcast ? 1 : size_of(how.type);
  std::size_t in_bytes = scatters ? bytes * comm.size : bytes;
  std::size_t out_bytes = gathers ? bytes * comm.size : bytes;
  if (kind == collective_kind::broadcast && root != comm.rank) in_bytes = 0;
  if (kind == collective_kind::reduce && root != comm.rank) out_bytes = 0;
  check_buffer(comm, in, in_bytes, alignment);
  check_buffer(comm, out, out_bytes, alignment);
  if (in_bytes == 0 || out_bytes == 0) return;
  if (scatters) {
    check_overlap(in, in_bytes, out, out_bytes, block_of(in, comm.rank, bytes));
  } else {
    check_overlap(out, out_bytes, in, in_bytes, block_of(out, gathers ? comm.rank : 0, bytes));
  }
}

reduction reduction_of(const communicator& comm, ncclDataType_t type, ncclRedOp_t op) {
  if (op >= ncclSum && op < ncclNumOps) return {type, op};
  const auto scaled = comm.scaled_sums.find(op);
  if (scaled == comm.scaled_sums.end() || scaled->second.type != type) {
    fail_nccl(ncclInvalidArgument, "%s : invalid reduction operation %d", current_call(), op);
  }
  return {type, ncclSum, scaled->second};
}

/// `operation.bytes` comes in as a count of elements.
ncclResult_t add_collective(collective operation, ncclComm_t handle, cudaStream_t queue) {
  return grouped_call(operation.name, [&] {
    const communicator_ptr comm = find_communicator(handle);
    operation.bytes *= size_of(operation.how.type);
    operation.how = reduction_of(*comm, operation.how.type, operation.how.op);
    if (operation.bytes == 0) return;
    group_part& part = part_for(comm, queue);
    check_root(*comm, operation.root);
    check_buffers(*comm, operation);
    count_bytes(operation.bytes);
    part.collectives.push_back(operation);
  });
}

void add_transfer(group_part& part, const transfer& item) {
  check_root(*part.comm, item.peer);
  check_buffer(*part.comm, item.buffer, item.bytes);
  count_bytes(item.bytes);
  part.transfers.push_back(item);
}

/// Adds the transfers that `expand` makes of blocks of `count` elements.
template <class Expand>
ncclResult_t add_transfers(const char* name, std::size_t count, ncclDataType_t type, ncclComm_t handle,
                           cudaStream_t queue, Expand expand) {
  return grouped_call(name, [&] { expand(part_for(find_communicator(handle), queue), count * size_of(type)); });
}

// Gather when the ranks send, scatter when they receive.
void add_rooted(group_part& part, bool ranks_send, const void* own, const void* blocks, std::size_t bytes, int root) {
  const communicator& comm = *part.comm;
  check_root(comm, root);
  if (bytes == 0) return;
  add_transfer(part, {ranks_send, own, bytes, root});
  if (comm.rank != root) return;
  check_overlap(blocks, bytes * comm.size, own, bytes, block_of(blocks, root, bytes));
  for (int rank = 0; rank < comm.size; ++rank)
    add_transfer(part, {!ranks_send, block_of(blocks, rank, bytes), bytes, rank});
}

}  // namespace

extern "C" {

ncclResult_t ncclSend(const void* in, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t queue) {
  return add_transfers(__func__, count, type, comm, queue, [&](group_part& part, std::size_t bytes) {
    add_transfer(part, {true, in, bytes, peer});
  });
}

ncclResult_t ncclRecv(void* out, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t queue) {
  return add_transfers(__func__, count, type, comm, queue, [&](group_part& part, std::size_t bytes) {
    add_transfer(part, {false, out, bytes, peer});
  });
}

ncclResult_t ncclAlltoAll(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t queue) {
  return add_transfers(__func__, count, type, comm, queue, [&](group_part& part, std::size_t bytes) {
    check_overlap(in, bytes * part.comm->size, out, bytes * part.comm->size, nullptr);
    for (int rank = 0; rank < part.comm->size && bytes > 0; ++rank) {
      add_transfer(part, {true, block_of(in, rank, bytes), bytes, rank});
      add_transfer(part, {false, block_of(out, rank, bytes), bytes, rank});
    }
  });
}

ncclResult_t ncclGather(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t queue) {
  return add_transfers(__func__, count, type, comm, queue,
                       [&](group_part& part, std::size_t bytes) { add_rooted(part, true, in, out, bytes, root); });
}

ncclResult_t ncclScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t queue) {
  return add_transfers(__func__, count, type, comm, queue,
                       [&](group_part& part, std::size_t bytes) { add_rooted(part, false, out, in, bytes, root); });
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t queue) {
  return add_collective({__func__, collective_kind::broadcast, in, out, count, root, {type}}, comm, queue);
}

ncclResult_t ncclBcast(void* buffer, std::size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t queue) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, queue);
}

ncclResult_t ncclReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t queue) {
  return add_collective({__func__, collective_kind::reduce, in, out, count, root, {type, op}}, comm, queue);
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t queue) {
  return add_collective({__func__, collective_kind::all_reduce, in, out, count, 0, {type, op}}, comm, queue);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t queue) {
  return add_collective({__func__, collective_kind::reduce_scatter, in, out, count, 0, {type, op}}, comm, queue);
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t queue) {
  return add_collective({__func__, collective_kind::all_gather, in, out, count, 0, {type}}, comm, queue);
}

}  // extern "C"
