// Describes the arguments of typed calls. Containers, spans, mdspans and Thrust vectors are known by their interfaces
// alone.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "../engine/array_ref.hpp"
#include "elements.hpp"
#include "view.hpp"

namespace cumpi {

/// MPI_IN_PLACE, in the position where MPI takes it.
inline constexpr struct in_place_t {
} in_place;

template <class T>
class buffer;

namespace detail {

// clang-format off
template <class R> using data_call = decltype(raw_pointer(std::declval<R&>().data()));
template <class R> using data_handle_call = decltype(raw_pointer(std::declval<R&>().data_handle()));
template <class R> using size_call = decltype(std::declval<R&>().size());
template <class R> using begin_call = decltype(std::declval<R&>().begin());
template <class R> using dereference = decltype(*std::declval<R&>());
template <class R> using axis_calls = decltype(std::declval<R&>().extent(0) + std::declval<R&>().stride(0));
template <class R> using rank_call = decltype(std::declval<R&>().rank());
template <class R> using mapping_call = decltype(std::declval<R&>().mapping());
template <class R> using stride_call = decltype(std::declval<R&>().stride());
template <class R> using stride_of_axis_call = decltype(std::declval<R&>().stride(0));
template <class R> using stride_field = decltype(std::declval<R&>().stride + 0);
template <class R> using iterated_address = decltype(raw_pointer(&*(std::declval<R&>().begin() + 1)));
template <class R> using indexed_address = decltype(raw_pointer(&std::declval<R&>()[std::size_t{1}]));
template <class R> using reference_type = typename R::reference;
template <class R> using element_type_name = typename R::element_type;
template <class R> using remove_prefix_call = decltype(std::declval<R&>().remove_prefix(1));
// clang-format on

template <class R>
inline constexpr bool is_buffer = false;
template <class T>
inline constexpr bool is_buffer<buffer<T>> = true;

enum class argument_form {
  unusable,
  placeholder,  // cumpi::in_place
  value,
  array,
  buffer,
  sequence,  // its elements' addresses show whether it is contiguous; data() and size() alone do not
  mdspan
};

template <class R>
constexpr argument_form form_of() {
  if constexpr (std::is_same_v<const R, const in_place_t>) {
    return argument_form::placeholder;
  } else if constexpr (std::is_array_v<R>) {
    return argument_form::array;
  } else if constexpr (is_buffer<std::remove_const_t<R>>) {
    return argument_form::buffer;
  } else if constexpr (compiles<data_handle_call, R> || compiles<data_call, R>) {
    const bool strided = compiles<stride_call, R> || compiles<stride_of_axis_call, R> || compiles<stride_field, R>;
    const bool addressable = compiles<iterated_address, R> || compiles<indexed_address, R>;
    if (compiles<axis_calls, R>) return argument_form::mdspan;
    return compiles<data_call, R> && compiles<size_call, R> && addressable && !strided ? argument_form::sequence
                                                                                       : argument_form::unusable;
  } else {
    const bool refers_elsewhere = compiles<begin_call, R> || compiles<dereference, R> || compiles<axis_calls, R> ||
                                  compiles<mapping_call, R> || std::is_pointer_v<R> || std::is_null_pointer_v<R>;
    return refers_elsewhere ? argument_form::unusable : argument_form::value;
  }
}

template <class R>
inline constexpr bool is_value = form_of<std::remove_reference_t<R>>() == argument_form::value;

template <class R>
inline constexpr bool is_placeholder = form_of<std::remove_reference_t<R>>() == argument_form::placeholder;

template <class R>
auto* first_element(R& range) {
  constexpr argument_form form = form_of<R>();
  static_assert(form != argument_form::unusable,
                "cuMPI: this is not a value, a contiguous range or an mdspan. Describe its memory with "
                "cumpi::view(pointer, count) or cumpi::strided_view(pointer, extents, strides)");
  if constexpr (form == argument_form::array) {
    return reinterpret_cast<std::remove_all_extents_t<R>*>(&range);
  } else if constexpr (compiles<data_handle_call, R>) {
    return raw_pointer(range.data_handle());
  } else if constexpr (compiles<data_call, R>) {
    return raw_pointer(range.data());
  } else {
    return &range;
  }
}

/// With its const.
template <class R>
using element_in = std::remove_pointer_t<decltype(first_element(std::declval<R&>()))>;

template <class R>
using value_in = std::remove_cv_t<element_in<R>>;

template <class R>
auto* address_in(R& sequence, std::size_t i) {
  if constexpr (compiles<iterated_address, R>) {
    return raw_pointer(&*(sequence.begin() + static_cast<std::ptrdiff_t>(i)));
  } else {
    return raw_pointer(&sequence[i]);
  }
}

inline std::ptrdiff_t bytes_between(const void* from, const void* to) {
  return static_cast<const std::byte*>(to) - static_cast<const std::byte*>(from);
}

/// For a container that really is contiguous, the compiler reduces this to nothing.
template <class R>
void add_sequence(array_ref& data, R& sequence) {
  data.size = static_cast<std::size_t>(sequence.size());
  if (data.size == 0) return;
  const auto* const first = address_in(sequence, 0);
  data.data = const_cast<value_in<R>*>(first);
  if (data.size == 1) return;
  const axis along{data.size, bytes_between(first, address_in(sequence, 1))};
  if (bytes_between(first, address_in(sequence, data.size - 1)) != along.reach()) {
    fail_in("range", MPI_ERR_BUFFER, "its elements are not evenly spaced; describe it with cumpi::strided_view");
  }
  if (along.stride != static_cast<std::ptrdiff_t>(sizeof *first)) data.axes[data.rank++] = along;
}

template <class Mapping, std::size_t... Axes>
std::ptrdiff_t offset_of_origin(const Mapping& mapping, std::index_sequence<Axes...> /*axes*/) {
  return static_cast<std::ptrdiff_t>(mapping(static_cast<typename Mapping::index_type>(Axes * 0)...));
}

/// Index order, whatever the layout, so that element (i, j) arrives as element (i, j).
template <class R>
void add_mdspan(array_ref& data, R& span) {
  constexpr auto element_bytes = static_cast<std::ptrdiff_t>(sizeof(element_in<R>));
  std::size_t rank = 0;
  if constexpr (compiles<rank_call, R>) {
    rank = span.rank();
  } else {
    rank = static_cast<std::size_t>(R::rank);
  }
  for (std::size_t d = 0; d < rank; ++d) {
    data.add_axis(
        {static_cast<std::size_t>(span.extent(d)), static_cast<std::ptrdiff_t>(span.stride(d)) * element_bytes});
  }
  data.drop_axes_if_contiguous();
  if constexpr (compiles<mapping_call, R> && compiles<reference_type, R>) {
    static_assert(std::is_lvalue_reference_v<typename R::reference>,
                  "cuMPI: this mdspan's accessor computes its elements, so its memory does not hold them");
    static_assert(R::is_always_strided(), "cuMPI: this mdspan's layout is not strided");
    if (data.size == 0) return;
    data.data =
        displaced(data.data, offset_of_origin(span.mapping(), std::make_index_sequence<R::rank()>()) * element_bytes);
  }
}

/// Leaves the datatype out, so it works without MPI.
template <class R>
array_ref array_in(R& range) {
  constexpr argument_form form = form_of<R>();
  static_assert(form != argument_form::placeholder, "cuMPI: cumpi::in_place has no meaning here");
  using value = value_in<R>;
  array_ref data;
  data.data = const_cast<value*>(first_element(range));
  data.size = 1;
  data.element_bytes = sizeof(value);
  if constexpr (form == argument_form::array) data.size = sizeof(R) / sizeof(value);
  if constexpr (form == argument_form::buffer) data.size = range.size();
  if constexpr (form == argument_form::sequence) add_sequence(data, range);
  if constexpr (form == argument_form::mdspan) add_mdspan(data, range);
  return data;
}

/// Data that the call only reads, and has finished with when it returns.
template <class R>
array_ref read_now(R& range) {
  array_ref data = array_in(range);
  data.element_type = datatype_of<value_in<R>>();
  return data;
}

/// Whether the elements outlive an argument of this type, which is a reference unless it was a temporary.
template <class Argument>
constexpr bool outlives_call() {
  if constexpr (std::is_lvalue_reference_v<Argument> || std::is_same_v<const Argument, const in_place_t>) {
    return true;
  } else if constexpr (is_value<Argument> || !std::is_trivially_destructible_v<Argument>) {
    return false;
  } else {
    return compiles<element_type_name, Argument> || compiles<remove_prefix_call, std::remove_const_t<Argument>> ||
           !std::is_const_v<element_in<const Argument>>;
  }
}

/// Data that is read after the call has returned. `Argument` is the caller's forwarding type.
template <class Argument>
array_ref read_later(std::remove_reference_t<Argument>& range) {
  static_assert(outlives_call<Argument>(), "cuMPI: this temporary would be destroyed while its data is in use");
  return read_now(range);
}

template <class Argument>
constexpr void check_writable() {
  static_assert(!std::is_const_v<element_in<Argument>>, "cuMPI: this argument is written to, so it cannot be const");
  static_assert(outlives_call<Argument>(), "cuMPI: this temporary would be destroyed with the data written to it");
}

template <class Argument>
array_ref written(std::remove_reference_t<Argument>& range) {
  check_writable<Argument>();
  return read_now(range);
}

inline array_ref in_place_of(const array_ref& other) {
  return {MPI_IN_PLACE, 0, other.element_bytes, other.element_type};
}

template <class Argument>
array_pair updated(std::remove_reference_t<Argument>& range) {
  const array_ref data = written<Argument>(range);
  return {in_place_of(data), data};
}

/// An input and an output, either of which may be cumpi::in_place. Blocking calls pass `const In&`.
template <class In, class Out>
array_pair paired(std::remove_reference_t<In>& in, std::remove_reference_t<Out>& out) {
  if constexpr (is_placeholder<In>) {
    return updated<Out>(out);
  } else {
    static_assert(std::is_same_v<value_in<In>, value_in<Out>>, "cuMPI: input and output differ in element type");
    return {read_later<In>(in), written<Out>(out)};
  }
}

/// The same for scatter, whose root may keep its block in place.
template <class In, class Out>
array_pair scattered(std::remove_reference_t<In>& in, std::remove_reference_t<Out>& out) {
  static_assert(!is_placeholder<In>, "cuMPI: scatter takes cumpi::in_place as its output");
  if constexpr (is_placeholder<Out>) {
    const array_ref data = read_later<In>(in);
    return {data, in_place_of(data)};
  } else {
    return paired<In, Out>(in, out);
  }
}

}  // namespace detail
}  // namespace cumpi
