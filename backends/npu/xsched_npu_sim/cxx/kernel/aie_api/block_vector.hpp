// Block floating point. A block of bfp16ebs8 is nine bytes: an exponent, biased by 127, and eight
// signed mantissas with six bits after the point.
#pragma once

#include "accum.hpp"

namespace aie {

template <typename T, unsigned N> struct block_vector {
    static_assert(std::is_same_v<T, bfp16ebs8>, "the simulator's only block type is bfp16ebs8");
    static constexpr unsigned block_size = 8;
    static constexpr int unit_exponent = 127 + 6;

    struct Block {
        uint8_t exponent;
        int8_t mantissas[block_size];

        // What a mantissa of 1 is worth. That is zero if it would be subnormal.
        NPU_INLINE float unit() const {
            return __builtin_bit_cast(float, (exponent > 6 ? exponent - 6 : 0) << 23);
        }
    } blocks[N / block_size]{};

    NPU_INLINE static constexpr unsigned size() { return N; }

    NPU_INLINE accum<accfloat, N> to_accum() const {
        return sim::generate<accum<accfloat, N>>(NPU_LANE(i) {
            const Block &block = blocks[i / block_size];
            return block.mantissas[i % block_size] * block.unit();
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
            int64_t mantissa = sim::rounded(fixed, spare_bits);
            if (mantissa > INT8_MAX)
                npu_core_warn("rounds a block's largest value up past its 8 bits, which saturates "
                              "here and may not on the hardware");
            block.mantissas[i % block_size] = sim::clamp_to<int8_t>(mantissa);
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

template <typename T, unsigned N>
using block_vector_restrict_input_buffer_stream = block_vector_input_buffer_stream<T, N>;
template <typename T, unsigned N>
using block_vector_restrict_output_buffer_stream = block_vector_output_buffer_stream<T, N>;

namespace sim {

// sum += A B', for matrices whose rows are blocks. The product of two blocks is exact. B is
// transposed first, so that the host's compiler can use its own vector instructions.
template <unsigned Rows, unsigned Columns, typename BlockA, typename BlockB>
NPU_UNCOUNTED void add_block_product(float *__restrict sum, const BlockA *a, const BlockB *b) {
    constexpr unsigned depth = sizeof a->mantissas;
    float right[depth][Columns], units[Columns];
    for (unsigned column = 0; column < Columns; column++) {
        units[column] = b[column].unit();
#pragma GCC unroll 8
        for (unsigned k = 0; k < depth; k++) right[k][column] = b[column].mantissas[k];
    }
    for (unsigned row = 0; row < Rows; row++, sum += Columns) {
        float left[depth], unit = a[row].unit();
        for (unsigned k = 0; k < depth; k++) left[k] = a[row].mantissas[k];
        for (unsigned column = 0; column < Columns; column++) {
            float product = 0;
#pragma GCC unroll 8
            for (unsigned k = 0; k < depth; k++) product += left[k] * right[k][column];
            sum[column] = flushed(sum[column] + product * units[column] * unit);
        }
    }
}

template <typename T, unsigned SizeA, unsigned SizeB, typename Sum>
NPU_INLINE Sum block_product(Sum sum, const block_vector<T, SizeA> &a,
                             const block_vector<T, SizeB> &b) {
    constexpr unsigned depth = block_vector<T, SizeA>::block_size;
    constexpr unsigned rows = SizeA / depth, columns = SizeB / depth;
    static_assert(Sum::size() == rows * columns, "a row of these matrices is one block");
    if constexpr (on_aie2) npu_core_warn("multiplies blocks of floats, which AIE2 does not have");
    charge_products<int8, int8>(rows * depth * columns);
    add_block_product<rows, columns>(sum.lanes, a.blocks, b.blocks);
    return sum;
}

} // namespace sim
} // namespace aie
