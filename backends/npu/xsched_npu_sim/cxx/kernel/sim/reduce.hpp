// Reductions of a vector to one number. Each step combines the two halves of what is left.
#pragma once

#include "multiply.hpp"

namespace aie {
namespace sim {

template <unsigned Left, Lanes V> NPU_INLINE auto add_halves(const V &v) {
    constexpr unsigned half = V::size() / 2;
    if constexpr (V::size() <= Left)
        return v;
    else
        return add_halves<Left>(add(v.template extract<half>(0), v.template extract<half>(1)));
}

// Floats are added at full precision, and rounded once. AMD's order of additions is ours up to 32
// lanes, except for bfloat16 on AIE2.
template <typename T, typename Tag, unsigned N>
NPU_INLINE T add_floats(const accum<Tag, N> &terms) {
    T total = add_halves<1>(terms).template to_vector<T>().lanes[0];
    if constexpr (N > 32 || (on_aie2 && std::is_same_v<T, bfloat16>))
        repeat(
            parts_in<T>, NPU_LANE(which) {
                double exact = 0;
                for (unsigned i = 0; i < N; i++) exact += part(terms, i * parts_in<T> + which);
                if (narrow_float<part_type<T>>(exact) != part(total, which))
                    npu_core_warn(order_of_sums);
            });
    return total;
}

} // namespace sim

// Narrow integers wrap round until 128 bits of them are left. Those are added in an accumulator,
// so the saturation mode applies to that last step alone.
template <typename T, unsigned N> NPU_INLINE T reduce_add(const vector<T, N> &v) {
    if constexpr (sim::Floating<T>) {
        return sim::add_floats<T>(accum<sim::tag_for<accauto, T, T>, N>(v));
    } else if constexpr (sizeof(T) <= 2) {
        auto left = sim::add_halves<16 / sizeof(T)>(v);
        return sim::add_halves<1>(accum<acc32, left.size()>(left)).template to_vector<T>().lanes[0];
    } else {
        return sim::add_halves<1>(v).lanes[0];
    }
}
template <sim::Floating T, Accum Sum> NPU_INLINE T reduce_add(const Sum &terms) {
    return sim::add_floats<T>(terms);
}
template <Vector V, typename... Others>
NPU_INLINE V reduce_add_v(const V &v, const Others &...others) {
    return V(reduce_add(v), reduce_add(others)...);
}

#define NPU_REDUCTION(name, combined)                                                              \
    template <typename T, unsigned N> NPU_INLINE T name(const vector<T, N> &v) {                   \
        if constexpr (N == 1) {                                                                    \
            return v.lanes[0];                                                                     \
        } else {                                                                                   \
            auto low = v.template extract<N / 2>(0), high = v.template extract<N / 2>(1);          \
            return name(combined);                                                                 \
        }                                                                                          \
    }
NPU_REDUCTION(reduce_max, max(low, high))
NPU_REDUCTION(reduce_min, min(low, high))
NPU_REDUCTION(reduce_mul, mul(low, high).template to_vector<T>())
#undef NPU_REDUCTION

} // namespace aie
