// Kinds of memory, copies, and errors.
#include <cuda.h>

#include <array>
#include <cstdint>

#include "fixtures.hpp"

using namespace conformance;

namespace {

template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  ok(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
#else
  ok(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
  return reinterpret_cast<Function*>(function);
}

struct driver_view {
  unsigned type = 99;
  unsigned managed = 0;
  void* start = nullptr;
  std::size_t bytes = 0;
};

driver_view ask_driver(const void* pointer) {
  driver_view view;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 4> places{&view.type, &view.managed, &view.start, &view.bytes};
  const auto query = driver_function<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
  REQUIRE(query(4, attributes.data(), places.data(), reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS);
  return view;
}

cudaMemoryType ask_runtime(const void* pointer) {
  cudaPointerAttributes attributes{};
  ok(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

}  // namespace

TEST_CASE("a pointer anywhere in device memory names its allocation", "[cuda]") {
  const device_array<int> array(1024);
  const driver_view view = ask_driver(array.data() + 100);
  CHECK(view.type == CU_MEMORYTYPE_DEVICE);
  CHECK(view.managed == 0);
  CHECK(view.start == array.data());
  CHECK(view.bytes == array.bytes());
  CHECK(ask_runtime(array.data() + 100) == cudaMemoryTypeDevice);
  CHECK(reinterpret_cast<std::uintptr_t>(array.data()) % 256 == 0);
}

TEST_CASE("pinned, managed, registered and pageable memory are told apart", "[cuda]") {
  int* pinned = nullptr;
  int* managed = nullptr;
  std::vector<int> pageable(4096);
  ok(cudaMallocHost(&pinned, 64));
  ok(cudaMallocManaged(&managed, 64));
  CHECK(ask_driver(pinned).type == CU_MEMORYTYPE_HOST);
  CHECK(ask_runtime(pinned) == cudaMemoryTypeHost);
  CHECK(ask_driver(managed).managed != 0);
  CHECK(ask_runtime(managed) == cudaMemoryTypeManaged);
  CHECK(ask_driver(pageable.data()).type == 0);
  CHECK(ask_runtime(pageable.data()) == cudaMemoryTypeUnregistered);

  ok(cudaHostRegister(pageable.data(), 4096, cudaHostRegisterDefault));
  CHECK(ask_runtime(pageable.data()) == cudaMemoryTypeHost);
  fails_with(cudaErrorHostMemoryAlreadyRegistered, cudaHostRegister(pageable.data(), 4096, cudaHostRegisterDefault));
  ok(cudaHostUnregister(pageable.data()));
  CHECK(ask_runtime(pageable.data()) == cudaMemoryTypeUnregistered);

  *managed = 7;
  ok(cudaMemcpy(pinned, managed, sizeof(int), cudaMemcpyDefault));
  CHECK(*pinned == 7);
  ok(cudaFreeHost(pinned));
  ok(cudaFree(managed));
}

TEST_CASE("a thread has no context until a call needs one", "[cuda]") {
  const auto current = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  int device = 0;
  ok(cudaGetDevice(&device));
  CUcontext before = nullptr;
  CUcontext after = nullptr;
  std::thread([&] {
    current(&before);
    cudaSetDevice(device);
    current(&after);
  }).join();
  CHECK(before == nullptr);
  CHECK(after != nullptr);
  unsigned flags = 0;
  int active = 0;
  driver_function<decltype(cuDevicePrimaryCtxGetState)>("cuDevicePrimaryCtxGetState")(device, &flags, &active);
  CHECK(active == 1);
  CHECK(driver_function<void()>("cuNoSuchFunction") == nullptr);
}

TEST_CASE("the last error belongs to a thread, and reading resets it", "[cuda]") {
  void* too_large = nullptr;
  CHECK(cudaMalloc(&too_large, std::size_t{1} << 50U) == cudaErrorMemoryAllocation);
  ok(cudaDeviceSynchronize());
  cudaError_t elsewhere = cudaErrorUnknown;
  std::thread([&] { elsewhere = cudaGetLastError(); }).join();
  CHECK(elsewhere == cudaSuccess);
  CHECK(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaSuccess);
  fails_with(cudaErrorInvalidDevice, cudaSetDevice(1000));
}

TEST_CASE("a copy beyond its allocation, and a free inside one, are errors", "[cuda]") {
  const device_array<int> array(1024);
  std::vector<int> host(std::size_t{1} << 22U);
  fails_with(cudaErrorInvalidValue, cudaMemcpy(host.data(), array.data(), host.size(), cudaMemcpyDeviceToHost));
  fails_with(cudaErrorInvalidValue, cudaFree(array.data() + 64));
}

TEST_CASE("2-D and 3-D copies move a box, and need rows no wider than the pitch", "[cuda]") {
  const device_array<int> cube(sequence(4 * 3 * 2));
  constexpr std::size_t element = sizeof(int);
  std::vector<int> out(4);
  ok(cudaMemcpy2D(out.data(), 2 * element, cube.data() + 1, 4 * element, 2 * element, 2, cudaMemcpyDefault));
  CHECK(out == std::vector<int>{1, 2, 5, 6});

  cudaMemcpy3DParms box{};
  box.srcPtr = {cube.data(), 4 * element, 4 * element, 3};
  box.srcPos = {3 * element, 1, 0};
  box.dstPtr = {out.data(), element, element, 2};
  box.extent = {element, 2, 2};
  box.kind = cudaMemcpyDefault;
  ok(cudaMemcpy3D(&box));
  CHECK(out == std::vector<int>{7, 11, 19, 23});

  fails_with(cudaErrorInvalidPitchValue, cudaMemcpy2D(out.data(), 4, cube.data(), 16, 8, 2, cudaMemcpyDefault));
}

TEST_CASE("a pageable source is free for reuse when the copy returns", "[cuda]") {
  const owned_stream stream;
  const device_array<int> array(256);
  std::vector<int> source = sequence(256);
  ok(cudaMemcpyAsync(array.data(), source.data(), array.bytes(), cudaMemcpyDefault, stream));
  source.assign(256, -1);
  CHECK(array.read() == sequence(256));
}

TEST_CASE("stream-ordered memory lives between its allocation and its free", "[cuda]") {
  const owned_stream stream;
  const device_array<int> result(1);
  void* scratch = nullptr;
  ok(cudaMallocAsync(&scratch, sizeof(int), stream));
  cudaIpcMemHandle_t handle{};
  CHECK(cudaIpcGetMemHandle(&handle, scratch) != cudaSuccess);
  cudaGetLastError();
  ok(cudaMemsetAsync(scratch, 1, sizeof(int), stream));
  ok(cudaMemcpyAsync(result.data(), scratch, sizeof(int), cudaMemcpyDefault, stream));
  ok(cudaFreeAsync(scratch, stream));
  CHECK(result.read().front() == 0x01010101);
}

TEST_CASE("a stream waits for a word in registered memory, and writes another", "[cuda]") {
  const owned_stream stream;
  std::vector<std::uint64_t> words(2);
  ok(cudaHostRegister(words.data(), 2 * sizeof words[0], cudaHostRegisterMapped));
  void* on_device = nullptr;
  ok(cudaHostGetDevicePointer(&on_device, words.data(), 0));
  const auto address = reinterpret_cast<CUdeviceptr>(on_device);
  using word_call = CUresult(CUstream, CUdeviceptr, cuuint64_t, unsigned);
  CHECK(driver_function<word_call>("cuStreamWaitValue64")(stream, address, 5, 0) == CUDA_SUCCESS);
  CHECK(driver_function<word_call>("cuStreamWriteValue64")(stream, address + sizeof words[0], 9, 0) == CUDA_SUCCESS);
  CHECK(is_held_up(stream));
  __atomic_store_n(words.data(), 6, __ATOMIC_RELEASE);
  ok(cudaStreamSynchronize(stream));
  CHECK(words[1] == 9);
  ok(cudaHostUnregister(words.data()));
}
