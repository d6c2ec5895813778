// Products of small row-major matrices.
#pragma once

#include "../aie_api/block_vector.hpp"
#include "multiply.hpp"

#ifndef AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
#define AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 0
#endif

namespace aie {
namespace sim {

struct MatrixShapes {
    const char *types, *on_aie2, *on_aie2p;
};
// What AMD's API has, by the kinds of A and B: complex or not, and the bits of each part.
inline constexpr MatrixShapes matrix_shapes[] = {
    {"8 8", "4x8x4 4x16x4 4x8x8 8x8x8 8x8x4 2x8x8 1x16x8 2x16x8 4x16x8 8x16x8 4x16x16",
     "2x8x8 4x8x8 4x16x8 8x16x8 8x8x8"},
    {"16 8", "4x8x4 4x4x8 8x4x4 8x4x8 4x4x4 2x8x8 2x16x8 4x16x8",
     "4x4x8 8x4x8 4x8x8 2x16x8 4x16x8 8x2x8"},
    {"8 16", "4x4x8 4x4x4", "8x2x8 4x4x8"},
    {"16 16", "4x2x8 8x2x8 2x4x8 4x4x8 4x4x4 2x8x8 4x8x8 2x8x16 8x1x8",
     "4x2x8 8x2x8 2x4x8 4x4x8 2x8x8 4x8x8 8x1x8"},
    {"32 16", "4x2x4 4x4x4 2x4x8 4x4x8 4x1x8", "4x2x8 2x4x8 4x4x8 4x1x8"},
    {"16 32", "4x4x4 2x4x8", "4x4x8"},
    {"32 32", "4x2x4 4x4x4 8x2x4 4x1x8", "4x2x8 4x4x8 4x4x4 8x2x8 4x1x8"},
    {"f16 f16", "4x8x4 4x8x8 8x8x8 4x16x4 4x16x8 8x8x4 8x1x8", "8x8x4 4x8x4 4x8x8 8x8x8 8x1x8"},
    {"f32 f32", "4x8x4 4x1x4 4x1x8", "4x8x4 4x1x4 4x1x8"},
    {"c16 16", "2x4x8 4x4x4", "4x4x8 2x4x8"},
    {"c16 32", "2x4x8 4x4x4", ""},
    {"c32 16", "4x2x4 4x4x4", ""},
    {"c32 32", "4x2x4", ""},
    {"c16 c16", "1x4x8 2x4x8", "1x4x8 2x2x16"},
    {"c32 c16", "1x2x4 1x2x8 2x2x8 1x4x8 2x4x8", "1x2x4 1x2x8 1x2x16"},
    {"c32 c32", "1x2x8", "1x2x8"},
};

// Reads a number, and the character after it.
constexpr unsigned take_number(const char *&text) {
    unsigned number = 0;
    while (*text >= '0' && *text <= '9') number = 10 * number + (*text++ - '0');
    if (*text) text++;
    return number;
}

template <typename T> constexpr bool take_kind(const char *&text) {
    char letter = *text == 'c' || *text == 'f' ? *text++ : 0;
    return take_number(text) == 8 * sizeof(part_type<T>) && letter == (Complex<T>    ? 'c'
                                                                       : Floating<T> ? 'f'
                                                                                     : 0);
}

template <typename A, typename B> constexpr bool has_shape(unsigned M, unsigned K, unsigned N) {
    for (auto [types, aie2, aie2p] : matrix_shapes) {
        if (!take_kind<A>(types) || !take_kind<B>(types)) continue;
        for (const char *shapes = on_aie2 ? aie2 : aie2p; *shapes;) {
            unsigned m = take_number(shapes), k = take_number(shapes), n = take_number(shapes);
            if (m == M && k == K && n == N) return true;
        }
    }
    return false;
}

// A row at a time, which the host's compiler turns into its own vector instructions.
template <unsigned M, unsigned K, unsigned N, typename Sum, typename A, typename B>
NPU_UNCOUNTED void add_matrix_product(Sum &__restrict sum, const A &a, const B &b) {
    using Wide = lane_part<Sum>;
    decltype(factor<Wide>(a, 0)) left[M * K];
    decltype(factor<Wide>(b, 0)) right[K * N];
    for (unsigned i = 0; i < M * K; i++) left[i] = factor<Wide>(a, i);
    for (unsigned i = 0; i < K * N; i++) right[i] = factor<Wide>(b, i);
    for (unsigned row = 0; row < M; row++)
        for (unsigned k = 0; k < K; k++)
            for (unsigned column = 0; column < N; column++)
                sum.lanes[row * N + column] += left[row * K + k] * right[k * N + column];
    for (auto &lane : sum.lanes) lane = flushed(lane);
}

// AIE2 adds a row's products of bfloat16 in one step, and AIE2P one at a time as we do.
template <unsigned M, unsigned K, unsigned N, typename Sum, typename A, typename B>
NPU_INLINE void multiply_matrices(Sum &sum, const A &a, const B &b) {
    static_assert(lanes_of<unmodified_type<A>> == M * K && lanes_of<unmodified_type<B>> == K * N,
                  "the operands do not have the sizes of the matrices");
    begin_products<factor_type<A>, factor_type<B>, lane_type<Sum>>(M * K * N);
    if constexpr (on_aie2 && K > 1 && std::is_same_v<factor_type<A>, bfloat16>)
        npu_core_warn(order_of_sums);
    add_matrix_product<M, K, N>(sum, a, b);
}

template <unsigned N> NPU_INLINE auto as_blocks(const vector<bfloat16, N> &values) {
    return accum<accfloat, N>(values).template to_vector<bfp16ebs8>();
}
template <unsigned N> NPU_INLINE auto as_blocks(const block_vector<bfp16ebs8, N> &values) {
    return values;
}

} // namespace sim

// C += A B, for matrices of M x K and K x N.
template <unsigned Rows, unsigned Depth, unsigned Columns, typename A, typename B = A,
          typename Tag = accauto>
class mmul {
    static constexpr bool takes_blocks = std::is_same_v<B, bfp16ebs8>;
    static constexpr bool makes_blocks = AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16 &&
                                         !sim::on_aie2 && std::is_same_v<B, bfloat16> &&
                                         Depth == 8 && Columns == 8;

