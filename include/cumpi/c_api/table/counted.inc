// The rows that exist once for each type of count.

#include "collectives.inc"
#include "host_only.inc"
#include "point_to_point.inc"

#undef CUMPI_COUNTED
#undef CUMPI_COUNT
#undef CUMPI_DISPLACEMENT
#undef CUMPI_EXTERNAL_SIZE
