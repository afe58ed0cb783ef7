// What programs do without a CUDA-aware MPI: copy to pinned memory, call MPI, copy back.
#include "transports/transport.hpp"

namespace bench {
namespace {

class staging_transport final : public transport {
 public:
  explicit staging_transport(const group& ranks)
      : transport(method_name::by_hand, "staged"), mpi_(plain_mpi(ranks, "")), is_root_(ranks.rank() == 0) {}

  void send(const message& out) override {
    const message staged{room(outbound_, out.bytes), out.bytes, out.peer, out.tag};
    copy_and_wait(staged.data, out.data, out.bytes);
    mpi_->send(staged);
  }

  void recv(const message& in) override {
    const message staged{room(inbound_, in.bytes), in.bytes, in.peer, in.tag};
    mpi_->recv(staged);
    copy_and_wait(in.data, staged.data, in.bytes);
  }

  void start(const messages& out, const messages& in) override {
    arriving_ = in;
    lay_out(out, outbound_, staged_out_);
    lay_out(in, inbound_, staged_in_);
    for (std::size_t each = 0; each < out.size(); ++each) {
      queue_.copy(staged_out_[each].data, out[each].data, out[each].bytes);
    }
    queue_.finish();
    mpi_->start(staged_out_, staged_in_);
  }

  void wait() override {
    mpi_->wait();
    for (std::size_t each = 0; each < arriving_.size(); ++each) {
      queue_.copy(arriving_[each].data, staged_in_[each].data, arriving_[each].bytes);
    }
    queue_.finish();
  }

  void collective(const collective_call& call) override {
    const std::size_t in_bytes = call.in_count * sizeof(float);
    const std::size_t out_bytes = call.out_count * sizeof(float);
    collective_call staged = call;
    staged.in = reinterpret_cast<float*>(room(outbound_, in_bytes));
    staged.out = reinterpret_cast<float*>(room(inbound_, out_bytes));
    const bool broadcasts = call.kind == collective_kind::bcast && is_root_;
    const bool receives = call.kind == collective_kind::reduce ? is_root_ : !broadcasts;
    copy_and_wait(staged.in, call.in, in_bytes);
    if (broadcasts) copy_and_wait(staged.out, call.out, out_bytes);
    mpi_->collective(staged);
    if (receives) copy_and_wait(call.out, staged.out, out_bytes);
  }

 private:
  static std::byte* room(block& pinned, std::size_t bytes) {
    if (pinned.bytes() < bytes) pinned = block(memory_kind::pinned, bytes);
    return pinned.data();
  }

  static void lay_out(const messages& originals, block& pinned, messages& staged) {
    std::size_t bytes = 0;
    for (const message& each : originals) bytes += each.bytes;
    std::byte* next = room(pinned, bytes);
    staged = originals;
    for (message& each : staged) each.data = std::exchange(next, next + each.bytes);
  }

  template <class Element>
  void copy_and_wait(Element* to, const Element* from, std::size_t bytes) {
    if (bytes == 0) return;
    queue_.copy(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from), bytes);
    queue_.finish();
  }

  transport_pointer mpi_;
  bool is_root_;
  work_queue queue_{true};
  block outbound_;
  block inbound_;
  messages arriving_;
  messages staged_out_;
  messages staged_in_;
};

}  // namespace

transport_pointer staged_by_hand(const group& ranks) { return std::make_unique<staging_transport>(ranks); }

}  // namespace bench
