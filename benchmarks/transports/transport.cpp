#include "transports/transport.hpp"

namespace bench {

const char* plain_mpi_name(memory_kind memory, const options& chosen, journal& log) {
  if (!is_on_device(memory)) return method_name::plain;
  if (chosen.cuda_aware) return method_name::cuda_aware;
  log.skip(method_name::cuda_aware, "pass --cuda-aware if this MPI takes device memory");
  return nullptr;
}

transports mpi_alternatives(const group& ranks, memory_kind memory, const options& chosen, journal& log) {
  transports found;
  if (is_on_device(memory)) found.push_back(staged_by_hand(ranks));
  if (const char* name = plain_mpi_name(memory, chosen, log)) found.push_back(plain_mpi(ranks, name));
  return found;
}

transports all_transports(const group& ranks, memory_kind memory, const options& chosen, journal& log) {
  transports found;
  for (const auto front_end : {typed_api, c_api, drop_in}) found.push_back(front_end(ranks));
  if (is_on_device(memory)) {
    if (transport_pointer raw = raw_nccl(ranks)) {
      found.push_back(on_stream(ranks));
      found.push_back(std::move(raw));
    } else {
      log.skip("on(stream) and raw NCCL", "NCCL needs a GPU for each rank, and a CUMPI_ROUTE that allows it");
    }
  }
  for (transport_pointer& other : mpi_alternatives(ranks, memory, chosen, log)) found.push_back(std::move(other));
  return found;
}

}  // namespace bench
