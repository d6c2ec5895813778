// What every vector operation is made of: a loop over lanes, and a charge for the core's time.
//
// The compiler counts a kernel's basic blocks, and a loop over lanes must not be among them. So
// each runs in `generate`, which is not counted, and all that it calls is forced inline. For the
// same reason, an operation branches only inside `generate` or another uncounted function.
#pragma once

#include "../../core/npu_core.h"
#include "../aie_api/concepts.hpp"

#include <utility>

#define NPU_UNCOUNTED __attribute__((noinline, no_sanitize_coverage))
#define NPU_LANE(index) [&]([[maybe_unused]] unsigned index) __attribute__((always_inline))

namespace aie::sim {

inline constexpr bool on_aie2 = __AIE_ARCH__ == 20;
inline constexpr unsigned register_bytes = 64, port_bytes = 32;
inline constexpr unsigned int8_macs_per_cycle = on_aie2 ? 256 : 512;

// The lanes of the first operand that has any.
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

// Most operations treat a complex lane as two lanes, its real part and then its imaginary part.
template <typename Operand> using lane_part = part_type<lane_type<Operand>>;
template <typename Operand> NPU_INLINE auto part(const Operand &operand, unsigned index) {
    if constexpr (Lanes<Operand>)
        return reinterpret_cast<const lane_part<Operand> *>(operand.lanes)[index];
    else if constexpr (Complex<Operand>)
        return index % 2 ? operand.imag : operand.real;
    else
        return operand;
}

template <Lanes Result, typename Unit = lane_type<Result>, typename Function>
NPU_UNCOUNTED Result generate(Function value_at) {
    Result result;
    Unit *units = reinterpret_cast<Unit *>(result.lanes);
    for (unsigned index = 0; index < sizeof result / sizeof(Unit); index++)
        units[index] = value_at(index);
    return result;
}
template <Lanes Result, typename Function> NPU_INLINE Result generate_parts(Function part_at) {
    return generate<Result, lane_part<Result>>(part_at);
}

template <typename Function> NPU_UNCOUNTED void repeat(unsigned times, Function step) {
    for (unsigned index = 0; index < times; index++) step(index);
}

NPU_UNCOUNTED inline void warn_if(bool condition, const char *message) {
    if (condition) npu_core_warn(message);
}

NPU_INLINE constexpr unsigned pieces(unsigned whole, unsigned piece) {
    return (whole + piece - 1) / piece;
}

NPU_INLINE void charge_load(unsigned bytes) {
    npu_core.loads = npu_core.loads + pieces(bytes, port_bytes);
    npu_core.memory_bytes = npu_core.memory_bytes + bytes;
}

NPU_INLINE void charge_store(unsigned bytes) {
    npu_core.stores = npu_core.stores + pieces(bytes, port_bytes);
    npu_core.memory_bytes = npu_core.memory_bytes + bytes;
}

NPU_INLINE void charge_slots(unsigned slots, unsigned operations) {
    npu_core.vector_slots = npu_core.vector_slots + slots;
    npu_core.operations = npu_core.operations + operations;
}

NPU_INLINE void charge_vector(unsigned bytes, unsigned operations) {
    charge_slots(pieces(bytes, register_bytes), operations);
}

// Wider operands take more of the int8 multipliers. A float product is made of bfloat16 ones, and
// a complex product of real ones.
template <typename A, typename B> NPU_INLINE void charge_products(unsigned count) {
    constexpr unsigned width = sizeof(part_type<A>) * sizeof(part_type<B>);
    constexpr unsigned multipliers = !Floating<A> ? width : width == 4 ? 2 : 16;
    count *= parts_in<A> * parts_in<B>;
    charge_slots(pieces(count * multipliers, int8_macs_per_cycle), 2 * count);
}

// An operation of the vector unit that computes each part, and one that only moves lanes.
template <Lanes Result, typename Function> NPU_INLINE Result compute(Function part_at) {
    charge_vector(sizeof(Result), sizeof(Result) / sizeof(lane_part<Result>));
    return generate_parts<Result>(part_at);
}
template <Lanes Result, typename Function> NPU_INLINE Result rearrange(Function value_at) {
    charge_vector(sizeof(Result), 0);
    return generate<Result>(value_at);
}

} // namespace aie::sim
