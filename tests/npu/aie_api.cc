// Kernels for test_aie_api.py. Each applies some of the API to its input.
#include <aie_api/aie.hpp>

extern "C" {

void narrow(const int32 *in, int8 *out, int32 shift) {
    aie::accum<acc32, 64> values(aie::load_v<64>(in));
    for (unsigned saturation : {0, 1, 3})
        for (unsigned rounding : {0, 1, 2, 3, 8, 9, 10, 11, 12, 13}) {
            aie::set_saturation(aie::saturation_mode(saturation));
            aie::set_rounding(aie::rounding_mode(rounding));
            aie::store_v(out, values.to_vector<int8>(shift));
            out += 64;
        }
}

void to_bfloat16(const float *in, bfloat16 *out) {
    aie::accum<accfloat, 32> values(aie::load_v<32>(in));
    aie::store_v(out, values.to_vector<bfloat16>());
    for (int i = 0; i < 32; i++) out[32 + i] = in[i];
    aie::store_v(out + 64, aie::broadcast<bfloat16, 32>(0.1f));
    aie::set_rounding(aie::rounding_mode::conv_even);
    aie::store_v(out + 96, values.to_vector<bfloat16>());
}

void lanes(const int16 *in, int16 *out) {
    auto a = aie::load_v<32>(in), b = aie::load_v<32>(in + 32);
    auto [zip_low, zip_high] = aie::interleave_zip(a, b, 2);
    auto [even, odd] = aie::interleave_unzip(a, b, 4);
    using Sliding = aie::sliding_mul_xy_ops<32, 4, 1, 1, int16, int16>;
    aie::mmul<4, 8, 4, int16, int16> product;
    product.mul(a, b);
    auto results = aie::begin_vector<32>(out);
    for (auto v : {aie::add(a, b), aie::sub(a, int16(7)), aie::select(a, b, aie::lt(a, b)),
                   aie::msc(aie::mul(a, b), a, a).to_vector<int16>(), zip_low, zip_high, even, odd,
                   aie::transpose(a, 4, 8), aie::shuffle_up_fill(a, b, 3),
                   aie::shuffle_down_replicate(a, 5), shuffle(a, b, T16_2x32_hi),
                   shift_bytes(a, b, 6), aie::broadcast<int16, 32>(aie::reduce_add(a)),
                   Sliding::mul(a, 2, b, 1).to_vector<int16>(),
                   aie::accumulate<32>(a, 1, a, b).to_vector<int16>(),
                   product.to_vector<int16>().grow_replicate<32>()})
        *results++ = v;
}

// The table of 32 entries is followed by 16 keys.
void look_up(const int16 *in, int16 *out) {
    using Table = aie::lut<4, int16>;
    Table table(32, in, in);
    auto keys = aie::load_v<16>(in + 64);
    aie::store_v(out, aie::parallel_lookup<int16, Table>(table, 1, 16).fetch(keys));
    aie::store_v(
        out + 16,
        aie::parallel_lookup<int16, Table, aie::lut_oor_policy::truncate>(table).fetch(keys));
}

// Writes the blocks of a matrix, and then the matrix times its own transpose.
void blocks(const float *in, uint8 *out) {
    auto matrix = aie::accum<accfloat, 64>(aie::load_v<64>(in)).to_vector<bfp16ebs8>();
    aie::block_vector_output_buffer_stream<bfp16ebs8, 64>((bfp16ebs8 *)out) << matrix;
    aie::store_v((float *)(out + 72), mul_8x8_8x8T(matrix, matrix).to_vector<float>());
}
}
