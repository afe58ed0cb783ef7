// The calls in which stream 0 can mean the per-thread stream.
#define CUDA_ENABLE_DEPRECATED  // for cudaGetDriverEntryPoint
#include "per_thread.hpp"

CUMPI_SIM_PER_THREAD(cudaMemcpy, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpy2D, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpy3D, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpyToSymbol, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpyFromSymbol, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpyToSymbolAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemcpyFromSymbolAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemset, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemset2D, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemset3D, _ptds);
CUMPI_SIM_PER_THREAD(cudaMemcpyAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemcpy2DAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemcpy3DAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemsetAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemset2DAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemset3DAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMallocAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaFreeAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaMemPrefetchAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamAttachMemAsync, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamQuery, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamSynchronize, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamGetFlags, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamGetPriority, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamWaitEvent, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamAddCallback, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamBeginCapture, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamEndCapture, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamIsCapturing, _ptsz);
CUMPI_SIM_PER_THREAD(cudaStreamGetCaptureInfo, _ptsz);
CUMPI_SIM_PER_THREAD(cudaEventRecord, _ptsz);
CUMPI_SIM_PER_THREAD(cudaEventRecordWithFlags, _ptsz);
CUMPI_SIM_PER_THREAD(cudaGraphUpload, _ptsz);
CUMPI_SIM_PER_THREAD(cudaGraphLaunch, _ptsz);
CUMPI_SIM_PER_THREAD(cudaLaunchKernel, _ptsz);
CUMPI_SIM_PER_THREAD(cudaLaunchKernelExC, _ptsz);
CUMPI_SIM_PER_THREAD(cudaLaunchHostFunc, _ptsz);
CUMPI_SIM_PER_THREAD(cudaGetDriverEntryPoint, _ptsz);
#if CUDART_VERSION >= 12050
CUMPI_SIM_PER_THREAD(cudaGetDriverEntryPointByVersion, _ptsz);
#endif
#if CUDART_VERSION >= 12080
CUMPI_SIM_PER_THREAD(cudaStreamGetDevice, _ptsz);
#endif
