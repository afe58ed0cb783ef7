// Bytes in any kind of memory, for tests of the data layer.
#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include <cumpi/data/region.hpp>
#include <cumpi/platform/driver.hpp>

namespace cumpi::testing {

using bytes = std::vector<std::byte>;

class placed_bytes {
 public:
  placed_bytes(memory_kind kind, const bytes& contents, detail::stream_handle stream)
      : kind_(kind), size_(contents.size()), data_(detail::allocate(kind, size_ + 1)), stream_(stream) {
    copy(data_, contents.data());
  }
  placed_bytes(const placed_bytes&) = delete;
  placed_bytes& operator=(const placed_bytes&) = delete;
  ~placed_bytes() { detail::deallocate(kind_, data_); }

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] detail::location where() const { return detail::locate(data_); }
  [[nodiscard]] detail::region part(std::size_t offset, std::size_t size) const {
    return detail::dense_region(data_ + offset, size, where());
  }

  /// After the stream's work.
  [[nodiscard]] bytes read() const {
    bytes contents(size_);
    copy(contents.data(), data_);
    return contents;
  }

 private:
  void copy(std::byte* to, const std::byte* from) const {
    if (size_ == 0) return;
    if (stream_ == nullptr) return static_cast<void>(std::memcpy(to, from, size_));
    detail::synchronize(stream_);
    detail::copy_async(to, from, size_, stream_);
    detail::synchronize(stream_);
  }

  memory_kind kind_;
  std::size_t size_;
  std::byte* data_;
  detail::stream_handle stream_;
};

/// Null where there is no GPU.
inline detail::stream_handle test_stream() {
  static const detail::stream_handle stream = detail::visible_gpus() > 0 ? detail::create_stream() : nullptr;
  return stream;
}

/// Bytes that do not repeat at any small distance.
inline bytes noise(std::size_t size, unsigned seed) {
  bytes made(size);
  for (std::byte& each : made) {
    seed = seed * 1664525U + 1013904223U;
    each = static_cast<std::byte>(seed >> 24U);
  }
  return made;
}

}  // namespace cumpi::testing
