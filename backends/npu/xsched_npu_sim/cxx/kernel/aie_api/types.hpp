// The types of a lane, and the tags that choose an accumulator.
#pragma once

#include "../../common/npu_bfloat16.hpp"

#include <stddef.h>

using bfloat16 = npu_bfloat16;
using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;

template <typename Part> struct npu_complex {
    Part real, imag;

    template <typename Other> NPU_INLINE constexpr operator npu_complex<Other>() const {
        return {Other(real), Other(imag)};
    }
    NPU_INLINE constexpr bool operator==(const npu_complex &other) const {
        return (real == other.real) & (imag == other.imag);
    }
    NPU_INLINE constexpr npu_complex operator-() const { return {Part(-real), Part(-imag)}; }
    NPU_INLINE constexpr npu_complex operator+(npu_complex other) const {
        return {Part(real + other.real), Part(imag + other.imag)};
    }
    NPU_INLINE constexpr npu_complex operator-(npu_complex other) const { return *this + -other; }
    NPU_INLINE constexpr npu_complex operator*(npu_complex other) const {
        return {Part(real * other.real - imag * other.imag),
                Part(real * other.imag + imag * other.real)};
    }
    NPU_INLINE constexpr npu_complex operator*(Part scale) const {
        return {Part(real * scale), Part(imag * scale)};
    }
    NPU_INLINE friend constexpr npu_complex operator*(Part scale, npu_complex z) {
        return z * scale;
    }
    NPU_INLINE constexpr npu_complex &operator+=(npu_complex z) { return *this = *this + z; }
    NPU_INLINE constexpr npu_complex &operator-=(npu_complex z) { return *this = *this - z; }
    NPU_INLINE constexpr npu_complex &operator*=(npu_complex z) { return *this = *this * z; }
};
using cint16 = npu_complex<int16>;
using cint32 = npu_complex<int32>;
using cbfloat16 = npu_complex<bfloat16>;
using cfloat = npu_complex<float>;
using cint16_t = cint16;
using cint32_t = cint32;
using cfloat_t = cfloat;

// To Chess this is a block of eight values. To Peano it only marks where blocks start, so a pointer
// to it counts in bytes. A kernel that is meant for Chess is compiled with gcc.FOR_CHESS.
struct bfp16ebs8 {
#ifdef NPU_FOR_CHESS
    uint8_t bytes[9];
#endif
};

// These are not simulated. They are declared so that a vector of them is refused by name.
struct bfp16ebs16 {};
struct int4 {};
struct uint4 {};
using int4_t = int4;
using uint4_t = uint4;

struct acc32 {
    using lane = int32_t;
};
struct acc64 {
    using lane = int64_t;
};
struct accfloat {
    using lane = float;
};
struct cacc64 {
    using lane = npu_complex<int64_t>;
};
struct caccfloat {
    using lane = cfloat;
};
struct accauto {};
// A tag gives the least width, and the hardware takes the next that it has.
using acc16 = acc32;
using acc24 = acc32;
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;
using cacc32 = cacc64;
using cacc40 = cacc64;
using cacc48 = cacc64;
using cacc56 = cacc64;

enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };

namespace aie {

template <typename T> inline constexpr unsigned native_vector_length_v = 64 / sizeof(T);
template <typename Tag>
    requires requires { typename Tag::lane; }
inline constexpr unsigned native_vector_length_v<Tag> = 64 / sizeof(typename Tag::lane);

template <typename T, unsigned N = native_vector_length_v<T>> struct vector;
template <typename Tag, unsigned N> struct accum;
template <typename T, unsigned N> struct block_vector;
template <unsigned N> struct mask;

} // namespace aie
