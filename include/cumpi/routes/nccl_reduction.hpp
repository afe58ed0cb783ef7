// Which reductions NCCL can do itself, with MPI's result.
#pragma once

#include <optional>

#include "../data/element.hpp"
#include "../platform/nccl.hpp"

namespace cumpi::detail {

struct nccl_reduction {
  nccl_type type;
  nccl_op op;
  std::size_t values_per_element = 1;
};

inline std::optional<nccl_reduction> nccl_reduction_for(reduction kind, element type) {
  // A complex sum is a real sum of twice the count; AND and OR of bytes that hold 0 or 1 are their minimum and maximum.
  if (kind == reduction::sum && type == element::complex64) return {{nccl_type::float32, nccl_op::sum, 2}};
  if (kind == reduction::sum && type == element::complex128) return {{nccl_type::float64, nccl_op::sum, 2}};
  if (kind == reduction::land && type == element::boolean) return {{nccl_type::uint8, nccl_op::min}};
  if (kind == reduction::lor && type == element::boolean) return {{nccl_type::uint8, nccl_op::max}};

  nccl_op op = nccl_op::sum;
  switch (kind) {
    case reduction::sum: break;
    case reduction::prod: op = nccl_op::prod; break;
    case reduction::min: op = nccl_op::min; break;
    case reduction::max: op = nccl_op::max; break;
    default: return {};
  }
  switch (type) {
    case element::int8: return {{nccl_type::int8, op}};
    case element::uint8: return {{nccl_type::uint8, op}};
    case element::int32: return {{nccl_type::int32, op}};
    case element::uint32: return {{nccl_type::uint32, op}};
    case element::int64: return {{nccl_type::int64, op}};
    case element::uint64: return {{nccl_type::uint64, op}};
    case element::float16: return {{nccl_type::float16, op}};
    case element::bfloat16: return {{nccl_type::bfloat16, op}};
    case element::float32: return {{nccl_type::float32, op}};
    case element::float64: return {{nccl_type::float64, op}};
    default: return {};
  }
}

}  // namespace cumpi::detail
