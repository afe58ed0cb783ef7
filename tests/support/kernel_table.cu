// Linking this file gives a program of .cpp files cuMPI's kernels, as any .cu file that includes cuMPI does.
#include <cumpi/data/kernels.hpp>
