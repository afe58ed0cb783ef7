// cuMPI's typed C++ interface. docs/api.md describes it.
#pragma once

#include "typed/buffer.hpp"
#include "typed/communicator.hpp"
#include "typed/environment.hpp"
#include "typed/halo.hpp"
#include "typed/window.hpp"
