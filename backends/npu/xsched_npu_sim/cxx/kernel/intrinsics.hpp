// What AMD's compilers give a kernel with no #include: types, intrinsics and annotations.
// The stand-in compiler puts this file before every C++ source.
#pragma once
#ifdef __cplusplus

#include "aie_api/aie.hpp"

#include <cassert>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tuple>

// Hints to AMD's compilers, which change no result.
#define restrict __restrict
#define chess_prepare_for_pipelining
#define chess_flatten_loop
#define chess_loop_range(...)
#define chess_loop_count(...)
#define chess_unroll_loop(...)
#define chess_storage(...)
#define chess_separator_scheduler(...)
#define chess_memory_fence()
#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d

NPU_INLINE void event0() { npu_core_event(0); }
NPU_INLINE void event1() { npu_core_event(1); }

NPU_INLINE void set_sat() { aie::set_saturation(aie::saturation_mode::saturate); }
NPU_INLINE void set_symsat() { aie::set_saturation(aie::saturation_mode::symmetric); }
NPU_INLINE void clr_sat() { aie::set_saturation(aie::saturation_mode::none); }
enum {
    rnd_floor,
    rnd_ceil,
    rnd_sym_floor,
    rnd_sym_ceil,
    rnd_neg_inf = 8,
    rnd_pos_inf,
    rnd_sym_zero,
    rnd_sym_inf,
    rnd_conv_even,
    rnd_conv_odd
};
NPU_INLINE void set_rnd(unsigned mode) { aie::set_rounding(aie::rounding_mode(mode)); }

// The compiler's own vector types are the API's here, so the API's functions serve for both.
#define NPU_TYPE(Kind, T, N)                                                                       \
    using v##N##T = aie::Kind<T, N>;                                                               \
    template <typename = void> NPU_INLINE v##N##T undef_v##N##T() { return {}; }                   \
    template <typename = void> NPU_INLINE v##N##T broadcast_zero_to_v##N##T() { return {}; }       \
    template <typename = void>                                                                     \
    NPU_INLINE v##N##T broadcast_to_v##N##T(aie::sim::lane_type<v##N##T> value) {                  \
        return aie::sim::generate<v##N##T>(NPU_LANE(i) { return value; });                         \
    }                                                                                              \
    template <typename V = v##N##T> NPU_INLINE V broadcast_one_to_v##N##T() {                      \
        return broadcast_to_v##N##T<V>(1);                                                         \
    }                                                                                              \
    template <typename V> NPU_INLINE v##N##T extract_v##N##T(const V &whole, int index) {          \
        return whole.template extract<N>(index);                                                   \
    }                                                                                              \
    template <typename V> NPU_INLINE v##N##T set_v##N##T(int index, const V &part) {               \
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
NPU_TYPES(accum, accfloat, 8, 16, 32, 64)
NPU_TYPES(accum, acc32, 8, 16, 32, 64)
NPU_TYPES(accum, acc64, 4, 8, 16, 32)
#undef NPU_TYPES
#undef NPU_TYPE

using aie::add, aie::sub, aie::max, aie::min, aie::neg, aie::concat;

template <typename V = v32bfloat16> NPU_INLINE V broadcast_zero_bfloat16() { return {}; }
template <typename T = bfloat16> NPU_INLINE auto broadcast_bfloat16(bfloat16 value) {
    return aie::broadcast<T>(value);
}

template <aie::sim::Lanes V> NPU_INLINE V band(const V &a, const V &b) {
    return aie::bit_and(a, b);
}
template <aie::sim::Lanes V> NPU_INLINE V bor(const V &a, const V &b) { return aie::bit_or(a, b); }
template <aie::sim::Lanes V> NPU_INLINE V bxor(const V &a, const V &b) {
    return aie::bit_xor(a, b);
}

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
    return V(shift(low.template cast_to<uint8>(), high.template cast_to<uint8>(), bytes));
}

// Tb_RxC transposes a matrix of R x C elements of b bits. Where that takes both operands, _lo and
// _hi choose a half of the result.
struct npu_shuffle_mode {
    unsigned bits, rows, columns, half;
};
#define NPU_WHOLE(b, R, C) inline constexpr npu_shuffle_mode T##b##_##R##x##C{b, R, C, 0};
#define NPU_HALVES(b, R, C)                                                                        \
    inline constexpr npu_shuffle_mode T##b##_##R##x##C##_lo{b, R, C, 0},                           \
        T##b##_##R##x##C##_hi{b, R, C, 1};
