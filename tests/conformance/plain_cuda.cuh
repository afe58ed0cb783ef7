// Kernels and a launch in a header, which host-cuda has to rewrite too.
#pragma once

namespace kernels {

template <class T>
__global__ void __launch_bounds__(32) fill(T* out, T value) {
  out[threadIdx.x] = value;
}

inline void clear_first(double* values, cudaStream_t stream) { fill<<<1, 1, 0, stream>>>(values, 0.0); }

}  // namespace kernels
