// Packing and unpacking, for every layout and every mix of memory kinds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "../platform/driver.hpp"
#include "box_walk.hpp"
#include "kernels.hpp"
#include "pitched_copy.hpp"
#include "recycled_memory.hpp"
#include "region.hpp"

namespace cumpi::detail {

/// Bytes [offset, offset + bytes) of a region's packed form, on their way to or from `packed`.
struct packing {
  direction way;
  const region& data;
  std::size_t offset;
  std::byte* packed;
  std::size_t bytes;

  [[nodiscard]] bool packs() const { return way == direction::pack; }
  CUMPI_OUTLINE void walk(box_sink& sink) const { box_walk::run(way, data, offset, packed, bytes, sink); }

  /// A part of the same work, with its packed form somewhere else.
  [[nodiscard]] packing part(std::size_t begin, std::size_t most, std::byte* elsewhere) const {
    return {way, data, offset + begin, elsewhere, std::min(most, bytes - begin)};
  }
};

CUMPI_OUTLINE inline void pack_on_host(const packing& job) {
  struct host_sink final : box_sink {
    void copy(const std::byte* from, std::byte* to, const copy_shape& shape) override { copy_on_host(from, to, shape); }
  } sink;
  if (!job.data.pattern) return job.walk(sink);
  // The walk passes over an array of structs once for each member, so it gets pieces that stay in the cache.
  constexpr std::size_t piece = 16384;
  for (std::size_t done = 0; done < job.bytes; done += piece) job.part(done, piece, job.packed + done).walk(sink);
}

CUMPI_COLD inline void pack_by_kernel(const packing& job, int device, stream_handle stream) {
  const region_tree tree(job.data);
  const layout* const pattern = job.data.pattern.get();
  const std::uint32_t nodes = tree.shared_count() + region_tree::own_count;
  pack_body body{job.data.first, job.packed, job.offset, 1, job.packs(), 0, nullptr, tree.root, {}};
  if (nodes > pack_body::max_carried) {
    body.mirrored = pattern->nodes_on(device, stream);
    body.mirrored_count = tree.shared_count();
  }
  std::size_t bits = bits_of(body.first) | bits_of(body.packed) | job.offset | job.bytes | tree.root.address_bits();
  if (pattern != nullptr) bits |= pattern->address_bits();
  for (std::uint32_t i = body.mirrored_count; i < nodes; ++i) {
    body.carried[i - body.mirrored_count] = tree[i];
    bits |= tree[i].address_bits();
  }
  body.word = word_for(bits);
  kernels.pack(stream, job.bytes / body.word, body);
}

/// For when whatever can address the region cannot address the packed bytes: they pass through pinned memory.
CUMPI_COLD inline void pack_through_pinned(const packing& job, int device, stream_handle stream) {
  constexpr std::size_t piece = std::size_t{1} << 20U;
  const recycled_memory pinned({memory_kind::pinned, -1}, piece);
  const bool by_kernel = job.data.where.on_device();
  if (!by_kernel) synchronize(stream);
  for (std::size_t done = 0; done < job.bytes; done += piece) {
    const packing part = job.part(done, piece, pinned.data());
    if (!job.packs()) copy_async(pinned.data(), job.packed + done, part.bytes, stream);
    if (by_kernel) {
      pack_by_kernel(part, device, stream);
    } else {
      if (!job.packs()) synchronize(stream);
      pack_on_host(part);
    }
    if (job.packs()) copy_async(job.packed + done, pinned.data(), part.bytes, stream);
    synchronize(stream);
  }
}

/// What a job would cost the copy engines, and which memory it reads.
struct copy_survey final : box_sink {
  explicit copy_survey(const packing& job) : first(job.data.first) { job.walk(*this); }

  void copy(const std::byte* from, std::byte* /*to*/, const copy_shape& shape) override {
    const auto start = static_cast<std::ptrdiff_t>(bits_of(from) - bits_of(first));
    byte_bounds box_read{start, start + static_cast<std::ptrdiff_t>(shape.block)};
    for (const copy_axis& along : shape.axes) box_read.repeat({along.count, along.from_stride});
    read = calls == 0 ? box_read : byte_bounds{std::min(read.low, box_read.low), std::max(read.high, box_read.high)};
    calls += pitched_copy(shape).calls();
  }

