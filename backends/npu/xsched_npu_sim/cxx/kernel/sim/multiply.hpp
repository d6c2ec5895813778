// Products, which go into accumulators: lane by lane, sliding, and of matrices.
#pragma once

#include "arithmetic.hpp"
#include "block_float.hpp"
#include "reshape.hpp"

namespace aie {
namespace sim {

// Older kernels say accfloat for products of any type.
template <typename Tag, typename A, typename B>
using tag_for = std::conditional_t<
    !std::is_same_v<Tag, accauto> && !std::is_same_v<Tag, accfloat>, Tag,
    std::conditional_t<Real<A>, accfloat,
                       std::conditional_t<(sizeof(A) > 2 || sizeof(B) > 2), acc64, acc32>>>;

// Lane i gains `terms` products of left(i, term) and right(i, term).
template <typename A, typename B, typename Tag, unsigned N, typename Left, typename Right>
NPU_INLINE accum<Tag, N> sum_products(const accum<Tag, N> &start, unsigned terms, Left left,
                                      Right right) {
    using Lane = typename Tag::lane;
    static_assert(Real<Lane> == Real<A>,
                  "reals need accfloat, and integers an integer accumulator");
    charge_products<A, B>(N * terms);
    return generate<accum<Tag, N>>(NPU_LANE(i) {
        Lane sum = start.lanes[i];
        for (unsigned term = 0; term < terms; term++)
            sum += Lane(left(i, term)) * Lane(right(i, term));
        return sum;
    });
}
#define NPU_TERM(expression)                                                                       \
    [&]([[maybe_unused]] unsigned i, [[maybe_unused]] unsigned term)                               \
        __attribute__((always_inline)) {                                                           \
        return expression;                                                                         \
    }

} // namespace sim

template <typename Tag, unsigned N, typename A, typename B>
NPU_INLINE accum<Tag, N> mac(const accum<Tag, N> &sum, const A &a, const B &b) {
    return sim::sum_products<sim::lane_type<A>, sim::lane_type<B>>(
        sum, 1, NPU_TERM(sim::lane(a, i)), NPU_TERM(sim::lane(b, i)));
}
template <typename Tag, unsigned N, typename A, typename B>
NPU_INLINE accum<Tag, N> msc(const accum<Tag, N> &sum, const A &a, const B &b) {
    return sim::sum_products<sim::lane_type<A>, sim::lane_type<B>>(
        sum, 1, NPU_TERM(-typename Tag::lane(sim::lane(a, i))), NPU_TERM(sim::lane(b, i)));
}
template <typename Tag = accauto, typename A, typename B>
requires(sim::lanes_of<A, B> > 0) NPU_INLINE auto mul(const A &a, const B &b) {
    return mac(
        accum<sim::tag_for<Tag, sim::lane_type<A>, sim::lane_type<B>>, sim::lanes_of<A, B>>(), a,
        b);
}
template <typename Tag = accauto, typename A, typename B>
NPU_INLINE auto negmul(const A &a, const B &b) {
    return msc(decltype(mul<Tag>(a, b))(), a, b);
}
template <typename Tag = accauto, sim::Lanes V> NPU_INLINE auto mul_square(const V &v) {
    return mul<Tag>(v, v);
}
template <sim::Lanes Sum, sim::Lanes V> NPU_INLINE Sum mac_square(const Sum &sum, const V &v) {
    return mac(sum, v, v);
}
template <sim::Lanes Sum, sim::Lanes V> NPU_INLINE Sum msc_square(const Sum &sum, const V &v) {
    return msc(sum, v, v);
}
template <typename A, typename B>
requires(sim::lanes_of<A, B> > 0) NPU_INLINE auto div(const A &a, const B &b) {
    return mul(a, inv(b));
}

// A weighted sum of vectors, whose weights are the lanes of `weights` from `first` on.
template <unsigned N, int Step = 1, typename Tag, typename Weights, typename... Vectors>
NPU_INLINE accum<Tag, N> accumulate(accum<Tag, N> sum, const Weights &weights, unsigned first,
                                    const Vectors &...vectors) {
    ((sum = mac(sum, weights[first], vectors), first += Step), ...);
    return sum;
}
template <unsigned N, int Step = 1, typename Tag = accauto, typename W, unsigned M, typename V,
          typename... Vectors>
NPU_INLINE auto accumulate(const vector<W, M> &weights, unsigned first, const V &v,
                           const Vectors &...rest) {
    return accumulate<N, Step>(accum<sim::tag_for<Tag, W, sim::lane_type<V>>, N>(), weights, first,
                               v, rest...);
}

// A convolution. Indices wrap round at the ends of both vectors.
template <unsigned N, unsigned Points, int CoeffStep, int DataStepX, int DataStepY, typename Coeff,
          typename Data, typename Tag = accauto>
struct sliding_mul_ops {
    using accum_type = accum<sim::tag_for<Tag, Coeff, Data>, N>;
    static constexpr unsigned lanes = N, points = Points;

