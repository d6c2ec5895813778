// The interface of AMD's AIE API, computed lane by lane on the host.
#pragma once

#include "../sim/compare.hpp"
#include "../sim/elementary.hpp"
#include "../sim/lookup.hpp"
#include "../sim/mmul.hpp"
#include "../sim/reduce.hpp"
#include "../sim/tensor.hpp"
#include "fft.hpp"
#include "iterator.hpp"
#include "sliding_mul.hpp"
#include "utils.hpp"

namespace aie {

#define NPU_FIRST_GENERATION(name)                                                                 \
    template <auto... Sizes, typename... Arguments> auto name(const Arguments &...) {              \
        static_assert(sim::never<Arguments...>,                                                    \
                      "AMD's API has aie::" #name " for the first AI Engine, and for no NPU");     \
    }
NPU_FIRST_GENERATION(sin)
NPU_FIRST_GENERATION(cos)
NPU_FIRST_GENERATION(sincos)
NPU_FIRST_GENERATION(sincos_complex)
NPU_FIRST_GENERATION(sliding_mul_sym)
NPU_FIRST_GENERATION(sliding_mac_sym)
NPU_FIRST_GENERATION(sliding_mul_antisym)
NPU_FIRST_GENERATION(sliding_mac_antisym)
#undef NPU_FIRST_GENERATION

} // namespace aie
