// Including cuMPI's kernels here also gives them to the rest of the program.
#include <cumpi/data/kernels.hpp>

#include "kernels/kernels.hpp"

namespace bench {

template <class Body>
void launch_on_device(cumpi::detail::stream_handle stream, const Body& body) {
  cumpi::detail::launch(stream, body.size.count(), body);
}

template void launch_on_device(cumpi::detail::stream_handle, const copy_box_body&);
template void launch_on_device(cumpi::detail::stream_handle, const stencil_body&);

}  // namespace bench
