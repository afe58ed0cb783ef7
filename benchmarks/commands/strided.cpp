#include <cuMPI_runtime.h>
#include <fmt/format.h>

#include <cumpi/cumpi.hpp>

#include "commands/common.hpp"
#include "kernels/kernels.hpp"
#include "transports/transport.hpp"

namespace bench {
namespace {

constexpr const char* vector_method = "MPI vector type";
constexpr const char* kernel_method = "hand-written kernel";

/// Blocks of doubles, each followed by a gap of its own size.
class strided_case {
 public:
  strided_case(const group& ranks, memory_kind memory, std::size_t block_bytes, std::size_t bytes)
      : ranks_(ranks),
        peer_(ranks.size() - 1 - ranks.rank()),
        columns_(block_bytes / sizeof(double)),
        rows_(std::max<std::size_t>(bytes / block_bytes, 1)),
        source_(memory, 2 * rows_ * columns_, values_of(ranks.rank()), values_of(ranks.rank())) {
    const auto columns = static_cast<int>(columns_);
    PMPI_Type_vector(static_cast<int>(rows_), columns, 2 * columns, MPI_DOUBLE, &type_);
    PMPI_Type_commit(&type_);
  }
  strided_case(const strided_case&) = delete;
  strided_case& operator=(const strided_case&) = delete;
  ~strided_case() { cuMPI_Type_free(&type_); }

  std::vector<result> time_messages(const options& chosen, journal& log) const {
    const checked_buffer arrived(source_.kind(), 2 * rows_ * columns_, zero, [this](std::size_t index) {
      return index / columns_ % 2 == 0 ? values_of(peer_)(index) : 0.0;
    });
    const auto there_and_back = [this](auto send, auto recv) {
      return repeating([this, send, recv] {
        if (ranks_.rank() == 0) send();
        recv();
        if (ranks_.rank() != 0) send();
      });
    };
    const auto with_type = [&](decltype(&PMPI_Send) send, decltype(&PMPI_Recv) recv) {
      return there_and_back(
          [this, send] { send(source_.data(), 1, type_, peer_, 0, ranks_.comm()); },
          [this, recv, &arrived] { recv(arrived.data(), 1, type_, peer_, 0, ranks_.comm(), MPI_STATUS_IGNORE); });
    };
    const cumpi::communicator comm(ranks_.comm());
    std::vector<method> methods{
        {method_name::typed,
         there_and_back([&] { comm.send(view_of(source_), peer_, 0); }, [&] { comm.recv(view_of(arrived), peer_, 0); }),
         {&arrived}},
        {method_name::c_api, with_type(cuMPI_Send, cuMPI_Recv), {&arrived}},
        {method_name::drop_in, with_type(MPI_Send, MPI_Recv), {&arrived}}};
    if (plain_mpi_name(source_.kind(), chosen, log) != nullptr) {
      methods.push_back({vector_method, with_type(PMPI_Send, PMPI_Recv), {&arrived}, "mpi"});
    }
    return measure(log, ranks_, describe("message", 2), methods, effort(chosen));
  }

  std::vector<result> time_packing(const options& chosen, journal& log) const {
    const checked_buffer packed(source_.kind(), rows_ * columns_, zero, [this](std::size_t index) {
      return values_of(ranks_.rank())(index + index / columns_ * columns_);
    });
    const auto by_library = [&] {
      int position = 0;
      cuMPI_Pack(source_.data(), 1, type_, packed.data(), static_cast<int>(packed.bytes()), &position, ranks_.comm());
    };
    const work_queue queue(true);
    const box_size size{1, static_cast<std::uint32_t>(rows_), static_cast<std::uint32_t>(columns_)};
    const auto by_hand = [&] {
      enqueue(queue.stream(),
              copy_box_body{size, packed.data<double>(), size.packed(), source_.data<double>(), {0, 2 * columns_}});
      queue.finish();
    };
    return measure(log, ranks_, describe("pack", 1),
                   {{method_name::c_api, repeating(by_library), {&packed}, "none"},
                    {kernel_method, repeating(by_hand), {&packed}, "none"}},
                   effort(chosen));
  }

 private:
  struct values_of {
    explicit values_of(int owner) : rank(owner) {}
    double operator()(std::size_t index) const { return pattern(rank, index); }
    int rank;
  };

  static double zero(std::size_t /*index*/) { return 0; }

  [[nodiscard]] cumpi::strided_view<double> view_of(const block& array) const {
    return {array.data<double>(), {rows_, columns_}, {2 * columns_, 1}};
  }

  [[nodiscard]] trial describe(const char* test, std::size_t operations) const {
    const std::size_t bytes = source_.bytes() / 2;
    return {test, source_.kind(), bytes, fmt::format("{} in {} blocks", size_text(bytes), size_text(bytes / rows_)),
            operations};
  }

  const group& ranks_;
  int peer_;
  std::size_t columns_;
  std::size_t rows_;
  checked_buffer source_;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

using strided_test = std::vector<result> (strided_case::*)(const options&, journal&) const;

speedups sweep_blocks(const options& chosen, journal& log, const group& ranks, memory_kind memory, const char* title,
                      strided_test test) {
  side_by_side rows(log.out, fmt::format("{}, {} memory: µs", title, cumpi::detail::name_of(memory)),
                    {"shape", 27, true});
  speedups found;
  for (const std::size_t bytes : chosen.payloads) {
    for (const std::size_t block_bytes : chosen.blocks) {
      std::vector<result> results = (strided_case(ranks, memory, block_bytes, bytes).*test)(chosen, log);
      const result* rival = fastest_of(results, {vector_method, kernel_method});
      if (rival != nullptr) results[0].values["speedup"] = rival->seconds.median / results[0].seconds.median;
      rows.row(results[0].shape, results, microseconds, rival);
      found.add(results.data(), rival);
      log.add(results);
    }
  }
  if (!found.empty()) log.out.line(fmt::format("  geometric mean: {:.2f}x", found.geometric_mean()));
  return found;
}

}  // namespace

void run_strided(const options& chosen, journal& log) {
  const group pair(pair_of_ranks(chosen));
  for (const memory_kind memory : memories_to_run(chosen, log)) {
    if (pair.size() < 2) {
      log.skip("strided messages", "they need two ranks");
    } else if (pair.is_member()) {
      const speedups found =
          sweep_blocks(chosen, log, pair, memory, "half a round trip of strided data", &strided_case::time_messages);
      if (memory == memory_kind::host && is_mpich(log.run.machine)) {
        log.target_each("host strided messages are 4x MPICH's vector types", found, 4);
      } else if (memory == memory_kind::host) {
        log.target_never_slower("host strided messages are no slower than the MPI's vector types", found);
      }
    }
    if (!is_on_device(memory)) continue;
    const group alone({0});
    if (!alone.is_member()) continue;
    log.target_each("device packing is within 10% of a hand-written kernel",
                    sweep_blocks(chosen, log, alone, memory, "packing", &strided_case::time_packing), 1 / 1.1);
  }
}

}  // namespace bench
