// Products lane by lane, which go into accumulators.
#pragma once

#include "../aie_api/expr.hpp"
#include "reshape.hpp"

namespace aie {
namespace sim {

inline constexpr const char *products_of_floats =
    "multiplies vectors of float, which the hardware builds from bfloat16 products, so its last "
    "bits may differ";
inline constexpr const char *order_of_sums =
    "adds up floats in one operation, whose inner rounding the simulator does not match, so the "
    "hardware's last bits may differ";

template <typename A, typename B> constexpr auto default_tag() {
    if constexpr (Floating<A> || Floating<B>)
        return std::conditional_t<Complex<A> || Complex<B>, caccfloat, accfloat>();
    else if constexpr (Complex<A> || Complex<B>)
        return cacc64();
    else
        return std::conditional_t<(sizeof(A) > 2 || sizeof(B) > 2), acc64, acc32>();
}
// Older kernels say accfloat for products of any type.
template <typename Tag, typename A, typename B>
using tag_for = std::conditional_t<std::is_same_v<Tag, accauto> || std::is_same_v<Tag, accfloat>,
                                   decltype(default_tag<A, B>()), Tag>;

// Charges for products of an A and a B, and says what is wrong with them.
template <typename A, typename B, typename Lane> NPU_INLINE void begin_products(unsigned count) {
    static_assert(Floating<Lane> == (Floating<A> || Floating<B>),
                  "floats need accfloat or caccfloat, and integers an integer accumulator");
    static_assert(Complex<Lane> == (Complex<A> || Complex<B>),
                  "a complex product needs a complex accumulator, and a real one a real");
    if constexpr (std::is_floating_point_v<part_type<A>> || std::is_floating_point_v<part_type<B>>)
        npu_core_warn(products_of_floats);
    else if constexpr (Floating<Lane> && Complex<A> && Complex<B>)
        npu_core_warn(order_of_sums);
    if constexpr (Floating<Lane> && Complex<Lane> && !on_aie2)
        npu_core_warn("multiplies complex floats, which AMD's API does not do on AIE2P");
    charge_products<A, B>(count);
}

// Lane i gains or loses `terms` products. Each is of the lanes left(i, term) of `a` and
// right(i, term) of `b`, and those indices wrap round.
template <typename Sum, bool Subtracts, typename A, typename B, typename Left, typename Right>
NPU_INLINE Sum sum_products(const Directed<Sum, Subtracts> &start, unsigned terms, const A &a,
                            Left left, const B &b, Right right) {
    using Wide = lane_part<Sum>;
    begin_products<factor_type<A>, factor_type<B>, lane_type<Sum>>(Sum::size() * terms);
    return generate<Sum>(NPU_LANE(i) {
        auto sum = flushed(start.sum.lanes[i]);
        for (unsigned term = 0; term < terms; term++) {
            auto product = factor<Wide>(a, left(i, term)) * factor<Wide>(b, right(i, term));
            sum = flushed(Subtracts ? sum - product : sum + product);
        }
        return sum;
    });
}
#define NPU_TERM(index)                                                                            \
    [&]([[maybe_unused]] unsigned i, [[maybe_unused]] unsigned term)                               \
        __attribute__((always_inline)) { return unsigned(index); }

template <typename Start, typename A, typename B>
NPU_INLINE auto sum_product(const Start &start, const A &a, const B &b) {
    constexpr unsigned lanes = decltype(start.sum)::size();
    static_assert(lanes_of<unmodified_type<A>, decltype(start.sum)> == lanes &&
                      lanes_of<unmodified_type<B>, decltype(start.sum)> == lanes,
                  "the operands have different numbers of lanes");
    auto same_lane = NPU_TERM(i);
    return sum_products(start, 1, a, same_lane, b, same_lane);
}

template <typename A, typename B>
inline constexpr unsigned lanes_of_product = lanes_of<unmodified_type<A>, unmodified_type<B>>;
template <typename Tag, typename A, typename B, unsigned N = lanes_of_product<A, B>>
using product_type = accum<tag_for<Tag, factor_type<A>, factor_type<B>>, N>;

} // namespace sim

template <typename Sum, typename A, typename B>
NPU_INLINE auto mac(const Sum &sum, const A &a, const B &b) {
    if constexpr (sim::Floating<Sum>)
        return Sum(sum + a * b);
    else
        return sim::sum_product(sim::directed<false>(sum), a, b);
}
template <typename Sum, typename A, typename B>
NPU_INLINE auto msc(const Sum &sum, const A &a, const B &b) {
    if constexpr (sim::Floating<Sum>)
        return Sum(sum - a * b);
    else
        return sim::sum_product(sim::directed<true>(sum), a, b);
}
template <typename Tag = accauto, typename A, typename B>
    requires(sim::lanes_of_product<A, B> > 0)
NPU_INLINE auto mul(const A &a, const B &b) {
    return mac(sim::product_type<Tag, A, B>(), a, b);
}
template <sim::Floating A, sim::Floating B> NPU_INLINE auto mul(A a, B b) {
    return std::conditional_t<(sizeof(A) >= sizeof(B)), A, B>(a * b);
}
template <typename Tag = accauto, typename A, typename B>
NPU_INLINE auto negmul(const A &a, const B &b) {
    return msc(sim::product_type<Tag, A, B>(), a, b);
}
template <typename Tag = accauto, Vector V> NPU_INLINE auto mul_square(const V &v) {
    return mul<Tag>(v, v);
}
template <typename Sum, Vector V> NPU_INLINE auto mac_square(const Sum &sum, const V &v) {
    return mac(sum, v, v);
}
template <typename Sum, Vector V> NPU_INLINE auto msc_square(const Sum &sum, const V &v) {
    return msc(sum, v, v);
}

template <ComplexElem T> NPU_INLINE sim::part_type<T> abs_square(T z) {
    return z.real * z.real + z.imag * z.imag;
}
template <typename To = void, ComplexVector V>
NPU_INLINE auto abs_square(const V &v, int shift = 0) {
    using Default = std::conditional_t<V::is_floating_point(), float, int32>;
    return mac_square(mul_square(real(v)), imag(v))
        .template to_vector<std::conditional_t<std::is_void_v<To>, Default, To>>(shift);
}

// A weighted sum of vectors, whose weights are the lanes of `weights` from `first` on.
template <unsigned N, int Step = 1, typename Sum, Vector Weights, Vector... Vectors>
NPU_INLINE auto accumulate(const Sum &start, const Weights &weights, unsigned first,
                           const Vectors &...vectors) {
    if constexpr (sim::on_aie2 && Weights::is_floating_point() && sizeof...(Vectors) > 1)
        npu_core_warn(sim::order_of_sums);
    auto running = sim::directed<false>(start);
    ((running.sum = mac(running, weights[first], vectors), first += Step), ...);
    return running.sum;
}
template <unsigned N, int Step = 1, typename Tag = accauto, Vector Weights, Vector V,
          Vector... Vectors>
NPU_INLINE auto accumulate(const Weights &weights, unsigned first, const V &v,
                           const Vectors &...rest) {
    return accumulate<N, Step>(sim::product_type<Tag, Weights, V, N>(), weights, first, v, rest...);
}
// Since 2024 the tag comes second.
template <unsigned N, AccumElemBaseType Tag, typename... Arguments>
NPU_INLINE auto accumulate(const Arguments &...arguments) {
    return accumulate<N, 1, Tag>(arguments...);
}

} // namespace aie
