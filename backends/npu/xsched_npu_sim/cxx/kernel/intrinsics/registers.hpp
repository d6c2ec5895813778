// The compilers' own vector types, and the intrinsics that fill them or move their lanes.
#pragma once

#include "../aie_api/aie.hpp"

// A scalar in every lane, or a short vector again and again.
template <aie::sim::Lanes V, typename Pattern> NPU_INLINE V npu_repeated(const Pattern &pattern) {
    if constexpr (aie::sim::Lanes<Pattern>) {
        return pattern.template grow_replicate<V::size()>();
    } else {
        auto value = aie::sim::lane_type<V>(pattern);
        return aie::sim::generate<V>(NPU_LANE(i) { return value; });
    }
}

// These types are the API's here, so the API's functions serve for both. Every function depends on
// a template argument, so that a kernel does not pay to compile the types that it does not use.
#define NPU_TYPE(Kind, T, N)                                                                       \
    using v##N##T = aie::Kind<T, N>;                                                               \
    template <typename V = v##N##T> NPU_INLINE V undef_v##N##T() { return {}; }                    \
    template <typename V = v##N##T> NPU_INLINE V broadcast_zero_to_v##N##T() { return {}; }        \
    template <typename V = v##N##T> NPU_INLINE V broadcast_one_to_v##N##T() {                      \
        return npu_repeated<V>(1);                                                                 \
    }                                                                                              \
    template <typename Pattern> NPU_INLINE auto broadcast_to_v##N##T(Pattern pattern) {            \
        return npu_repeated<v##N##T>(pattern);                                                     \
    }                                                                                              \
    template <typename V> NPU_INLINE auto extract_v##N##T(const V &whole, int index) {             \
        return whole.template extract<N>(index);                                                   \
    }                                                                                              \
    template <typename V> NPU_INLINE auto set_v##N##T(int index, const V &part) {                  \
        return part.template grow<N>(index);                                                       \
    }
#define NPU_TYPES(Kind, T, a, b, c, d)                                                             \
    NPU_TYPE(Kind, T, a) NPU_TYPE(Kind, T, b) NPU_TYPE(Kind, T, c) NPU_TYPE(Kind, T, d)
NPU_TYPES(vector, int8, 16, 32, 64, 128)
NPU_TYPES(vector, uint8, 16, 32, 64, 128)
NPU_TYPES(vector, int16, 8, 16, 32, 64)
NPU_TYPES(vector, uint16, 8, 16, 32, 64)
NPU_TYPES(vector, bfloat16, 8, 16, 32, 64)
NPU_TYPES(vector, int32, 4, 8, 16, 32)
NPU_TYPES(vector, uint32, 4, 8, 16, 32)
NPU_TYPES(vector, float, 4, 8, 16, 32)
NPU_TYPES(vector, cint16, 4, 8, 16, 32)
NPU_TYPES(vector, cint32, 2, 4, 8, 16)
NPU_TYPES(accum, accfloat, 8, 16, 32, 64)
NPU_TYPES(accum, acc32, 8, 16, 32, 64)
NPU_TYPES(accum, acc64, 4, 8, 16, 32)
NPU_TYPE(vector, int16, 4)
NPU_TYPE(vector, bfloat16, 4)
#undef NPU_TYPES
#undef NPU_TYPE
using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v128bfp16ebs8 = aie::block_vector<bfp16ebs8, 128>;

using aie::concat;

template <typename V = v32bfloat16> NPU_INLINE V broadcast_zero_bfloat16() { return {}; }
#define NPU_BROADCAST(name, Lane)                                                                  \
    template <typename T = Lane> NPU_INLINE auto broadcast_##name(Lane value) {                    \
        return aie::broadcast<T>(value);                                                           \
    }
NPU_BROADCAST(bfloat16, bfloat16)
NPU_BROADCAST(s8, int8)
NPU_BROADCAST(u8, uint8)
NPU_BROADCAST(s16, int16)
NPU_BROADCAST(u16, uint16)
NPU_BROADCAST(s32, int32)
NPU_BROADCAST(u32, uint32)
#undef NPU_BROADCAST

