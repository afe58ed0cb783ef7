// Reductions, element by element.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "../core/calls.hpp"
#include "../core/memory.hpp"
#include "operations.hpp"

namespace cumpi_sim {
namespace {

template <class Visitor>
void visit_type(ncclDataType_t type, Visitor visit) {
  switch (static_cast<int>(type)) {
    case ncclInt8: return visit(std::int8_t{});
    case ncclUint8: return visit(std::uint8_t{});
    case ncclInt32: return visit(std::int32_t{});
    case ncclUint32: return visit(std::uint32_t{});
    case ncclInt64: return visit(std::int64_t{});
    case ncclUint64: return visit(std::uint64_t{});
    case ncclFloat16: return visit(__half{});
    case ncclFloat32: return visit(float{});
    case ncclFloat64: return visit(double{});
    case ncclBfloat16: return visit(__nv_bfloat16{});
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 24, 0)
    case ncclFloat8e4m3: return visit(__nv_fp8_e4m3{});
    case ncclFloat8e5m2: return visit(__nv_fp8_e5m2{});
#endif
    default: fail_nccl(ncclInvalidArgument, "%s : invalid type %d", current_call(), type);
  }
}

// Sums and products of integers wrap; short floats are computed as float.
template <class T>
using wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, std::conditional_t<std::is_class_v<T>, float, T>>;

template <class T>
T apply(ncclRedOp_t op, T a, T b) {
  // NOLINTBEGIN(bugprone-signed-char-misuse): int8 values are numbers here, and must keep their sign
  const auto x = static_cast<wide<T>>(a);
  const auto y = static_cast<wide<T>>(b);
  // NOLINTEND(bugprone-signed-char-misuse)
  if (op == ncclProd) return static_cast<T>(x * y);
  if (op != ncclMin && op != ncclMax) return static_cast<T>(x + y);
  if constexpr (std::is_integral_v<T>) {
    return op == ncclMin ? std::min(a, b) : std::max(a, b);
  } else {
    return static_cast<T>(op == ncclMin ? std::fmin(x, y) : std::fmax(x, y));
  }
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  std::size_t bytes = 0;
  visit_type(type, [&](auto element) { bytes = sizeof element; });
  return bytes;
}

void contribute(const reduction& how, std::byte* to, const std::byte* from, std::size_t bytes, int ranks) {
  std::memcpy(to, from, bytes);
  visit_type(how.type, [&](auto factor) {
    using element = decltype(factor);
    if (how.scale) {
      const void* const source = how.scale->on_device != nullptr ? back_door(how.scale->on_device) : nullptr;
      std::memcpy(static_cast<void*>(&factor), source != nullptr ? source : &how.scale->bits, sizeof factor);
    } else if (how.op == ncclAvg && !std::is_integral_v<element>) {
      factor = static_cast<element>(1.0 / ranks);
    } else {
      return;
    }
    auto* const values = reinterpret_cast<element*>(to);
    for (std::size_t i = 0; i < bytes / sizeof factor; ++i) values[i] = apply(ncclProd, values[i], factor);
  });
}

void combine(const reduction& how, std::byte* result, const std::vector<const std::byte*>& inputs, std::size_t bytes) {
  std::memcpy(result, inputs.front(), bytes);
  visit_type(how.type, [&](auto zero) {
    using element = decltype(zero);
    auto* const values = reinterpret_cast<element*>(result);
    const std::size_t count = bytes / sizeof zero;
    const ncclRedOp_t op = how.op;
    for (std::size_t input = 1; input < inputs.size(); ++input) {
      const auto* const others = reinterpret_cast<const element*>(inputs[input]);
      for (std::size_t i = 0; i < count; ++i) values[i] = apply(op, values[i], others[i]);
    }
    if constexpr (std::is_integral_v<element>) {
      const auto ranks = static_cast<std::common_type_t<element, int>>(inputs.size());
      for (std::size_t i = 0; op == ncclAvg && i < count; ++i) values[i] = static_cast<element>(values[i] / ranks);
    }
  });
}

}  // namespace cumpi_sim
