// What every vector operation is made of: a loop over lanes, and a charge for the core's time.
//
// The compiler counts a kernel's basic blocks, and a loop over lanes must not be among them. So
// each runs in `generate`, which is not counted, and all that it calls is forced inline.
#pragma once

#include "../../common/npu_bfloat16.hpp"
#include "../../core/npu_core.h"

#include <utility>

#define NPU_UNCOUNTED __attribute__((noinline, no_sanitize_coverage))
#define NPU_LANE(index) [&]([[maybe_unused]] unsigned index) __attribute__((always_inline))

using bfloat16 = npu_bfloat16;
using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;

namespace aie::sim {

inline constexpr unsigned register_bytes = 64, port_bytes = 32;
inline constexpr unsigned int8_macs_per_cycle = __AIE_ARCH__ == 20 ? 256 : 512;

template <typename T>
concept Real = std::is_floating_point_v<T> || std::is_same_v<T, bfloat16>;
template <typename T>
concept Scalar = Real<T> || std::is_integral_v<T>;
// A vector or an accumulator.
template <typename T>
concept Lanes = requires(T x) {
    x.lanes[0];
};

template <typename... Operands> inline constexpr unsigned lanes_of = 0;
template <typename First, typename... Rest>
inline constexpr unsigned lanes_of<First, Rest...> = lanes_of<Rest...>;
template <Lanes First, typename... Rest>
inline constexpr unsigned lanes_of<First, Rest...> = First::size();

// A scalar operand stands for the same value in every lane.
template <typename Operand> NPU_INLINE auto lane(const Operand &operand, unsigned index) {
    if constexpr (Lanes<Operand>)
        return operand.lanes[index];
    else
        return operand;
}
template <typename Operand> using lane_type = decltype(lane(std::declval<Operand>(), 0));

template <Lanes Result, typename Function> NPU_UNCOUNTED Result generate(Function value_at) {
    Result result;
    for (unsigned index = 0; index < Result::size(); index++) result.lanes[index] = value_at(index);
    return result;
}

template <typename Function> NPU_UNCOUNTED void repeat(unsigned times, Function step) {
    for (unsigned index = 0; index < times; index++) step(index);
}

NPU_INLINE constexpr unsigned pieces(unsigned whole, unsigned piece) {
    return (whole + piece - 1) / piece;
}

NPU_INLINE void charge_load(unsigned bytes) {
    npu_core.loads += pieces(bytes, port_bytes);
    npu_core.memory_bytes += bytes;
}

NPU_INLINE void charge_store(unsigned bytes) {
    npu_core.stores += pieces(bytes, port_bytes);
    npu_core.memory_bytes += bytes;
}

NPU_INLINE void charge_vector(unsigned bytes, unsigned operations) {
    npu_core.vector_slots += pieces(bytes, register_bytes);
    npu_core.operations += operations;
}

// Wider operands take more of the int8 multipliers. A float product is made of bfloat16 ones.
template <typename A, typename B> NPU_INLINE void charge_products(unsigned count) {
    constexpr unsigned width = sizeof(A) * sizeof(B);
    constexpr unsigned multipliers = !Real<A> ? width : width == 4 ? 2 : 16;
    npu_core.vector_slots += pieces(count * multipliers, int8_macs_per_cycle);
    npu_core.operations += 2 * count;
}

// An operation of the vector unit that computes, and one that only moves lanes.
template <Lanes Result, typename Function> NPU_INLINE Result compute(Function value_at) {
    charge_vector(sizeof(Result), Result::size());
    return generate<Result>(value_at);
}
template <Lanes Result, typename Function> NPU_INLINE Result rearrange(Function value_at) {
    charge_vector(sizeof(Result), 0);
    return generate<Result>(value_at);
}

} // namespace aie::sim
