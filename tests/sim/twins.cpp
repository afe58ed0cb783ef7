// Host twins of the library's kernel bodies. The simulator loads them before it starts the executor.
#include <cumpi/data/copy_bodies.hpp>
#include <cumpi/data/fold_body.hpp>
#include <cumpi_sim/twin.hpp>

namespace {

using namespace cumpi::detail;

[[maybe_unused]] const bool registered = cumpi_sim::add_twins<pack_body, batch_body, fold_body>();

}  // namespace
