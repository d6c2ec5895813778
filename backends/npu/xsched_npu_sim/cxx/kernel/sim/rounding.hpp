// How a value goes into an accumulator and out of it: shift, round and saturate by the core's
// modes.
#pragma once

#include "../aie_api/tile.hpp"

namespace aie {

inline constexpr int min_shift = -4, max_shift = 59;

namespace sim {

template <typename T, typename Wide> NPU_INLINE T clamp_to(Wide value, bool symmetric = false) {
    constexpr int64_t most = std::numeric_limits<T>::max(), least = std::numeric_limits<T>::min();
    int64_t low = symmetric && least ? -most : least;
    return value > most ? most : value < low ? low : T(value);
}

template <typename T, typename Wide> NPU_INLINE T saturated(Wide value) {
    if (get_saturation() == saturation_mode::none) return T(value);
    return clamp_to<T>(value, get_saturation() == saturation_mode::symmetric);
}

NPU_INLINE int checked_shift(int shift) {
    if (shift >= min_shift && shift <= max_shift) return shift;
    npu_core_warn("shifts by less than -4 or more than 59, which the hardware cannot");
    return shift < -62 ? -62 : shift > 62 ? 62 : shift;
}

NPU_UNCOUNTED inline int64_t shift_left(int64_t value, int shift) {
    shift = checked_shift(shift);
    return shift < 0 ? value >> -shift : saturated<int64_t>(__int128{value} << shift);
}

// Drops the lowest `shift` bits, of which there is at least one, by the rounding mode.
NPU_INLINE int64_t rounded(int64_t value, int shift) {
    int64_t below = value >> shift, rest = value - (below << shift),
            half = int64_t{1} << (shift - 1);
    bool up_at_half = false;
    switch (get_rounding()) {
    case rounding_mode::floor: return below;
    case rounding_mode::ceil: return below + (rest > 0);
    case rounding_mode::symmetric_floor: return below + (rest > 0 && value < 0);
    case rounding_mode::symmetric_ceil: return below + (rest > 0 && value > 0);
    case rounding_mode::negative_inf: break;
    case rounding_mode::positive_inf: up_at_half = true; break;
    case rounding_mode::symmetric_zero: up_at_half = value < 0; break;
    case rounding_mode::symmetric_inf: up_at_half = value > 0; break;
    case rounding_mode::conv_even: up_at_half = below & 1; break;
    case rounding_mode::conv_odd: up_at_half = !(below & 1); break;
    }
    return below + (rest + up_at_half > half);
}

NPU_UNCOUNTED inline int64_t shift_and_round(int64_t value, int shift) {
    shift = checked_shift(shift);
    return shift > 0 ? rounded(value, shift) : saturated<int64_t>(__int128{value} << -shift);
}

template <typename T> NPU_INLINE T widen_integer(int64_t value, int shift) {
    return shift ? saturated<T>(shift_left(value, shift)) : T(value);
}

template <typename T> NPU_INLINE T narrow_integer(int64_t value, int shift) {
    return saturated<T>(shift ? shift_and_round(value, shift) : value);
}

template <Floating T> NPU_INLINE T narrow_float(float value) {
    if constexpr (std::is_same_v<T, bfloat16>)
        return bfloat16::from_bits(npu_round_by_mode(value));
    else
        return value;
}

// The vector unit has no subnormal numbers: they are zero, as operands and as results.
template <typename T> NPU_INLINE T flushed(T value) {
    if constexpr (Complex<T>) {
        return {flushed(value.real), flushed(value.imag)};
    } else if constexpr (std::is_same_v<T, float>) {
        uint32_t bits = __builtin_bit_cast(uint32_t, value);
        return __builtin_bit_cast(float, bits & 0x7F800000 ? bits : bits & 0x80000000);
    } else {
        return value;
    }
}

} // namespace sim
} // namespace aie

// A float's bits are in the order of its magnitude, so they round as an integer does.
NPU_UNCOUNTED inline uint16_t npu_round_by_mode(float value) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    if (value != value) return bits >> 16 | 0x40;
    int64_t sign = bits >> 31 ? -1 : 1;
    return (bits >> 16 & 0x8000) | sign * aie::sim::rounded(sign * (bits & 0x7FFFFFFF), 16);
}
