// One operation on a square tile of a column-major matrix, with checked buffers and the ways of carrying it out.
#pragma once

#include <list>

#include "harness/measure.hpp"

namespace bench {

enum class tile_operation { p2p, bcast, reduce, allreduce };

struct tile_test {
  const char* name;
  tile_operation operation;
  bool in_place;
};

struct tile_shape {
  char type;  // s, d, c or z
  std::size_t edge;
  std::size_t in_column;  // the distance between columns, in elements: `edge` for a packed tile
  std::size_t out_column;
};

std::size_t bytes_of_type(char type);

/// The root is rank 0, and a message goes from it to rank 1.
class tile_traffic {
 public:
  tile_traffic(const group& ranks, const tile_test& test, const tile_shape& shape, memory_kind memory);

  [[nodiscard]] std::size_t bytes() const { return shape_.edge * column_bytes(); }
  /// Hands the tiles to the typed API as they are.
  [[nodiscard]] method direct(const std::string& name) const;
  /// Copies them through packed buffers in another memory.
  method through(memory_kind memory);
  /// With vector types, or with packed copies for reductions, since MPI's own operations take no derived types.
  method over_plain_mpi(const std::string& name);

 private:
  struct tile {
    std::byte* data;
    std::size_t column;
  };
  using call = void (tile_traffic::*)(tile, tile) const;

  [[nodiscard]] bool reduces() const { return test_.operation >= tile_operation::reduce; }
  [[nodiscard]] bool gives() const { return reduces() || ranks_.rank() == 0; }
  [[nodiscard]] bool gets() const;
  [[nodiscard]] std::size_t column_bytes() const { return shape_.edge * bytes_of_type(shape_.type); }
  [[nodiscard]] tile input() const;
  [[nodiscard]] tile output() const { return {out_.data(), shape_.out_column}; }

  template <class Value>
  [[nodiscard]] checked_buffer make_tile(memory_kind memory, std::size_t column, Value before, Value after) const;
  [[nodiscard]] checked_buffer make_input(memory_kind memory) const;
  [[nodiscard]] checked_buffer make_output(memory_kind memory) const;
  repeater packing(memory_kind memory, call inner, bool also_if_packed);

  template <class Element>
  void call_typed_as(tile in, tile out) const;
  void call_typed(tile in, tile out) const;
  void call_plain(tile in, tile out) const;

  const group& ranks_;
  tile_test test_;
  tile_shape shape_;
  checked_buffer in_;
  checked_buffer out_;
  std::list<block> buffers_;
  std::list<work_queue> queues_;
};

}  // namespace bench
