// How an accumulator's value is narrowed: shift, round, saturate. A core starts with rounding
// towards minus infinity and no saturation, and keeps its modes from one call to the next.
#pragma once

#include "lanes.hpp"

namespace aie {

enum class rounding_mode : unsigned {
    floor = 0,
    ceil = 1,
    symmetric_floor = 2,
    symmetric_ceil = 3,
    negative_inf = 8,
    positive_inf = 9,
    symmetric_zero = 10,
    symmetric_inf = 11,
    conv_even = 12,
    conv_odd = 13,
};
enum class saturation_mode : unsigned { none = 0, truncate = 1, saturate = 1, symmetric = 3 };

NPU_INLINE rounding_mode get_rounding() { return rounding_mode(npu_core.rounding); }
NPU_INLINE saturation_mode get_saturation() { return saturation_mode(npu_core.saturation); }
NPU_INLINE void set_rounding(rounding_mode mode) { npu_core.rounding = unsigned(mode); }
NPU_INLINE void set_saturation(saturation_mode mode) { npu_core.saturation = unsigned(mode); }
NPU_INLINE rounding_mode swap_rounding(rounding_mode mode) {
    return rounding_mode(std::exchange(npu_core.rounding, unsigned(mode)));
}
NPU_INLINE saturation_mode swap_saturation(saturation_mode mode) {
    return saturation_mode(std::exchange(npu_core.saturation, unsigned(mode)));
}

struct tile {
    NPU_INLINE static tile current() { return {}; }
    NPU_INLINE rounding_mode get_rounding() const { return aie::get_rounding(); }
    NPU_INLINE saturation_mode get_saturation() const { return aie::get_saturation(); }
    NPU_INLINE void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
    NPU_INLINE void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
};

namespace sim {

NPU_UNCOUNTED inline int64_t shift_and_round(int64_t value, int shift) {
    if (shift <= 0) return value << -shift;
    if (shift > 62) shift = 62;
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
    return below + (rest > half || (rest == half && up_at_half));
}

template <typename T> NPU_INLINE T clamp_to(int64_t value, bool symmetric = false) {
    constexpr int64_t most = std::numeric_limits<T>::max(), least = std::numeric_limits<T>::min();
    int64_t low = symmetric && least ? -most : least;
    return value > most ? most : value < low ? low : value;
}

template <typename T> NPU_INLINE T narrow_integer(int64_t value, int shift) {
    if (shift) value = shift_and_round(value, shift);
    if (get_saturation() == saturation_mode::none) return T(value);
    return clamp_to<T>(value, get_saturation() == saturation_mode::symmetric);
}

template <Real T> NPU_INLINE T narrow_real(float value) {
    if constexpr (std::is_same_v<T, bfloat16>)
        return bfloat16::from_bits(npu_round_by_mode(value));
    else
        return value;
}

// What the vector unit stores of a result: integers wrap round.
template <typename T, typename Wide> NPU_INLINE T stored(Wide value) {
    if constexpr (Real<T>)
        return narrow_real<T>(value);
    else
        return T(value);
}

} // namespace sim
} // namespace aie

// A float's bits are in the order of its magnitude, so they round as an integer does.
NPU_UNCOUNTED inline uint16_t npu_round_by_mode(float value) {
    uint32_t bits = __builtin_bit_cast(uint32_t, value);
    if (value != value) return bits >> 16 | 0x40;
    int64_t sign = bits >> 31 ? -1 : 1;
    return (bits >> 16 & 0x8000) | sign * aie::sim::shift_and_round(sign * (bits & 0x7FFFFFFF), 16);
}
