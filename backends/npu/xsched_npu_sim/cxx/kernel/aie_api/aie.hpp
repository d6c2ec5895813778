// The interface of AMD's AIE API, computed lane by lane on the host.
#pragma once

#include "../sim/arithmetic.hpp"
#include "../sim/block_float.hpp"
#include "../sim/lookup.hpp"
#include "../sim/memory.hpp"
#include "../sim/multiply.hpp"
#include "../sim/reshape.hpp"