  /// One more call costs about as much as moving this many bytes to the host.
  static constexpr std::size_t bytes_per_call = 32768;
  static constexpr std::size_t few_calls = 8;

  const std::byte* first;
  byte_bounds read;
  std::size_t calls = 0;
};

/// Reading may include the gaps, so many small copies become one of all that lies between them.
CUMPI_COLD inline void pack_from_host_copy(const packing& job, byte_bounds read, stream_handle stream) {
  const heap_array<std::byte> host(read.span() + job.bytes);
  copy_async(host.data(), job.data.first + read.low, read.span(), stream);
  synchronize(stream);
  region mirrored = job.data;
  mirrored.first = displaced(host.data(), -read.low);
  pack_on_host({job.way, mirrored, job.offset, host.data() + read.span(), job.bytes});
  copy_async(job.packed, host.data() + read.span(), job.bytes, stream);
  synchronize(stream);
}

CUMPI_COLD inline void pack_without_kernel(const packing& job, int device, stream_handle stream) {
  if (const copy_survey survey(job); survey.calls > copy_survey::few_calls && !is_capturing(stream)) {
    if (!job.data.where.on_device()) return pack_through_pinned(job, device, stream);
    // A datatype of absolute addresses may reach over several allocations, with nothing mapped in between.
    if (job.packs() && survey.read.span() / copy_survey::bytes_per_call < survey.calls &&
        is_one_mapped_allocation(job.data.first + survey.read.low, survey.read.span())) {
      return pack_from_host_copy(job, survey.read, stream);
    }
  }
  struct engine_sink final : box_sink {
    engine_sink(stream_handle on, bool apart) : queue(on), allocations_differ(apart) {}
    void copy(const std::byte* from, std::byte* to, const copy_shape& shape) override {
      allocations_differ ? copy_block_by_block(from, to, shape, queue) : copy_without_kernel(from, to, shape, queue);
    }
    stream_handle queue;
    bool allocations_differ;
  } sink(stream, job.data.where.scattered ||
                     (job.data.where.on_device() && !is_one_mapped_allocation(job.data.first, job.data.span)));
  job.walk(sink);
}

inline bool kernel_reaches(location memory, int device) {
  return memory.kind != memory_kind::host && !memory.scattered &&
         (memory.kind != memory_kind::device || memory.device == device);
}

CUMPI_OUTLINE inline void pack_either_way(direction way, const region& data, std::size_t offset, const region& packed,
                                          stream_handle stream) {
  if (packed.bytes == 0) return;
  if (offset + packed.bytes > data.bytes) {
    fail(MPI_ERR_TRUNCATE, "bytes %zu to %zu are beyond data of %zu bytes", offset, offset + packed.bytes, data.bytes);
  }
  const packing job{way, data, offset, packed.first, packed.bytes};
  const bool on_host = !built_with_cuda || (!data.where.on_device() && !packed.where.on_device());
  if (data.dense()) {
    const std::byte* const from = job.packs() ? data.first + offset : packed.first;
    std::byte* const to = job.packs() ? packed.first : data.first + offset;
    return on_host ? static_cast<void>(std::memcpy(to, from, job.bytes)) : copy_async(to, from, job.bytes, stream);
  }
  if (on_host) return pack_on_host(job);
  const int device = current_device();
  if (!kernel_reaches(data.where, device) || !has_kernels_on(device)) return pack_without_kernel(job, device, stream);
  if (kernel_reaches(packed.where, device)) return pack_by_kernel(job, device, stream);
  pack_through_pinned(job, device, stream);
}

/// Writes bytes [offset, offset + packed.bytes) of the packed form of `from` to `packed`, which is dense.
///
/// Between host memories this happens at once, without CUDA. Otherwise it is enqueued on `stream`, whose device is
/// current, and the caller keeps a copy of the region until the stream has done it. Slow cases (no kernels, pageable
/// memory, another GPU) may synchronise the stream.
inline void pack(const region& from, std::size_t offset, const region& packed, stream_handle stream) {
  pack_either_way(direction::pack, from, offset, packed, stream);
}

/// The reverse of pack(). It never writes to the gaps of `to`.
inline void unpack(const region& packed, const region& to, std::size_t offset, stream_handle stream) {
  pack_either_way(direction::unpack, to, offset, packed, stream);
}

}  // namespace cumpi::detail
