// A bfloat16 for compilers that have none. Arithmetic is done in float, and a value is rounded
// when it is stored: on the host to the nearest, ties to even.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#define NPU_INLINE __attribute__((always_inline)) inline

#ifdef __AIE_ARCH__
// A core converts in its vector unit, by its rounding mode. Only constants go to the nearest.
inline uint16_t npu_round_by_mode(float value);
#endif

struct npu_bfloat16 {
    uint16_t bits;

    npu_bfloat16() = default;
    template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
    NPU_INLINE constexpr npu_bfloat16(T value) : bits(rounded(static_cast<float>(value))) {}
    NPU_INLINE constexpr operator float() const {
        return __builtin_bit_cast(float, uint32_t{bits} << 16);
    }
    NPU_INLINE static constexpr npu_bfloat16 from_bits(uint16_t bits) {
        return __builtin_bit_cast(npu_bfloat16, bits);
    }

    NPU_INLINE constexpr npu_bfloat16 operator-() const { return from_bits(bits ^ 0x8000); }
    NPU_INLINE constexpr npu_bfloat16 &operator+=(float other) { return *this = *this + other; }
    NPU_INLINE constexpr npu_bfloat16 &operator-=(float other) { return *this = *this - other; }
    NPU_INLINE constexpr npu_bfloat16 &operator*=(float other) { return *this = *this * other; }
    NPU_INLINE constexpr npu_bfloat16 &operator/=(float other) { return *this = *this / other; }

  private:
    NPU_INLINE static constexpr uint16_t rounded(float value) {
#ifdef __AIE_ARCH__
        if (!__builtin_is_constant_evaluated() && !__builtin_constant_p(value))
            return npu_round_by_mode(value);
#endif
        return nearest(value);
    }
    NPU_INLINE static constexpr uint16_t nearest(float value) {
        uint32_t whole = __builtin_bit_cast(uint32_t, value);
        uint32_t is_nan = value != value;
        return (whole + (1 - is_nan) * (0x7FFF + (whole >> 16 & 1))) >> 16 | is_nan << 6;
    }
};

template <> struct std::numeric_limits<npu_bfloat16> : std::numeric_limits<float> {
    static constexpr int digits = 8, digits10 = 2, max_digits10 = 4;
    static constexpr npu_bfloat16 min() { return npu_bfloat16::from_bits(0x0080); }
    static constexpr npu_bfloat16 max() { return npu_bfloat16::from_bits(0x7F7F); }
    static constexpr npu_bfloat16 lowest() { return npu_bfloat16::from_bits(0xFF7F); }
    static constexpr npu_bfloat16 epsilon() { return npu_bfloat16::from_bits(0x3C00); }
    static constexpr npu_bfloat16 denorm_min() { return npu_bfloat16::from_bits(0x0001); }
    static constexpr npu_bfloat16 infinity() { return npu_bfloat16::from_bits(0x7F80); }
    static constexpr npu_bfloat16 quiet_NaN() { return npu_bfloat16::from_bits(0x7FC0); }
};