#define NPU_BOTH_WAYS(MODE, b, R, C) MODE(b, R, C) MODE(b, C, R)
// clang-format off
NPU_BOTH_WAYS(NPU_HALVES, 8, 2, 64) NPU_BOTH_WAYS(NPU_HALVES, 16, 2, 32)
NPU_BOTH_WAYS(NPU_HALVES, 16, 4, 16) NPU_BOTH_WAYS(NPU_HALVES, 32, 2, 16)
NPU_BOTH_WAYS(NPU_HALVES, 32, 4, 8) NPU_BOTH_WAYS(NPU_HALVES, 64, 2, 8)
NPU_BOTH_WAYS(NPU_HALVES, 128, 2, 4) NPU_HALVES(256, 2, 2)
NPU_BOTH_WAYS(NPU_WHOLE, 8, 4, 16) NPU_BOTH_WAYS(NPU_WHOLE, 16, 4, 8)
NPU_BOTH_WAYS(NPU_WHOLE, 16, 2, 16) NPU_WHOLE(8, 8, 8) NPU_WHOLE(32, 4, 4)
// clang-format on
#undef NPU_BOTH_WAYS
#undef NPU_HALVES
#undef NPU_WHOLE

                        template <aie::sim::Lanes V>
                        NPU_INLINE V shuffle(const V &a, const V &b, npu_shuffle_mode mode) {
    auto both = aie::concat(a, b).template cast_to<uint8>();
    return V(aie::sim::rearrange<v64uint8>(NPU_LANE(i) {
        unsigned bytes = mode.bits / 8, element = (mode.half * sizeof(V) + i) / bytes;
        return both[(element % mode.rows * mode.columns + element / mode.rows) * bytes + i % bytes];
    }));
}
template <aie::sim::Lanes V> NPU_INLINE V shuffle(const V &a, npu_shuffle_mode mode) {
    return shuffle(a, a, mode);
}

template <unsigned N> NPU_INLINE auto to_v16bfloat16(const aie::accum<accfloat, N> &sum) {
    return sum.template to_vector<bfloat16>();
}
template <unsigned N> NPU_INLINE auto to_v32bfloat16(const aie::accum<accfloat, N> &sum) {
    return sum.template to_vector<bfloat16>();
}
template <aie::sim::Lanes V> NPU_INLINE v16accfloat ups_to_v16accfloat(const V &v) { return v; }
template <aie::sim::Lanes V> NPU_INLINE v32accfloat ups_to_v32accfloat(const V &v) { return v; }

// Always rounds down, whatever the mode.
template <aie::sim::Lanes V> NPU_INLINE v16int32 bfloat16_to_int(const V &v, int shift) {
    return aie::sim::compute<v16int32>(NPU_LANE(i) {
        double below = __builtin_floor(__builtin_ldexp(v[i], shift));
        return __builtin_fmax(INT32_MIN, __builtin_fmin(below, INT32_MAX));
    });
}

template <aie::sim::Lanes V> NPU_INLINE auto mul_elem_64(const V &a, const V &b) {
    return aie::mul(a, b);
}
// Lane i gains the products of lanes i and of lanes 16 + i.
template <aie::sim::Lanes V>
NPU_INLINE v16accfloat mac_elem_16_2(const V &a, const V &b, const v16accfloat &sum) {
    return aie::sim::sum_products<bfloat16, bfloat16>(sum, 2, NPU_TERM(a[16 * term + i]),
                                                      NPU_TERM(b[16 * term + i]));
}
template <aie::sim::Lanes V> NPU_INLINE v16accfloat mul_elem_16_2(const V &a, const V &b) {
    return mac_elem_16_2(a, b, {});
}

// The cascade: a stream of 512-bit words from one core to its neighbour.
template <aie::sim::Lanes V> NPU_INLINE void put_mcd(const V &word) {
    static_assert(sizeof word == NPU_CASCADE_BYTES);
    npu_core_put_cascade(&word);
}
#define NPU_GET_CASCADE(Word)                                                                      \
    NPU_INLINE Word get_scd_##Word() {                                                             \
        Word word;                                                                                 \
        npu_core_get_cascade(&word);                                                               \
        return word;                                                                               \
    }
NPU_GET_CASCADE(v64int8)
NPU_GET_CASCADE(v32int16)
NPU_GET_CASCADE(v16int32)
NPU_GET_CASCADE(v32bfloat16)
NPU_GET_CASCADE(v16acc32)
NPU_GET_CASCADE(v16accfloat)
#undef NPU_GET_CASCADE

#endif
