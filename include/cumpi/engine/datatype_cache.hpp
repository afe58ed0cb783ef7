// The MPI datatypes that stand for structs and strided views, made once and freed in MPI_Finalize.
#pragma once

#include <climits>
#include <cstddef>
#include <utility>

#include "array_ref.hpp"
#include "engine.hpp"
#include "finalize_hook.hpp"

namespace cumpi::detail {

class CUMPI_SHARED datatype_cache {
 public:
  struct entry {
    array_ref shape;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    int users = 0;
  };

  CUMPI_OUTLINE static datatype_cache& instance() {
    static auto* const cache = new datatype_cache;  // never destroyed: MPI_Finalize may run in an exit handler
    return *cache;
  }

  /// A new type of so many bytes, distinct from every other.
  CUMPI_COLD MPI_Datatype make_opaque(std::size_t bytes) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    check_mpi(PMPI_Type_contiguous(static_cast<int>(bytes), MPI_BYTE, &type), "MPI_Type_contiguous");
    check_mpi(PMPI_Type_commit(&type), "MPI_Type_commit");
    const held lock(mutex_);
    opaque_.push_back(type);
    return type;
  }

  /// The type that describes all of `shape`. It is not evicted before release().
  CUMPI_OUTLINE entry& acquire(const array_ref& shape) {
    std::size_t hash = shape.size;
    for (std::size_t d = 0; d < shape.rank; ++d) {
      hash = (hash * 31 + shape.axes[d].count) * 31 + static_cast<std::size_t>(shape.axes[d].stride);
    }
    const held lock(mutex_);
    bucket& candidates = buckets_[(hash * 0x9E3779B97F4A7C15U) >> (64U - bucket_bits)];
    entry* found = nullptr;
    for (entry* known : candidates) {
      if (known->shape.has_shape_of(shape)) found = known;
    }
    if (found == nullptr) found = insert(candidates, shape);
    ++found->users;
    return *found;
  }

  CUMPI_OUTLINE void release(entry& used) {
    const held lock(mutex_);
    --used.users;
  }

 private:
  using bucket = heap_array<entry*>;
  static constexpr unsigned bucket_bits = 7;
  static constexpr std::size_t bucket_capacity = 8;

  CUMPI_COLD datatype_cache() {
    if (!mpi_is_running()) fail_in("datatype", MPI_ERR_OTHER, "MPI is not running; make a cumpi::environment first");
    at_finalize([] { instance().free_all(); });
  }

  CUMPI_COLD entry* insert(bucket& candidates, const array_ref& shape) {
    auto* const added = new entry{shape, build(shape), 0};
    entry** victim = candidates.size() < bucket_capacity ? nullptr : &candidates[evictions_++ % bucket_capacity];
    if (victim != nullptr && (*victim)->users == 0) {
      discard(std::exchange(*victim, added));
    } else {
      candidates.push_back(added);
    }
    return added;
  }

  CUMPI_COLD static MPI_Datatype build(const array_ref& shape) {
    std::size_t rank = shape.rank;
    std::size_t row = shape.contiguous() ? shape.size : 1;
    if (rank > 0 && shape.axes[rank - 1].stride == static_cast<std::ptrdiff_t>(shape.element_bytes)) {
      row = shape.axes[--rank].count;
    }
    for (std::size_t d = 0; d < rank; ++d) {
      if (shape.axes[d].count <= INT_MAX) continue;
      fail_in("view", MPI_ERR_COUNT, "a strided axis of %zu elements is too long for MPI", shape.axes[d].count);
    }
    const int_counted innermost(static_cast<MPI_Count>(row), shape.element_type);
    MPI_Datatype type = repeated(rank > 0 ? shape.axes[--rank] : axis{}, innermost.count, innermost.type);
    while (rank > 0) {
      MPI_Datatype inner = type;
      type = repeated(shape.axes[--rank], 1, inner);
      PMPI_Type_free(&inner);
    }
    check_mpi(PMPI_Type_commit(&type), "MPI_Type_commit");
    return type;
  }

  static MPI_Datatype repeated(axis along, int length, MPI_Datatype element_type) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    if (along.count == 1) {
      check_mpi(PMPI_Type_contiguous(length, element_type, &type), "MPI_Type_contiguous");
    } else {
      check_mpi(PMPI_Type_create_hvector(static_cast<int>(along.count), length, along.stride, element_type, &type),
                "MPI_Type_create_hvector");
    }
    return type;
  }

  static void discard(entry* old) {
    free_type(&old->type);
    delete old;
  }

  CUMPI_COLD void free_all() {
    for (bucket& candidates : buckets_) {
      for (entry* old : candidates) discard(old);
      candidates.truncate(0);
    }
    for (MPI_Datatype& type : opaque_) free_type(&type);
  }

  optional_mutex mutex_{true};
  heap_array<MPI_Datatype> opaque_;
  std::size_t evictions_ = 0;
  bucket buckets_[std::size_t{1} << bucket_bits];
};

/// An array as a count and a datatype, for the length of one call.
class counted_type {
 public:
  /// Beyond `most` elements, the count moves into the datatype.
  explicit counted_type(const array_ref& data, std::size_t most = ~std::size_t{0})
      : count(static_cast<MPI_Count>(data.size)), type(data.element_type) {
    if (data.contiguous() && data.size <= most) return;
    cached_ = &datatype_cache::instance().acquire(data);
    count = 1;
    type = cached_->type;
  }
  counted_type(const counted_type&) = delete;
  counted_type& operator=(const counted_type&) = delete;
  ~counted_type() {
    if (cached_ != nullptr) datatype_cache::instance().release(*cached_);
  }

  MPI_Count count;
  MPI_Datatype type;

 private:
  datatype_cache::entry* cached_ = nullptr;
};

}  // namespace cumpi::detail
