// Operations on each lane, comparisons and reductions. Either operand may be a scalar.
#pragma once

#include "vector.hpp"

namespace aie {
namespace sim {

// The result of an operation on two operands, and the type in which its lanes are computed.
template <typename A, typename B> using result_of = std::conditional_t<Lanes<A>, A, B>;
template <typename T> using wide = std::conditional_t<Real<T>, float, int64_t>;

template <typename Result, typename Operand>
NPU_INLINE auto operand(const Operand &given, unsigned index) {
    return wide<lane_type<Result>>(lane_type<Result>(lane(given, index)));
}

// A function of a real number, on a scalar or on each lane.
template <typename To, typename A, typename Function>
NPU_INLINE auto map_real(const A &a, Function function) {
    using T = std::conditional_t<std::is_void_v<To>, lane_type<A>, To>;
    static_assert(Real<T> && Real<lane_type<A>>, "the simulator has this for float and bfloat16");
    if constexpr (Lanes<A>)
        return compute<vector<T, A::size()>>(
            NPU_LANE(i) { return narrow_real<T>(function(a.lanes[i])); });
    else
        return T(function(a));
}

} // namespace sim

#define NPU_BINARY(name, expression)                                                               \
    template <typename A, typename B>                                                              \
    requires(sim::lanes_of<A, B> > 0) NPU_INLINE auto name(const A &a, const B &b) {               \
        using Result = sim::result_of<A, B>;                                                       \
        using T = sim::lane_type<Result>;                                                          \
        return sim::compute<Result>(NPU_LANE(i) {                                                  \
            auto x = sim::operand<Result>(a, i), y = sim::operand<Result>(b, i);                   \
            return sim::stored<T>(expression);                                                     \
        });                                                                                        \
    }
NPU_BINARY(add, x + y)
NPU_BINARY(sub, x - y)
NPU_BINARY(max, x < y ? y : x)
NPU_BINARY(min, y < x ? y : x)
NPU_BINARY(maxdiff, x > y ? x - y : 0)
NPU_BINARY(saturating_add, sim::clamp_to<T>(x + y))
NPU_BINARY(saturating_sub, sim::clamp_to<T>(x - y))
NPU_BINARY(bit_and, (x & y))
NPU_BINARY(bit_or, x | y)
NPU_BINARY(bit_xor, x ^ y)
#undef NPU_BINARY

template <sim::Scalar T> NPU_INLINE T max(T a, T b) { return a < b ? b : a; }
template <sim::Scalar T> NPU_INLINE T min(T a, T b) { return b < a ? b : a; }

#define NPU_COMPARISON(name, sign)                                                                 \
    template <typename A, typename B>                                                              \
    requires(sim::lanes_of<A, B> > 0) NPU_INLINE auto name(const A &a, const B &b) {               \
        using Operands = sim::result_of<A, B>;                                                     \
        sim::charge_vector(sizeof(Operands), Operands::size());                                    \
        return sim::generate<mask<Operands::size()>>(NPU_LANE(i) {                                 \
            return sim::operand<Operands>(a, i) sign sim::operand<Operands>(b, i);                 \
        });                                                                                        \
    }
NPU_COMPARISON(lt, <)
NPU_COMPARISON(le, <=)
NPU_COMPARISON(gt, >)
NPU_COMPARISON(ge, >=)
NPU_COMPARISON(eq, ==)
NPU_COMPARISON(neq, !=)
#undef NPU_COMPARISON

template <sim::Lanes V> NPU_INLINE bool equal(const V &a, const V &b) { return eq(a, b).full(); }
template <sim::Lanes V> NPU_INLINE bool not_equal(const V &a, const V &b) { return !equal(a, b); }

template <typename A, typename B, unsigned N>
NPU_INLINE auto select(const A &if_clear, const B &if_set, const mask<N> &choice) {
    using T = sim::lane_type<sim::result_of<A, B>>;
    return sim::rearrange<vector<T, N>>(NPU_LANE(i) {
        return choice.lanes[i] ? T(sim::lane(if_set, i)) : T(sim::lane(if_clear, i));
    });
}

template <sim::Lanes V> NPU_INLINE V neg(const V &v) {
    return sim::compute<V>(NPU_LANE(i) { return -v.lanes[i]; });
}
template <sim::Lanes V> NPU_INLINE V abs(const V &v) {
    return sim::compute<V>(NPU_LANE(i) { return v.lanes[i] < 0 ? -v.lanes[i] : v.lanes[i]; });
}
template <sim::Scalar T> NPU_INLINE T abs(T value) { return value < 0 ? T(-value) : value; }
template <sim::Lanes V> NPU_INLINE V bit_not(const V &v) { return bit_xor(v, -1); }
template <sim::Lanes V, typename Low, typename High>
NPU_INLINE V clamp(const V &v, const Low &low, const High &high) {
    return min(max(v, low), high);
}

// Shifts go through an accumulator, so the rounding and saturation modes apply.
template <typename T, unsigned N>
NPU_INLINE vector<T, N> downshift(const vector<T, N> &v, unsigned shift) {
    return sim::compute<vector<T, N>>(
        NPU_LANE(i) { return sim::narrow_integer<T>(v.lanes[i], shift); });
}
template <typename T, unsigned N>
NPU_INLINE vector<T, N> upshift(const vector<T, N> &v, unsigned shift) {
    return downshift(v, -shift);
}
template <typename T, unsigned N>
NPU_INLINE vector<T, N> logical_downshift(const vector<T, N> &v, unsigned shift) {
    return downshift(v.template cast_to<std::make_unsigned_t<T>>(), shift).template cast_to<T>();
}

// Each step combines the two halves, which decides how a sum of reals is rounded.
#define NPU_REDUCTION(name, combine)                                                               \
    template <typename T, unsigned N> NPU_INLINE T name(const vector<T, N> &v) {                   \
        if constexpr (N == 1)                                                                      \
            return v.lanes[0];                                                                     \
        else                                                                                       \
            return name(combine(v.template extract<N / 2>(0), v.template extract<N / 2>(1)));      \
    }
NPU_REDUCTION(reduce_add, add)
NPU_REDUCTION(reduce_max, max)
NPU_REDUCTION(reduce_min, min)
#undef NPU_REDUCTION

// The hardware approximates these. Here they are as exact as the host's own.
#define NPU_ELEMENTARY(name, expression)                                                           \
    template <typename To = void, typename A>                                                      \
    requires(sim::Lanes<A> || sim::Scalar<A>) NPU_INLINE auto name(const A &a) {                   \
        return sim::map_real<To>(                                                                  \
            a, [](float x) __attribute__((always_inline)) { return expression; });                 \
    }
NPU_ELEMENTARY(inv, 1 / x)
NPU_ELEMENTARY(sqrt, __builtin_sqrtf(x))
NPU_ELEMENTARY(invsqrt, 1 / __builtin_sqrtf(x))
NPU_ELEMENTARY(tanh, __builtin_tanhf(x))
NPU_ELEMENTARY(exp2, __builtin_exp2f(x))
#undef NPU_ELEMENTARY

template <typename To = float, typename A> NPU_INLINE auto to_float(const A &a, int shift = 0) {
    auto value_at = NPU_LANE(i) {
        return sim::narrow_real<To>(__builtin_ldexpf(sim::lane(a, i), -shift));
    };
    if constexpr (sim::Lanes<A>)
        return sim::compute<vector<To, A::size()>>(value_at);
    else
        return value_at(0);
}

template <typename To = int32, typename A> NPU_INLINE auto to_fixed(const A &a, int shift = 0) {
    auto value_at = NPU_LANE(i) {
        double scaled = __builtin_nearbyint(__builtin_ldexp(sim::lane(a, i), shift));
        return sim::clamp_to<To>(__builtin_fmax(-0x1p62, __builtin_fmin(scaled, 0x1p62)));
    };
    if constexpr (sim::Lanes<A>)
        return sim::compute<vector<To, A::size()>>(value_at);
    else
        return value_at(0);
}

} // namespace aie
