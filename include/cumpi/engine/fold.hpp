// One step of a reduction, on the host or on a GPU.
#pragma once

#include "../data/unsigned_order.hpp"
#include "../routes/gpu.hpp"
#include "collective.hpp"

namespace cumpi::detail {

/// inout = in op inout. With a device it is enqueued on its outbound stream. Returns MPI's code.
CUMPI_OUTLINE inline int fold_into(const std::byte* in, std::byte* inout, MPI_Count count, MPI_Datatype type,
                                   const reducer& op, const gpu* device) {
  if (device != nullptr) {
    const device_scope scope(device->device);
    const auto length = static_cast<std::size_t>(count);
    if (op.device_fold != nullptr) op.device_fold(op.state, in, inout, length, device->outbound);
    if (op.device_fold == nullptr) fold_on_device(op.kind, op.type, in, inout, length, device->outbound);
    return MPI_SUCCESS;
  }
  int code = MPI_SUCCESS;
  for (MPI_Count done = 0; done < count && code == MPI_SUCCESS; done += INT_MAX) {
    const std::ptrdiff_t offset = done == 0 ? 0 : done * extent_of(type);
    const int length = count - done < INT_MAX ? static_cast<int>(count - done) : INT_MAX;
    code = PMPI_Reduce_local(displaced(in, offset), displaced(inout, offset), length, type,
                             unsigned_order::corrected(op.op, type));
  }
  return code;
}

}  // namespace cumpi::detail
