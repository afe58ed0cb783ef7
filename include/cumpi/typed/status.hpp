// What a receive or a probe reports.
#pragma once

#include <cstddef>
#include <type_traits>

#include "../platform/mpi.hpp"

namespace cumpi {

inline constexpr int any_source = MPI_ANY_SOURCE;
inline constexpr int any_tag = MPI_ANY_TAG;
inline constexpr int proc_null = MPI_PROC_NULL;
inline constexpr int undefined = MPI_UNDEFINED;

/// An MPI_Status, so `s.MPI_SOURCE` and `MPI_Get_count(&s, ...)` work too.
class status : public MPI_Status {
 public:
  /// `element_bytes` is the size of the elements received, or 0 where no buffer was involved.
  explicit status(std::size_t element_bytes = 0) : MPI_Status{}, element_bytes_(element_bytes) {
    MPI_SOURCE = any_source;
    MPI_TAG = any_tag;
  }

  [[nodiscard]] int source() const { return MPI_SOURCE; }
  [[nodiscard]] int tag() const { return MPI_TAG; }
  [[nodiscard]] std::size_t bytes() const { return detail::bytes_in(*this); }
  [[nodiscard]] const MPI_Status& native_handle() const { return *this; }

  /// The elements in the message. After a probe, name their type: `s.count<double>()`.
  template <class T = void>
  [[nodiscard]] std::size_t count() const {
    if constexpr (std::is_void_v<T>) {
      return count_of(element_bytes_);
    } else {
      return count_of(sizeof(T));
    }
  }

  [[nodiscard]] bool cancelled() const {
    int flag = 0;
    PMPI_Test_cancelled(this, &flag);
    return flag != 0;
  }

 private:
  [[nodiscard]] std::size_t count_of(std::size_t element_bytes) const {
    const std::size_t total = bytes();
    if (total == 0) return 0;
    if (element_bytes == 0) detail::fail_in("status::count", MPI_ERR_TYPE, "name the element type: count<T>()");
    if (total % element_bytes != 0) {
      detail::fail_in("status::count", MPI_ERR_TYPE, "a message of %zu bytes does not hold whole elements of %zu bytes",
                      total, element_bytes);
    }
    return total / element_bytes;
  }

  std::size_t element_bytes_;
};

}  // namespace cumpi
