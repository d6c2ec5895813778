// Comparisons, which give a mask, and the choice of lanes by one.
#pragma once

#include "../aie_api/mask.hpp"
#include "arithmetic.hpp"

namespace aie {
namespace sim {

// AMD does not publish how the vector unit orders NaNs, or 0 and -0.
template <typename Wide> NPU_INLINE void check_order(Wide x, Wide y) {
    if constexpr (Floating<Wide>)
        if (__builtin_isunordered(x, y) || (x == y && __builtin_signbit(x) != __builtin_signbit(y)))
            npu_core_warn("compares a NaN, or 0 with -0, for which the hardware may differ");
}

} // namespace sim

// Complex lanes are equal if both of their parts are.
#define NPU_COMPARISON(name, takes_complex, sign)                                                  \
    template <typename A, typename B>                                                              \
        requires(sim::lanes_of<A, B> > 0)                                                          \
    NPU_INLINE auto name(const A &a, const B &b) {                                                 \
        using V = sim::result_of<A, B>;                                                            \
        static_assert(takes_complex || V::is_real(), #name " takes no complex numbers");           \
        sim::charge_vector(sizeof(V), V::size());                                                  \
        return sim::generate<mask<V::size()>>(NPU_LANE(i) {                                        \
            constexpr unsigned parts = sim::parts_in<sim::lane_type<V>>;                           \
            bool holds = true;                                                                     \
            for (unsigned part = parts * i; part < parts * (i + 1); part++) {                      \
                auto x = sim::operand<V>(a, part), y = sim::operand<V>(b, part);                   \
                sim::check_order(x, y);                                                            \
                holds &= x sign y;                                                                 \
            }                                                                                      \
            return holds;                                                                          \
        });                                                                                        \
    }                                                                                              \
    template <sim::Floating T> NPU_INLINE bool name(T a, T b) { return a sign b; }
NPU_COMPARISON(lt, false, <)
NPU_COMPARISON(le, false, <=)
NPU_COMPARISON(gt, false, >)
NPU_COMPARISON(ge, false, >=)
NPU_COMPARISON(eq, true, ==)
#undef NPU_COMPARISON

template <typename A, typename B> NPU_INLINE auto neq(const A &a, const B &b) {
    if constexpr (sim::lanes_of<A, B> > 0)
        return ~eq(a, b);
    else
        return !eq(a, b);
}
template <typename A, typename B> NPU_INLINE bool equal(const A &a, const B &b) {
    return eq(a, b).full();
}
template <typename A, typename B> NPU_INLINE bool not_equal(const A &a, const B &b) {
    return !equal(a, b);
}
template <Elem T, Vector V> NPU_INLINE bool contains(T value, const V &v) {
    return !eq(v, value).empty();
}

template <typename A, typename B, unsigned N>
NPU_INLINE auto select(const A &if_clear, const B &if_set, const mask<N> &choice) {
    using T = sim::lane_type<sim::result_of<A, B>>;
    return sim::rearrange<vector<T, N>>(NPU_LANE(i) {
        return choice.lanes[i] ? T(sim::lane(if_set, i)) : T(sim::lane(if_clear, i));
    });
}

// In both, the mask is set where `b` is taken.
template <RealVector V> NPU_INLINE auto max_cmp(const V &a, const V &b) {
    return std::tuple(max(a, b), lt(a, b));
}
template <RealVector V> NPU_INLINE auto min_cmp(const V &a, const V &b) {
    return std::tuple(min(a, b), ge(a, b));
}

} // namespace aie