template <aie::sim::Lanes V> NPU_INLINE auto extract_elem(const V &v, int index) {
    return v[index];
}
template <aie::sim::Lanes V> NPU_INLINE auto ext_elem(const V &v, int index) { return v[index]; }
template <aie::sim::Lanes V> NPU_INLINE V upd_elem(V v, int index, aie::sim::lane_type<V> value) {
    v[index] = value;
    return v;
}
template <aie::sim::Lanes V, typename Part> NPU_INLINE V insert(V v, int index, const Part &part) {
    if constexpr (aie::sim::Lanes<Part>)
        return v.insert(index, part);
    else
        return upd_elem(v, index, part);
}

template <aie::sim::Lanes V> NPU_INLINE V shift(const V &low, const V &high, unsigned lanes) {
    return aie::shuffle_down_fill(low, high, lanes);
}
template <aie::sim::Lanes V> NPU_INLINE V shift_bytes(const V &low, const V &high, unsigned bytes) {
    return V(shift(aie::vector_cast<uint8>(low), aie::vector_cast<uint8>(high), bytes));
}

// Tb_RxC transposes a matrix of R x C elements of b bits. Where that takes both operands, _lo and
// _hi choose a half of the result.
struct npu_shuffle_mode {
    unsigned bits, rows, columns, half;
};
#define NPU_MODE(name, ...)                                                                        \
    inline constexpr npu_shuffle_mode name{__VA_ARGS__}, shuffle_##name = name;
#define NPU_WHOLE(b, R, C) NPU_MODE(T##b##_##R##x##C, b, R, C, 0)
#define NPU_HALVES(b, R, C)                                                                        \
    NPU_MODE(T##b##_##R##x##C##_lo, b, R, C, 0) NPU_MODE(T##b##_##R##x##C##_hi, b, R, C, 1)
#define NPU_BOTH_WAYS(MODE, b, R, C) MODE(b, R, C) MODE(b, C, R)
// clang-format off
NPU_BOTH_WAYS(NPU_HALVES, 8, 2, 64) NPU_BOTH_WAYS(NPU_HALVES, 16, 2, 32)
NPU_BOTH_WAYS(NPU_HALVES, 16, 4, 16) NPU_BOTH_WAYS(NPU_HALVES, 32, 2, 16)
NPU_BOTH_WAYS(NPU_HALVES, 32, 4, 8) NPU_BOTH_WAYS(NPU_HALVES, 64, 2, 8)
NPU_BOTH_WAYS(NPU_HALVES, 128, 2, 4) NPU_HALVES(256, 2, 2)
NPU_BOTH_WAYS(NPU_WHOLE, 8, 4, 16) NPU_BOTH_WAYS(NPU_WHOLE, 16, 4, 8)
NPU_BOTH_WAYS(NPU_WHOLE, 16, 2, 16) NPU_WHOLE(8, 8, 8) NPU_WHOLE(32, 4, 4);
// clang-format on
#undef NPU_BOTH_WAYS
#undef NPU_HALVES
#undef NPU_WHOLE
#undef NPU_MODE

template <aie::sim::Lanes V> NPU_INLINE V shuffle(const V &a, const V &b, npu_shuffle_mode mode) {
    auto both = aie::vector_cast<uint8>(aie::concat(a, b));
    return V(aie::sim::rearrange<v64uint8>(NPU_LANE(i) {
        unsigned bytes = mode.bits / 8, element = (mode.half * sizeof(V) + i) / bytes;
        return both[(element % mode.rows * mode.columns + element / mode.rows) * bytes + i % bytes];
    }));
}
template <aie::sim::Lanes V> NPU_INLINE V shuffle(const V &a, npu_shuffle_mode mode) {
    return shuffle(a, a, mode);
}
