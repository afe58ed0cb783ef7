#include "commands/tile_traffic.hpp"

#include <complex>
#include <cumpi/cumpi.hpp>

namespace bench {
namespace {

using tile_values = std::function<int(std::size_t)>;

MPI_Datatype mpi_type_of(char type) {
  if (type == 's') return MPI_FLOAT;
  if (type == 'd') return MPI_DOUBLE;
  return type == 'c' ? MPI_C_FLOAT_COMPLEX : MPI_C_DOUBLE_COMPLEX;
}

}  // namespace

std::size_t bytes_of_type(char type) { return type == 's' ? 4 : type == 'z' ? 16 : 8; }

tile_traffic::tile_traffic(const group& ranks, const tile_test& test, const tile_shape& shape, memory_kind memory)
    : ranks_(ranks), test_(test), shape_(shape), in_(make_input(memory)), out_(make_output(memory)) {}

bool tile_traffic::gets() const {
  switch (test_.operation) {
    case tile_operation::p2p: return ranks_.rank() == 1;
    case tile_operation::bcast: return ranks_.rank() != 0;
    case tile_operation::reduce: return ranks_.rank() == 0;
    default: return true;
  }
}

tile_traffic::tile tile_traffic::input() const {
  return test_.in_place ? output() : tile{in_.data(), shape_.in_column};
}

/// The values go by the number of each real within the tile. The rest of the matrix is 0, and must stay so.
template <class Value>
checked_buffer tile_traffic::make_tile(memory_kind memory, std::size_t column, Value before, Value after) const {
  const std::size_t parts = shape_.type == 'c' || shape_.type == 'z' ? 2 : 1;
  const std::size_t pitch = column * parts;
  const std::size_t used = shape_.edge * parts;
  const auto in_reals = [&](auto real) {
    const auto spread = [&](const Value& value) {
      return [&](std::size_t index) {
        return static_cast<decltype(real)>(index % pitch < used ? value(index / pitch * used + index % pitch) : 0);
      };
    };
    return checked_buffer(memory, pitch * shape_.edge, spread(before), spread(after));
  };
  return shape_.type == 's' || shape_.type == 'c' ? in_reals(0.0F) : in_reals(0.0);
}

checked_buffer tile_traffic::make_input(memory_kind memory) const {
  const tile_values own = [this](std::size_t index) { return pattern(ranks_.rank(), index); };
  return make_tile(memory, gives() && !test_.in_place ? shape_.in_column : 0, own, own);
}

checked_buffer tile_traffic::make_output(memory_kind memory) const {
  const tile_values before = [this](std::size_t index) { return test_.in_place ? pattern(ranks_.rank(), index) : 0; };
  const tile_values after = [this](std::size_t index) { return pattern_sum(reduces() ? ranks_.size() : 1, index); };
  return make_tile(memory, shape_.out_column, before, gets() ? after : before);
}

template <class Element>
void tile_traffic::call_typed_as(tile in, tile out) const {
  const auto view_of = [this](tile of) {
    return cumpi::strided_view<Element>(reinterpret_cast<Element*>(of.data), {shape_.edge, shape_.edge},
                                        {of.column, 1});
  };
  const cumpi::communicator comm(ranks_.comm());
  switch (test_.operation) {
    case tile_operation::p2p:
      if (gives()) comm.send(view_of(in), 1, 0);
      if (gets()) comm.recv(view_of(out), 0, 0);
      break;
    case tile_operation::bcast: comm.bcast(view_of(gives() ? in : out), 0); break;
    case tile_operation::reduce:
      test_.in_place ? comm.reduce(view_of(out), cumpi::sum, 0) : comm.reduce(view_of(in), view_of(out), cumpi::sum, 0);
      break;
    case tile_operation::allreduce:
      test_.in_place ? comm.allreduce(view_of(out), cumpi::sum) : comm.allreduce(view_of(in), view_of(out), cumpi::sum);
  }
}

void tile_traffic::call_typed(tile in, tile out) const {
  switch (shape_.type) {
    case 's': return call_typed_as<float>(in, out);
    case 'd': return call_typed_as<double>(in, out);
    case 'c': return call_typed_as<std::complex<float>>(in, out);
    default: return call_typed_as<std::complex<double>>(in, out);
  }
}

void tile_traffic::call_plain(tile in, tile out) const {
  MPI_Comm comm = ranks_.comm();
  MPI_Datatype type = mpi_type_of(shape_.type);
  const auto edge = static_cast<int>(shape_.edge);
  if (reduces()) {
    const void* from = test_.in_place && gets() ? MPI_IN_PLACE : in.data;
    test_.operation == tile_operation::reduce
        ? PMPI_Reduce(from, gets() ? out.data : nullptr, edge * edge, type, MPI_SUM, 0, comm)
        : PMPI_Allreduce(from, out.data, edge * edge, type, MPI_SUM, comm);
    return;
  }
  const tile own = gives() ? in : out;
  PMPI_Type_vector(edge, edge, static_cast<int>(own.column), type, &type);
  PMPI_Type_commit(&type);
  if (test_.operation == tile_operation::bcast) {
    PMPI_Bcast(own.data, 1, type, 0, comm);
  } else if (gives()) {
    PMPI_Send(own.data, 1, type, 1, 0, comm);
  } else if (gets()) {
    PMPI_Recv(own.data, 1, type, 0, 0, comm, MPI_STATUS_IGNORE);
  }
  PMPI_Type_free(&type);
}

repeater tile_traffic::packing(memory_kind memory, call inner, bool also_if_packed) {
  const work_queue& queue = queues_.emplace_back(is_on_device(memory) || is_on_device(out_.kind()));
  const auto stand_in = [&](tile of) {
    return of.column == shape_.edge && !also_if_packed
               ? of
               : tile{buffers_.emplace_back(memory, bytes()).data(), shape_.edge};
  };
  const tile out = stand_in(output());
  const tile in = test_.in_place ? out : stand_in(input());
  const auto copy = [this, &queue](tile to, tile from) {
    if (to.data == from.data) return;
    const std::size_t element = bytes_of_type(shape_.type);
    queue.copy_rows(to.data, to.column * element, from.data, from.column * element, column_bytes(), shape_.edge);
    queue.finish();
  };
  return repeating([this, inner, in, out, copy] {
    if (gives()) copy(in, input());
    (this->*inner)(in, out);
    if (gets()) copy(output(), out);
  });
}

method tile_traffic::direct(const std::string& name) const {
  return {name, repeating([this] { call_typed(input(), output()); }), {&out_}};
}

method tile_traffic::through(memory_kind memory) {
  return {
      std::string("via ") + cumpi::detail::name_of(memory), packing(memory, &tile_traffic::call_typed, true), {&out_}};
}

method tile_traffic::over_plain_mpi(const std::string& name) {
  if (reduces()) return {name, packing(out_.kind(), &tile_traffic::call_plain, false), {&out_}, "mpi"};
  return {name, repeating([this] { call_plain(input(), output()); }), {&out_}, "mpi"};
}

}  // namespace bench
