// Stands in for a profiler: NVTX loads it through NVTX_INJECTION64_PATH, and it prints each range.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

namespace {

int open_ranges = 0;

nvtxDomainHandle_t create_domain(const char* name) {
  std::printf("domain %s\n", name);
  return reinterpret_cast<nvtxDomainHandle_t>(&open_ranges);
}

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  std::printf("range %s\n", range->message.ascii);
  return open_ranges++;
}

int pop(nvtxDomainHandle_t /*domain*/) { return --open_ranges; }

nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  return static_cast<nvtxRangeId_t>(push(domain, range)) + 1;
}

void end(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t /*range*/) { --open_ranges; }

[[gnu::destructor]] void report() { std::printf("%d ranges left open\n", open_ranges); }

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NVTX looks for this name
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(&create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(&push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(&pop);
  *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(&start);
  *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(&end);
  return 1;
}
