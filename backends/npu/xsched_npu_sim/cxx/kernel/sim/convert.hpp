// Conversions between fixed point and floating point. `shift` is the number of bits after the
// point.
#pragma once

#include "../aie_api/expr.hpp"

namespace aie {
namespace sim {

NPU_INLINE int32 whole_to_int32(double whole) {
    if (whole == whole) return clamp_to<int32>(whole);
    npu_core_warn("converts a NaN to an integer, for which the hardware may differ");
    return 0;
}

NPU_INLINE int32 floor_to_int32(float value, int shift) {
    return whole_to_int32(__builtin_floor(__builtin_ldexp(value, shift)));
}

// AMD's API adds a large constant, so that the adder rounds: to the nearest, ties to even, whatever
// the modes. The result saturates, as long as the value is not far larger than the constant.
template <typename T> NPU_INLINE T nearest_fixed(float value, int shift) {
    double whole = __builtin_nearbyint(__builtin_ldexp(value, shift));
    if (!(whole >= (sizeof(T) > 2 ? -0x1p31 - 0x1p23 : -0x1p23)))
        npu_core_warn("gives to_fixed a NaN or a value far below the result's range, for which the "
                      "hardware may differ");
    if (on_aie2 && std::is_unsigned_v<T> && whole > std::numeric_limits<T>::max() / 2)
        npu_core_warn("has a to_fixed whose unsigned result needs its top bit, which AMD's API "
                      "for AIE2 may saturate as if it were signed");
    return whole == whole ? clamp_to<T>(whole) : 0;
}

// From bfloat16, one instruction gives an int32, of which an int16 is the lower half.
template <typename T> NPU_INLINE T bfloat16_to_fixed(float value, int shift) {
    T below = floor_to_int32(value, shift);
    if (below != clamp_to<T>(whole_to_int32(__builtin_nearbyint(__builtin_ldexp(value, shift)))))
        npu_core_warn("has a to_fixed of bfloat16 that rounds down, as in the AIE API of early "
                      "2025, but the API 2026.1 rounds to the nearest: use to_fixed_floor, or "
                      "convert to float first");
    return below;
}

// AIE2P's scalar unit converts to int32, and AMD's API casts that. For int8 it only casts.
template <typename T> NPU_INLINE T scalar_to_fixed(float value, int shift) {
    if constexpr (on_aie2)
        return nearest_fixed<T>(value, shift);
    else if constexpr (sizeof(T) == 1)
        return whole_to_int32(__builtin_trunc(value)) << shift;
    else
        return whole_to_int32(__builtin_nearbyint(__builtin_ldexp(value, shift)));
}

// An accumulator is converted 16 bits at a time, from the top, and each sum is rounded.
template <typename Part> NPU_INLINE float accumulated_to_float(Part value) {
    float total = 0;
    for (int place = 8 * sizeof value - 16; place >= 0; place -= 16) {
        int64_t digit = with_sign(int16(value >> place), place == 8 * sizeof value - 16);
        total += __builtin_ldexpf(digit, place);
    }
    return total;
}

// Computes each part of a vector or of a scalar, for a result of the same shape.
template <typename To, typename A, typename Function> NPU_INLINE auto map_parts(Function part_at) {
    if constexpr (Lanes<A>)
        return compute<vector<To, A::size()>>(part_at);
    else
        return generate_parts<vector<To, 1>>(part_at).lanes[0];
}

template <typename Given, typename A, typename Part>
using or_parts = std::conditional_t<std::is_void_v<Given>, with_parts<lane_type<A>, Part>, Given>;

} // namespace sim

template <typename To = void, typename A> NPU_INLINE auto to_fixed(const A &a, int shift = 0) {
    using Lane = sim::or_parts<To, A, int32>;
    using T = sim::part_type<Lane>;
    return sim::map_parts<Lane, A>(NPU_LANE(i) {
        if constexpr (!sim::Lanes<A>)
            return sim::scalar_to_fixed<T>(sim::part(a, i), shift);
        else if constexpr (std::is_same_v<sim::lane_part<A>, bfloat16> && std::is_signed_v<T> &&
                           sizeof(T) > 1)
            return sim::bfloat16_to_fixed<T>(sim::part(a, i), shift);
        else
            return sim::nearest_fixed<T>(sim::part(a, i), shift);
    });
}

template <typename To = int32, unsigned N>
NPU_INLINE vector<To, N> to_fixed_floor(const vector<bfloat16, N> &v, int shift = 0) {
    return sim::compute<vector<To, N>>(
        NPU_LANE(i) { return sim::floor_to_int32(v.lanes[i], shift); });
}

// To the nearest float, and from there to bfloat16 by the rounding mode.
template <typename To = void, typename A> NPU_INLINE auto to_float(const A &a, int shift = 0) {
    using Plain = sim::unmodified_type<A>;
    using Lane = sim::or_parts<To, Plain, float>;
    return sim::map_parts<Lane, Plain>(NPU_LANE(i) {
        float value;
        if constexpr (Accum<A>)
            value = sim::accumulated_to_float(sim::part(a, i));
        else
            value = sim::part(sim::factor<int64_t>(a, i / sim::parts_in<Lane>), i);
        return sim::narrow_float<sim::part_type<Lane>>(__builtin_ldexpf(value, -shift));
    });
}

} // namespace aie
