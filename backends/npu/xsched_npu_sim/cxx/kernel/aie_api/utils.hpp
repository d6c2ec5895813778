// Loops that are unrolled at compile time.
#pragma once

#include "aie.hpp"

namespace aie {

template <unsigned Times, typename Body> NPU_INLINE void unroll_times(Body &&body) {
    [&]<unsigned... Turn>(std::integer_sequence<unsigned, Turn...>) {
        if constexpr (std::is_invocable_v<Body>)
            ((void(Turn), body()), ...);
        else
            (body(std::integral_constant<unsigned, Turn>{}), ...);
    }
    (std::make_integer_sequence<unsigned, Times>{});
}

} // namespace aie
