// Operations on each lane. Either operand may be a scalar.
#pragma once

#include "../aie_api/accum.hpp"

namespace aie {
namespace sim {

template <typename A, typename B> using result_of = std::conditional_t<Lanes<A>, A, B>;

// A part of an operand, in a type that holds the sum of two.
template <typename Result, typename Operand>
NPU_INLINE auto operand(const Operand &given, unsigned index) {
    static_assert(Complex<lane_type<Operand>> == Complex<lane_type<Result>>,
                  "one operand is complex, and the other is not");
    static_assert(!Lanes<Operand> || lanes_of<Operand> == lanes_of<Result>,
                  "the operands have different numbers of lanes");
    using T = lane_part<Result>;
    if constexpr (Floating<T>)
        return float(T(part(given, index)));
    else
        return int64_t{T(part(given, index))};
}

// What the vector unit stores of a sum: integers wrap round, and floats follow the rounding mode.
template <typename T, typename Wide> NPU_INLINE T sum(Wide x, Wide y) {
    if constexpr (Floating<T>)
        return narrow_float<T>(flushed(flushed(x) + flushed(y)));
    else
        return T(x + y);
}

// The operand that min or max takes. It is a T already, so nothing is rounded.
template <typename T, typename Wide> NPU_INLINE T chosen(Wide x, Wide y, bool second) {
    if constexpr (Floating<T>)
        if (__builtin_isunordered(x, y))
            npu_core_warn("takes the min or max of a NaN, for which the hardware may differ");
    if constexpr (std::is_same_v<T, bfloat16>)
        return bfloat16::from_bits(__builtin_bit_cast(uint32_t, second ? y : x) >> 16);
    else
        return second ? y : x;
}

} // namespace sim

#define NPU_BINARY(name, takes_complex, expression)                                                \
    template <typename A, typename B>                                                              \
        requires(sim::lanes_of<A, B> > 0)                                                          \
    NPU_INLINE auto name(const A &a, const B &b) {                                                 \
        using Result = sim::result_of<A, B>;                                                       \
        using T = sim::lane_part<Result>;                                                          \
        static_assert(takes_complex || Result::is_real(), #name " takes no complex numbers");      \
        return sim::compute<Result>(NPU_LANE(i) {                                                  \
            auto x = sim::operand<Result>(a, i), y = sim::operand<Result>(b, i);                   \
            return expression;                                                                     \
        });                                                                                        \
    }
NPU_BINARY(add, true, sim::sum<T>(x, y))
NPU_BINARY(sub, true, sim::sum<T>(x, -y))
// Despite their names, these saturate only as far as the core's mode does.
NPU_BINARY(saturating_add, true, sim::saturated<T>(x + y))
NPU_BINARY(saturating_sub, true, sim::saturated<T>(x - y))
NPU_BINARY(max, false, sim::chosen<T>(x, y, x < y))
NPU_BINARY(min, false, sim::chosen<T>(x, y, y < x))
NPU_BINARY(maxdiff, false, x > y ? sim::sum<T>(x, -y) : T{})
NPU_BINARY(bit_and, false, (x & y))
NPU_BINARY(bit_or, false, x | y)
NPU_BINARY(bit_xor, false, x ^ y)
#undef NPU_BINARY

template <sim::Floating T> NPU_INLINE T add(T a, T b) { return a + b; }
template <sim::Floating T> NPU_INLINE T sub(T a, T b) { return a - b; }
template <RealElem T> NPU_INLINE T max(T a, T b) { return a < b ? b : a; }
template <RealElem T> NPU_INLINE T min(T a, T b) { return b < a ? b : a; }

template <sim::Lanes V, typename Low, typename High>
NPU_INLINE V clamp(const V &v, const Low &low, const High &high) {
    return min(max(v, low), high);
}
template <Vector V> NPU_INLINE V bit_not(const V &v) { return bit_xor(v, -1); }

// AMD's API leaves an unsigned number as it is.
template <Elem T> NPU_INLINE T neg(T value) { return std::is_unsigned_v<T> ? value : T(-value); }
template <sim::Lanes V> NPU_INLINE V neg(const V &v) {
    return sim::compute<V>(NPU_LANE(i) { return neg(sim::part(v, i)); });
}

template <RealElem T> NPU_INLINE T abs(T value) {
    if constexpr (std::is_same_v<T, bfloat16>)
        return bfloat16::from_bits(value.bits & 0x7FFF);
    else if constexpr (sim::Floating<T>)
        return __builtin_fabs(value);
    else
        return value < 0 ? T(-value) : value;
}
template <sim::Lanes V> NPU_INLINE V abs(const V &v) {
    return sim::compute<V>(NPU_LANE(i) { return abs(v.lanes[i]); });
}

template <ComplexElem T> NPU_INLINE T conj(T z) { return {z.real, neg(z.imag)}; }
template <ComplexVector V> NPU_INLINE V conj(const V &v) {
    return sim::compute<V>(NPU_LANE(i) { return i % 2 ? neg(sim::part(v, i)) : sim::part(v, i); });
}

// Shifts go through an accumulator, so the rounding and saturation modes apply.
template <Vector V> NPU_INLINE V upshift(const V &v, unsigned shift) {
    return sim::compute<V>(NPU_LANE(i) {
        return sim::saturated<sim::lane_part<V>>(sim::shift_left(sim::part(v, i), shift));
    });
}
template <Vector V> NPU_INLINE V downshift(const V &v, unsigned shift) {
    return sim::compute<V>(NPU_LANE(i) {
        int64_t value = sim::part(v, i), result = sim::shift_and_round(value, shift);
        if (result != value >> shift % 64)
            npu_core_warn("has a downshift that follows the rounding mode, as in the AIE API of "
                          "early 2025, but the API 2026.1 always rounds down");
        return sim::saturated<sim::lane_part<V>>(result);
    });
}
template <Vector V> NPU_INLINE V logical_downshift(const V &v, unsigned shift) {
    return V(downshift(v.template cast_to<std::make_unsigned_t<sim::lane_part<V>>>(), shift));
}

} // namespace aie