    template <typename Sum, unsigned C, unsigned D>
    NPU_INLINE static Sum mac(const Sum &sum, const vector<Coeff, C> &coeff, unsigned coeff_start,
                              const vector<Data, D> &data, unsigned data_start) {
        return sim::sum_products<Coeff, Data>(
            sum, Points, NPU_TERM(coeff[coeff_start + term * CoeffStep]),
            NPU_TERM(data[data_start + i * DataStepY + term * DataStepX]));
    }
    template <typename... Arguments>
    NPU_INLINE static accum_type mul(const Arguments &...arguments) {
        return mac(accum_type(), arguments...);
    }
};
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename... Types>
using sliding_mul_x_ops = sliding_mul_ops<N, Points, CoeffStep, DataStep, 1, Types...>;
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename... Types>
using sliding_mul_y_ops = sliding_mul_ops<N, Points, CoeffStep, 1, DataStep, Types...>;
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename... Types>
using sliding_mul_xy_ops = sliding_mul_ops<N, Points, CoeffStep, DataStep, DataStep, Types...>;

template <unsigned N, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Sum, typename C, typename D>
NPU_INLINE Sum sliding_mac(const Sum &sum, const C &coeff, unsigned coeff_start, const D &data,
                           unsigned data_start) {
    using Ops = sliding_mul_ops<N, Points, CoeffStep, DataStepX, DataStepY, sim::lane_type<C>,
                                sim::lane_type<D>>;
    return Ops::mac(sum, coeff, coeff_start, data, data_start);
}
template <unsigned N, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Tag = accauto, typename C, typename D>
NPU_INLINE auto sliding_mul(const C &coeff, unsigned coeff_start, const D &data,
                            unsigned data_start) {
    accum<sim::tag_for<Tag, sim::lane_type<C>, sim::lane_type<D>>, N> zero;
    return sliding_mac<N, Points, CoeffStep, DataStepX, DataStepY>(zero, coeff, coeff_start, data,
                                                                   data_start);
}

// C += A B, for row-major matrices of M x K and K x N. The hardware has only some shapes.
template <unsigned Rows, unsigned Depth, unsigned Columns, typename A, typename B = A,
          typename Tag = accauto>
struct mmul {
    static constexpr unsigned M = Rows, K = Depth, N = Columns;
    static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;
    using accum_type = accum<sim::tag_for<Tag, A, B>, size_C>;

    mmul() = default;
    NPU_INLINE mmul(const accum_type &start) : sum(start) {}
    template <typename T>
    NPU_INLINE mmul(const vector<T, size_C> &start, int shift = 0) : sum(start, shift) {}

    NPU_INLINE void mac(const vector<A, size_A> &a, const vector<B, size_B> &b) {
#if defined(AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16) && __AIE_ARCH__ == 21
        if constexpr (std::is_same_v<A, bfloat16> && M == 8 && K == 8 && N == 8) {
            sum = mac_8x8_8x8T(accum_type(a).template to_vector<bfp16ebs8>(),
                               accum_type(transpose(b, K, N)).template to_vector<bfp16ebs8>(), sum);
            return;
        }
#endif
        sim::charge_products<A, B>(M * K * N);
        add_product(a, b);
    }
    NPU_INLINE void mul(const vector<A, size_A> &a, const vector<B, size_B> &b) {
        sum = accum_type();
        mac(a, b);
    }
    NPU_INLINE accum_type to_accum() const { return sum; }
    NPU_INLINE operator accum_type() const { return sum; }
    template <typename T> NPU_INLINE auto to_vector(int shift = 0) const {
        return sum.template to_vector<T>(shift);
    }

  private:
    accum_type sum;

    // A row at a time, which the host's compiler turns into its own vector instructions.
    NPU_UNCOUNTED void add_product(vector<A, size_A> a, vector<B, size_B> b) {
        using Lane = sim::lane_type<accum_type>;
        for (unsigned row = 0; row < M; row++)
            for (unsigned k = 0; k < K; k++)
                for (unsigned column = 0; column < N; column++)
                    sum.lanes[row * N + column] +=
                        Lane(a.lanes[row * K + k]) * Lane(b.lanes[k * N + column]);
    }
};

} // namespace aie
