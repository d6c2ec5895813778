// Reciprocals, roots and other functions of a float or a bfloat16, or of each lane of a vector.
//
// On AIE2, AMD's API computes `inv` and `invsqrt` with ordinary instructions, so those results are
// matched. AIE2P has instructions for them, whose approximations are not published.
#pragma once

#include "convert.hpp"
#include "multiply.hpp"

namespace aie {
namespace sim {

// Each step of an approximation is stored as a T.
template <typename T> NPU_INLINE float stored(float value) {
    return narrow_float<T>(flushed(value));
}

// A first guess from the bits of x, and two steps of Newton's method, the first with tuned
// constants.
template <typename T> NPU_INLINE float approximate_inv(float x) {
    constexpr bool is_float = std::is_same_v<T, float>;
    constexpr float gain = T(1.9395974f), target = 1.436142f;
    constexpr uint32_t bits_of_guess_for_0 = is_float ? 0x7EB53567 : 0x7EB50000;
    if (is_float) npu_core_warn(products_of_floats);
    float guess = __builtin_bit_cast(float, bits_of_guess_for_0 - __builtin_bit_cast(uint32_t, x));
    float negated = stored<T>(-gain * stored<T>(guess * stored<T>(target - x * guess)));
    return -negated * stored<T>(2 + negated * x);
}

// A first guess from the bits of x, and one tuned step of Newton's method.
template <typename T> NPU_INLINE float approximate_invsqrt(float x) {
    constexpr float gain = 0.703952253f, stored_gain = T(gain), target = gain * 2.38924456f;
    if (std::is_same_v<T, float>) npu_core_warn(products_of_floats);
    uint32_t bits = 0x5F1FFFF9 - shift_and_round(__builtin_bit_cast(int32_t, x), 1);
    float guess = stored<T>(__builtin_bit_cast(float, bits));
    return guess * stored<T>(target - stored<T>(stored_gain * x) * stored<T>(guess * guess));
}

template <typename To, typename A, typename Function>
NPU_INLINE auto map_floats(const A &a, Function function) {
    static_assert(Floating<lane_type<A>> && !Complex<lane_type<A>>,
                  "the simulator has this function for float and bfloat16");
    return map_parts<To, A>(NPU_LANE(i) { return narrow_float<To>(function(lane(a, i))); });
}
#define NPU_OF_X(expression) [](float x) __attribute__((always_inline)) { return expression; }

// On AIE2, a scalar float is left to the C library, which is exact.
template <typename A>
inline constexpr bool is_approximated = on_aie2 && (Lanes<A> || std::is_same_v<A, bfloat16>);

#define NPU_APPROXIMATES(name)                                                                     \
    "uses " name ", which the hardware approximates and the simulator computes exactly"

} // namespace sim

template <typename A>
    requires(sim::Lanes<A> || RealElem<A>)
NPU_INLINE auto inv(const A &a) {
    using T = sim::lane_type<A>;
    if constexpr (!sim::on_aie2) npu_core_warn(NPU_APPROXIMATES("inv"));
    if constexpr (sim::is_approximated<A>)
        return sim::map_floats<T>(a, NPU_OF_X(sim::approximate_inv<T>(x)));
    else
        return sim::map_floats<T>(a, NPU_OF_X(1 / x));
}

template <typename A>
    requires(sim::Lanes<A> || RealElem<A>)
NPU_INLINE auto invsqrt(const A &a) {
    using T = sim::lane_type<A>;
    if constexpr (!sim::on_aie2) npu_core_warn(NPU_APPROXIMATES("invsqrt"));
    if constexpr (sim::is_approximated<A>)
        return sim::map_floats<T>(a, NPU_OF_X(sim::approximate_invsqrt<T>(x)));
    else
        return sim::map_floats<T>(a, NPU_OF_X(1 / __builtin_sqrtf(x)));
}

template <typename A>
    requires(sim::Lanes<A> || RealElem<A>)
NPU_INLINE auto sqrt(const A &a) {
    if constexpr (!sim::on_aie2) npu_core_warn(NPU_APPROXIMATES("sqrt"));
    return sim::map_floats<sim::lane_type<A>>(a, NPU_OF_X(__builtin_sqrtf(x)));
}

#define NPU_ONLY_ON_AIE2P(name)                                                                    \
    template <typename To = bfloat16, typename A>                                                  \
        requires(sim::Lanes<A> || RealElem<A>)                                                     \
    NPU_INLINE auto name(const A &a) {                                                             \
        npu_core_warn(sim::on_aie2 ? "uses " #name ", which AMD's API does not have for AIE2"      \
                                   : NPU_APPROXIMATES(#name));                                     \
        return sim::map_floats<To>(a, NPU_OF_X(__builtin_##name##f(x)));                           \
    }
NPU_ONLY_ON_AIE2P(tanh)
NPU_ONLY_ON_AIE2P(exp2)
#undef NPU_ONLY_ON_AIE2P
#undef NPU_APPROXIMATES
#undef NPU_OF_X

template <typename A, typename B> NPU_INLINE auto div(const A &a, const B &b) {
    if constexpr (sim::lanes_of<A, B> == 0)
        return float(a) / float(b);
    else if constexpr (sim::Complex<sim::lane_type<B>>)
        return mul(mul(op_conj(b), a).template to_vector<sim::lane_type<A>>(), inv(abs_square(b)));
    else
        return mul(a, inv(b));
}

} // namespace aie
