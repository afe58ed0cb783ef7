// Buffered sends that need no MPI_Buffer_attach. The engine does the same for itself when the job has GPUs.
#pragma once

#include "../data/pack.hpp"
#include "../engine/engine.hpp"
#include "../engine/finalize_hook.hpp"

namespace cumpi::detail {

class CUMPI_SHARED buffered_sends {
 public:
  CUMPI_OUTLINE static int post(call_site call, const region& data, message out) {
    check_message(call, out, false);
    const held lock(mutex);
    if (!std::exchange(hooked, true)) at_finalize([] { reap(true); });
    reap(false);
    owned<copy> added(new copy{heap_array<std::byte>(data.bytes), MPI_REQUEST_NULL, nullptr});
    pack(data, 0, dense_region(added->bytes.data(), data.bytes, {}), nullptr);
    out.data = added->bytes.data();
    const int code = native_isend(out, send_mode::standard, &added->request);
    copy** end = first == nullptr ? &first : &last->next;
    *end = last = added.release();
    return code;
  }

 private:
  struct copy {
    heap_array<std::byte> bytes;
    MPI_Request request;
    copy* next;
  };

  static void reap(bool all) {
    while (first != nullptr) {
      if (all) PMPI_Wait(&first->request, MPI_STATUS_IGNORE);
      if (!test_mpi(first->request)) return;
      delete std::exchange(first, first->next);
    }
  }

  static inline optional_mutex mutex{true};
  static inline bool hooked = false;
  static inline copy* first = nullptr;  // oldest
  static inline copy* last = nullptr;
};

}  // namespace cumpi::detail
