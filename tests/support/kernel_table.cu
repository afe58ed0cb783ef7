// Linking this file gives a program of .cpp files cuMPI's kernels, as any .cu file that includes cuMPI does.
#if __has_include(<cumpi/data/kernels.hpp>)
#include <cumpi/data/kernels.hpp>
#endif
