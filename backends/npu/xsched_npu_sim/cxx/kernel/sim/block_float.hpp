// Block floating point. A block of bfp16ebs8 is nine bytes: an exponent, biased by 127, and eight
// signed mantissas with six bits after the point.
#pragma once

#include "vector.hpp"

// Only pointers to this are used: it marks the start of some blocks.
struct bfp16ebs8 {
    uint8_t byte;
};

namespace aie {

template <typename T, unsigned N> struct block_vector {
    static_assert(std::is_same_v<T, bfp16ebs8>, "the simulator's only block type is bfp16ebs8");
    static constexpr unsigned block_size = 8;
    static constexpr int unit_exponent = 127 + 6;

    struct Block {
        uint8_t exponent;
        int8_t mantissas[block_size];
    } blocks[N / block_size]{};

    NPU_INLINE static constexpr unsigned size() { return N; }

    NPU_INLINE accum<accfloat, N> to_accum() const {
        return sim::generate<accum<accfloat, N>>(NPU_LANE(i) {
            const Block &block = blocks[i / block_size];
            return block.mantissas[i % block_size] * power_of_two(block.exponent - unit_exponent);
        });
    }

    // A block takes the exponent of its largest value, and the rounding mode applies to the rest.
    NPU_UNCOUNTED static block_vector from_accum(const accum<accfloat, N> &values) {
        constexpr int spare_bits = 40;
        block_vector result;
        for (unsigned i = 0; i < N; i++) {
            uint8_t exponent = __builtin_bit_cast(uint32_t, values.lanes[i]) >> 23;
            uint8_t &shared = result.blocks[i / block_size].exponent;
            if (exponent > shared) shared = exponent;
        }
        for (unsigned i = 0; i < N; i++) {
            Block &block = result.blocks[i / block_size];
            int64_t fixed =
                values.lanes[i] * power_of_two(spare_bits + unit_exponent - block.exponent);
            block.mantissas[i % block_size] =
                sim::clamp_to<int8_t>(sim::shift_and_round(fixed, spare_bits));
        }
        return result;
    }

  private:
    NPU_INLINE static double power_of_two(int exponent) {
        return __builtin_bit_cast(double, uint64_t(1023 + exponent) << 52);
    }
};

template <typename T, unsigned N> class block_vector_input_buffer_stream {
    const block_vector<T, N> *place;

  public:
    NPU_INLINE block_vector_input_buffer_stream(const T *first)
        : place(reinterpret_cast<decltype(place)>(first)) {}
    NPU_INLINE void seek(int vectors) { place += vectors; }
    NPU_INLINE block_vector<T, N> pop() {
        sim::charge_load(sizeof *place);
        return *place++;
    }
    NPU_INLINE block_vector<T, N> pop_seek(int vectors) {
        auto values = pop();
        seek(vectors);
        return values;
    }
    NPU_INLINE auto &operator>>(block_vector<T, N> &values) {
        values = pop();
        return *this;
    }
};

template <typename T, unsigned N> class block_vector_output_buffer_stream {
    block_vector<T, N> *place;

  public:
    NPU_INLINE block_vector_output_buffer_stream(T *first)
        : place(reinterpret_cast<decltype(place)>(first)) {}
    NPU_INLINE void seek(int vectors) { place += vectors; }
    NPU_INLINE void push(const block_vector<T, N> &values) {
        sim::charge_store(sizeof values);
        *place++ = values;
    }
    NPU_INLINE auto &operator<<(const block_vector<T, N> &values) {
        push(values);
        return *this;
    }
};

} // namespace aie

using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v128bfp16ebs8 = aie::block_vector<bfp16ebs8, 128>;

// sum + A B', for matrices of 8 x 8 whose rows are blocks.
NPU_INLINE aie::accum<accfloat, 64> mac_8x8_8x8T(const v64bfp16ebs8 &a, const v64bfp16ebs8 &b,
                                                 const aie::accum<accfloat, 64> &sum) {
    aie::sim::charge_products<int8, int8>(8 * 8 * 8);
    auto left = a.to_accum(), right = b.to_accum();
    return aie::sim::generate<aie::accum<accfloat, 64>>(NPU_LANE(i) {
        float product = 0;
        for (unsigned k = 0; k < 8; k++)
            product += left.lanes[i / 8 * 8 + k] * right.lanes[i % 8 * 8 + k];
        return sum.lanes[i] + product;
    });
}
NPU_INLINE aie::accum<accfloat, 64> mul_8x8_8x8T(const v64bfp16ebs8 &a, const v64bfp16ebs8 &b) {
    return mac_8x8_8x8T(a, b, {});
}
