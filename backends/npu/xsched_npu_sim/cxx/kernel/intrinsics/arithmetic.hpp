// The intrinsics that compute, in terms of the API's operations.
#pragma once

#include "registers.hpp"

using aie::add, aie::sub, aie::max, aie::min, aie::neg;

template <aie::Vector V> NPU_INLINE V band(const V &a, const V &b) { return aie::bit_and(a, b); }
template <aie::Vector V> NPU_INLINE V bor(const V &a, const V &b) { return aie::bit_or(a, b); }
template <aie::Vector V> NPU_INLINE V bxor(const V &a, const V &b) { return aie::bit_xor(a, b); }

// Into an accumulator: ups is "upshift", with s for short lanes and l for long ones.
#define NPU_WIDEN(name, Tag)                                                                       \
    template <aie::Vector V>                                                                       \
    NPU_INLINE auto name(const V &v, int shift = 0, bool is_signed = V::is_signed()) {             \
        return aie::from_vector<Tag>(aie::op_sign(v, is_signed), shift);                           \
    }
NPU_WIDEN(ups, accfloat)
NPU_WIDEN(ups_to_v16accfloat, accfloat)
NPU_WIDEN(ups_to_v32accfloat, accfloat)
NPU_WIDEN(sups, acc32)
NPU_WIDEN(ups_to_v16acc32, acc32)
NPU_WIDEN(ups_to_v32acc32, acc32)
NPU_WIDEN(lups, acc64)
NPU_WIDEN(ups_to_v16acc64, acc64)
#undef NPU_WIDEN

// Out of one: srs is "shift, round and saturate", to a quarter of the width or to half of it.
#define NPU_NARROW(name, ...)                                                                      \
    template <aie::Accum Sum, typename T = __VA_ARGS__>                                            \
    NPU_INLINE auto name(const Sum &sum, int shift = 0, bool is_signed = !std::is_unsigned_v<T>) { \
        return sum.template to_vector_sign<T>(is_signed, shift);                                   \
    }
#define NPU_NARROW_TO(N, T) NPU_NARROW(to_v##N##T, T) NPU_NARROW(srs_to_v##N##T, T)
NPU_NARROW(ssrs, aie::sim::resized<int8, Sum::accum_bits() / 32>)
NPU_NARROW(lsrs, aie::sim::resized<int8, Sum::accum_bits() / 16>)
NPU_NARROW(to_v64bfp16ebs8, bfp16ebs8)
NPU_NARROW_TO(16, bfloat16)
NPU_NARROW_TO(32, bfloat16)
NPU_NARROW_TO(32, int8)
NPU_NARROW_TO(32, uint8)
NPU_NARROW_TO(16, int16)
NPU_NARROW_TO(16, uint16)
NPU_NARROW_TO(32, int16)
NPU_NARROW_TO(32, uint16)
NPU_NARROW_TO(16, int32)
#undef NPU_NARROW_TO
#undef NPU_NARROW

template <aie::Vector V> NPU_INLINE auto bfloat16_to_int(const V &v, int shift) {
    return aie::to_fixed_floor<int32>(v, shift);
}

#define NPU_PRODUCTS(lanes)                                                                        \
    template <aie::Vector V> NPU_INLINE auto mul_elem_##lanes(const V &a, const V &b) {            \
        return aie::mul(a, b);                                                                     \
    }                                                                                              \
    template <aie::Vector V, aie::Accum Sum>                                                       \
    NPU_INLINE Sum mac_elem_##lanes(const V &a, const V &b, const Sum &sum) {                      \
        return aie::mac(sum, a, b);                                                                \
    }                                                                                              \
    template <aie::Vector V, aie::Accum Sum>                                                       \
    NPU_INLINE Sum msc_elem_##lanes(const V &a, const V &b, const Sum &sum) {                      \
        return aie::msc(sum, a, b);                                                                \
    }
NPU_PRODUCTS(16)
NPU_PRODUCTS(32)
NPU_PRODUCTS(64)
#undef NPU_PRODUCTS

// Lane i gains the products of lanes i and of lanes 16 + i.
template <aie::Vector V, typename Sum>
NPU_INLINE auto mac_elem_16_2(const V &a, const V &b, const Sum &sum) {
    if constexpr (V::is_floating_point())
        aie::sim::repeat(
            16, NPU_LANE(i) {
                if (a[i] * b[i] != 0 && a[16 + i] * b[16 + i] != 0)
                    npu_core_warn(aie::sim::order_of_sums);
            });
    auto index = NPU_TERM(16 * term + i);
    return aie::sim::sum_products(aie::sim::directed<false>(sum), 2, a, index, b, index);
}
template <aie::Vector V, aie::Accum Sum>
NPU_INLINE Sum msc_elem_16_2(const V &a, const V &b, const Sum &sum) {
    return mac_elem_16_2(a, b, aie::op_sub(sum));
}
template <aie::Vector V> NPU_INLINE auto mul_elem_16_2(const V &a, const V &b) {
    return mac_elem_16_2(a, b, std::conditional_t<V::is_floating_point(), v16accfloat, v16acc64>());
}

template <aie::Vector V, aie::Accum Sum>
NPU_INLINE Sum mac_4x8_8x4(const V &a, const V &b, Sum sum) {
    aie::sim::multiply_matrices<4, 8, 4>(sum, a, b);
    return sum;
}
template <aie::Vector V, typename Sum = v16accfloat>
NPU_INLINE Sum mul_4x8_8x4(const V &a, const V &b) {
    return mac_4x8_8x4(a, b, Sum());
}

// sum + A B', for matrices of 8 x 8. The sum may be anything that converts to an accumulator.
template <typename T = bfp16ebs8, typename Tag = accfloat>
NPU_INLINE auto mac_8x8_8x8T(const aie::block_vector<T, 64> &a, const aie::block_vector<T, 64> &b,
                             const std::type_identity_t<aie::accum<Tag, 64>> &sum) {
    return aie::sim::block_product(sum, a, b);
}
template <typename T>
NPU_INLINE auto mul_8x8_8x8T(const aie::block_vector<T, 64> &a, const aie::block_vector<T, 64> &b) {
    return mac_8x8_8x8T(a, b, {});
}

// Eight reads of 64 bits from a table that is laid out as aie::lut<4, ...>. An address counts the
// table's repeats, and the entry that it names comes first in its 64 bits.
template <aie::Vector Addresses, aie::Vector V>
NPU_INLINE void load_lut_int8(const void *table, const void *, const Addresses &addresses,
                              V &entries) {
    using Entries = aie::vector<uint16, sizeof(V) / 2>;
    aie::sim::charge_lookups(8);
    entries = V(aie::sim::generate<Entries>(NPU_LANE(i) {
        unsigned entry = addresses[i / 4] / 4, place = entry / 8 * 8 + (entry + i % 4) % 8;
        return aie::sim::read_table<uint16>(table, 2 * place);
    }));
}
template <aie::Vector Addresses, aie::Vector V>
NPU_INLINE void load_lut_2x_int8(const void *table, const void *copy, const Addresses &addresses,
                                 V &low, V &high) {
    load_lut_int8(table, copy, addresses, low);
    load_lut_int8(table, copy, addresses.template extract<8>(1), high);
}
