// A communicator's sends, receives and probes.
#pragma once

#include <optional>
#include <utility>

#include "message_calls.hpp"
#include "ranges.hpp"

namespace cumpi {

/// A message that a matching probe has set aside. Receive it exactly once.
class [[nodiscard]] matched_message : public status {
 public:
  matched_message(const status& found, MPI_Message handle, detail::communicator_handle comm)
      : status(found), handle_(handle), comm_(std::move(comm)) {}
  matched_message(matched_message&& other) noexcept
      : status(other), handle_(std::exchange(other.handle_, MPI_MESSAGE_NULL)), comm_(std::move(other.comm_)) {}
  matched_message& operator=(matched_message&&) = delete;
  ~matched_message() = default;

  template <class Out>
  request irecv(Out&& out) {
    return detail::open_matched({"mrecv", true}, detail::written<Out>(out), handle_, comm_);
  }

  template <class Out>
  status recv(Out&& out) {
    return irecv(std::forward<Out>(out)).wait();
  }

 private:
  MPI_Message handle_;
  detail::communicator_handle comm_;
};

namespace detail {

class point_to_point : public communicator_handle {
 public:
  using communicator_handle::communicator_handle;

  template <class In>
  void send(const In& in, int dest, int tag = 0) const {
    typed_send({"send", true}, read_now(in), dest, tag, *this, send_mode::standard);
  }

  template <class In>
  void ssend(const In& in, int dest, int tag = 0) const {
    typed_send({"ssend", true}, read_now(in), dest, tag, *this, send_mode::synchronous);
  }

  template <class In>
  void rsend(const In& in, int dest, int tag = 0) const {
    typed_send({"rsend", true}, read_now(in), dest, tag, *this, send_mode::ready);
  }

  /// Sends a copy, so it never waits for the receiver. No buffer has to be attached.
  template <class In>
  void bsend(const In& in, int dest, int tag = 0) const {
    buffered_send({"bsend", true}, read_now(in), dest, tag, *this);
  }

  template <class In>
  request isend(In&& in, int dest, int tag = 0) const {
    return open_send({"isend", true}, read_later<In>(in), dest, tag, *this, send_mode::standard, false);
  }

  template <class In>
  request issend(In&& in, int dest, int tag = 0) const {
    return open_send({"issend", true}, read_later<In>(in), dest, tag, *this, send_mode::synchronous, false);
  }

  template <class In>
  request irsend(In&& in, int dest, int tag = 0) const {
    return open_send({"irsend", true}, read_later<In>(in), dest, tag, *this, send_mode::ready, false);
  }

  template <class In>
  request ibsend(const In& in, int dest, int tag = 0) const {
    buffered_send({"ibsend", true}, read_now(in), dest, tag, *this);
    return {};
  }

  template <class In>
  persistent_request send_init(In&& in, int dest, int tag = 0) const {
    return persistent_request(
        open_send({"send_init", true}, read_later<In>(in), dest, tag, *this, send_mode::standard, true));
  }

  template <class In>
  persistent_request ssend_init(In&& in, int dest, int tag = 0) const {
    return persistent_request(
        open_send({"ssend_init", true}, read_later<In>(in), dest, tag, *this, send_mode::synchronous, true));
  }

  template <class Out>
  status recv(Out&& out, int source = any_source, int tag = any_tag) const {
    return typed_recv({"recv", true}, written<Out>(out), source, tag, *this);
  }

  template <class Out>
  request irecv(Out&& out, int source = any_source, int tag = any_tag) const {
    return open_recv({"irecv", true}, written<Out>(out), source, tag, *this, false);
  }

  template <class Out>
  persistent_request recv_init(Out&& out, int source = any_source, int tag = any_tag) const {
    return persistent_request(open_recv({"recv_init", true}, written<Out>(out), source, tag, *this, true));
  }

  /// Gives the container, which may be a cumpi::buffer or a Thrust vector, the size of the message.
  template <class Container>
  status recv_resize(Container& container, int source = any_source, int tag = any_tag) const {
    // The message stays with MPI until it is known to fit, so an exception does not lose it.
    for (;;) {
      const status seen = probe(source, tag);
      container.resize(seen.count<value_in<Container>>());
      std::optional<matched_message> message = improbe(seen.source(), seen.tag());
      if (!message) continue;  // another thread has taken it
      if (message->bytes() != seen.bytes()) container.resize(message->count<value_in<Container>>());
      return message->recv(container);
    }
  }

  template <class In, class Out>
  status sendrecv(const In& in, int dest, int send_tag, Out&& out, int source, int recv_tag) const {
    return typed_sendrecv({"sendrecv", true}, read_now(in), dest, send_tag, written<Out>(out), source, recv_tag, *this);
  }

  /// Both with tag 0.
  template <class In, class Out>
  status sendrecv(const In& in, int dest, Out&& out, int source) const {
    return sendrecv(in, dest, 0, std::forward<Out>(out), source, 0);
  }

  template <class Data>
  status sendrecv_replace(Data&& data, int dest, int send_tag, int source, int recv_tag) const {
    return typed_sendrecv_replace({"sendrecv_replace", true}, written<Data>(data), dest, send_tag, source, recv_tag,
                                  *this);
  }

  status probe(int source = any_source, int tag = any_tag) const {  // NOLINT(modernize-use-nodiscard): it also waits
    return typed_probe({"probe", true}, source, tag, *this, true, nullptr).value_or(status());
  }

  [[nodiscard]] std::optional<status> iprobe(int source = any_source, int tag = any_tag) const {
    return typed_probe({"iprobe", true}, source, tag, *this, false, nullptr);
  }

  [[nodiscard]] matched_message mprobe(int source = any_source, int tag = any_tag) const {
    MPI_Message handle = MPI_MESSAGE_NULL;
    const std::optional<status> found = typed_probe({"mprobe", true}, source, tag, *this, true, &handle);
    return {found.value_or(status()), handle, *this};
  }

  [[nodiscard]] std::optional<matched_message> improbe(int source = any_source, int tag = any_tag) const {
    MPI_Message handle = MPI_MESSAGE_NULL;
    const std::optional<status> found = typed_probe({"improbe", true}, source, tag, *this, false, &handle);
    if (!found) return std::nullopt;
    return matched_message(*found, handle, *this);
  }
};

}  // namespace detail
}  // namespace cumpi
