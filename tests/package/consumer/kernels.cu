// One .cu file that includes cuMPI gives the whole program its kernels.
#include <cumpi/cumpi.hpp>
