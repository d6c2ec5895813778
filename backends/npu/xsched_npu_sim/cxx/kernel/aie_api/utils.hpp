// Loops that are unrolled or pipelined, and printing.
#pragma once

#include "concepts.hpp"

#include <utility>

namespace aie {

template <typename T, T Start, T End, T Step = 1, typename Body>
NPU_INLINE void unroll_for(Body &&body) {
    constexpr int span = Step > 0 ? End - Start : Start - End, stride = Step > 0 ? Step : -Step;
    [&]<int... Turn>(std::integer_sequence<int, Turn...>) {
        if constexpr (std::is_invocable_v<Body>)
            ((void(Turn), body()), ...);
        else
            (body(std::integral_constant<T, Start + Turn * Step>{}), ...);
    }(std::make_integer_sequence<int, (span > 0 ? (span + stride - 1) / stride : 0)>{});
}
template <unsigned Times, typename Body> NPU_INLINE void unroll_times(Body &&body) {
    unroll_for<unsigned, 0, Times>(body);
}
template <unsigned Rows, unsigned Columns, typename Body>
NPU_INLINE void unroll_times_2d(Body &&body) {
    unroll_times<Rows>(
        [&](auto row) { unroll_times<Columns>([&](auto column) { body(row, column); }); });
}

template <unsigned LeastTurns, typename Body>
NPU_INLINE void pipelined_loop(unsigned turns, Body &&body) {
    for (unsigned turn = 0; turn < turns; turn++) body(turn);
}

// What a kernel prints is dropped, so these format nothing.
template <typename V> NPU_INLINE void print(const V &, bool = false, const char * = nullptr) {}
template <typename V> NPU_INLINE void print_matrix(const V &, unsigned, const char * = nullptr) {}
template <typename V>
NPU_INLINE void print_fixed(const V &, int, bool = false, const char * = nullptr) {}

// Not public, but kernels use them.
namespace detail {
template <typename T> inline constexpr unsigned type_bits_v = 8 * sizeof(T);
namespace utils {
using aie::unroll_for, aie::unroll_times, aie::unroll_times_2d;
}
} // namespace detail

} // namespace aie
