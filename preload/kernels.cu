// A .cu file fills the table of kernels, which pack and reduce on the GPU.
#include <cumpi/data/kernels.hpp>
