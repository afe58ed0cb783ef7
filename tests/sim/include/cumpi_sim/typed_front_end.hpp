// What host-cuda includes in place of <cumpi/cumpi.hpp>: the same, with the parts that it offers only to .cu files.
#pragma once

// These come first, since they would take __CUDACC__ for nvcc.
#include <cuda.h>
#include <nccl.h>

#include <cumpi/data/kernels.hpp>

#define __CUDACC__
#include <cumpi/cumpi.hpp>
#undef __CUDACC__
