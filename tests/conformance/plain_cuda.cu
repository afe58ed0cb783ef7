// A CUDA program as users write them. The same checks pass when nvcc builds it and when host-cuda does.
#include <curand_kernel.h>

#include <catch2/catch_test_macros.hpp>
#include <cumpi/data/launch.hpp>
#include <vector>

#include "fixtures.hpp"
#include "plain_cuda.cuh"

using namespace conformance;

namespace kernels {

__constant__ int offsets[2];
__device__ unsigned visits;

__global__ void number_threads(int* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned index = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[index] = static_cast<int>(index);
}

__global__ void add_up(int* total, const int* unused) {
  atomicAdd(total, unused == nullptr ? offsets[1] : 0);
  atomicMax(total + 1, static_cast<int>(min(threadIdx.x, 20U)));
  atomicAdd(&visits, 1);
}

__global__ void draw(unsigned* out) {
  curandStatePhilox4_32_10_t state;
  curand_init(0, 0, 0, &state);
  *out = curand(&state);
}

__global__ void answer_when_asked(volatile int* words) {
  while (words[0] == 0) __nanosleep(1000);
  words[1] = words[0] + 1;
}

__global__ void ask(volatile int* words) { words[0] = 41; }

struct store_index {
  int* out;
  __host__ __device__ void operator()(std::size_t i) const { out[i] = static_cast<int>(i); }
};

}  // namespace kernels

using namespace kernels;

TEST_CASE("every thread of a 3-D grid runs, with its own indices") {
  const device_array<int> numbers(2 * 3 * 2 * 5 * 3 * 2);
  number_threads<<<dim3(2, 3, 2), dim3(5, 3, 2)>>>(numbers.data());
  CHECK(numbers.read() == sequence(numbers.size()));
}

TEST_CASE("a body runs for each index") {
  const device_array<int> numbers(1000);
  cumpi::detail::launch(nullptr, numbers.size(), store_index{numbers.data()});
  CHECK(numbers.read() == sequence(numbers.size()));
}

TEST_CASE("templates launch with given or deduced arguments, also from a header") {
  const owned_stream stream;
  const device_array<double> values(3);
  kernels::fill<double><<<1, 3, 0, stream>>>(values.data(), 2);
  kernels::fill<<<1, 2, 0, stream>>>(values.data(), 0.5);
  kernels::clear_first(values.data(), stream);
  CHECK(values.read() == std::vector<double>{0, 0.5, 2});
  CHECK(std::string("a<<<1, 1>>>()").size() == 13);
}

TEST_CASE("atomics and device variables work") {
  const device_array<int> results({0, 0});
  const int given[2] = {0, 3};
  ok(cudaMemcpyToSymbol(offsets, given, sizeof given));
  add_up<<<4, 32>>>(results.data(), nullptr);
  CHECK(results.read() == std::vector<int>{384, 20});
  unsigned counted = 0;
  ok(cudaMemcpyFromSymbol(&counted, visits, sizeof counted));
  CHECK(counted == 128);
}

TEST_CASE("cuRAND's Philox gives the published first word") {
  const device_array<unsigned> word(1);
  draw<<<1, 1>>>(word.data());
  CHECK(word.read().front() == 0x6627E8D5U);
}

TEST_CASE("a block of too many threads is an error") {
  ask<<<1, 1025>>>(nullptr);
  CHECK(cudaGetLastError() != cudaSuccess);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("kernels of two streams run side by side") {
  const owned_stream first;
  const owned_stream second;
  const device_array<int> words({0, 0});
  cudaFuncAttributes attributes{};
  ok(cudaFuncGetAttributes(&attributes, ask));
  answer_when_asked<<<1, 1, 0, first>>>(words.data());
  ask<<<1, 1, 0, second>>>(words.data());
  CHECK(words.read() == std::vector<int>{41, 42});
}

TEST_CASE("a running kernel sees registered host memory change") {
  std::vector<int> words(2);
  ok(cudaHostRegister(words.data(), 2 * sizeof(int), cudaHostRegisterMapped));
  int* on_device = nullptr;
  ok(cudaHostGetDevicePointer(&on_device, words.data(), 0));
  answer_when_asked<<<1, 1>>>(on_device);
  pause_briefly();
  __atomic_store_n(words.data(), 7, __ATOMIC_RELEASE);
  ok(cudaDeviceSynchronize());
  CHECK(words[1] == 8);
  ok(cudaHostUnregister(words.data()));
}