  public:
    static constexpr unsigned M = Rows, K = Depth, N = Columns;
    static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;
    using accum_type =
        accum<std::conditional_t<takes_blocks, accfloat, sim::tag_for<Tag, A, B>>, size_C>;

    mmul() = default;
    NPU_INLINE mmul(const accum_type &start) : sum(start) {}
    template <typename T>
    NPU_INLINE mmul(const vector<T, size_C> &start, int shift = 0) : sum(start, shift) {}

    // An accumulator of floats may stand for a vector.
    template <typename Left, typename Right> NPU_INLINE mmul &mac(const Left &a, const Right &b) {
        if constexpr (Accum<Left>) {
            mac(vector<A, size_A>(a), b);
        } else if constexpr (Accum<Right>) {
            mac(a, vector<B, size_B>(b));
        } else if constexpr (takes_blocks) {
            sum = sim::block_product(sum, sim::as_blocks(a), b.rows);
        } else if constexpr (makes_blocks) {
            sum = sim::block_product(sum, sim::as_blocks(a), sim::as_blocks(transpose(b, K, N)));
        } else {
            static_assert(std::is_same_v<sim::factor_type<Left>, A> &&
                              std::is_same_v<sim::factor_type<Right>, B>,
                          "the operands do not have the types of the matrices");
            if constexpr (!sim::has_shape<A, B>(M, K, N))
                npu_core_warn("uses an mmul of a shape that AMD's API lacks for these types on "
                              "this hardware");
            sim::multiply_matrices<M, K, N>(sum, a, b);
        }
        return *this;
    }
    template <typename Left, typename Right> NPU_INLINE mmul &mul(const Left &a, const Right &b) {
        sum = accum_type();
        return mac(a, b);
    }

    NPU_INLINE static constexpr unsigned size() { return size_C; }
    NPU_INLINE accum_type to_accum() const { return sum; }
    NPU_INLINE operator accum_type() const { return sum; }
    template <typename T> NPU_INLINE auto to_vector(int shift = 0) const {
        return sum.template to_vector<T>(shift);
    }

  private:
    accum_type sum;
};

} // namespace aie
