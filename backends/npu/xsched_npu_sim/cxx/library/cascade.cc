// The kernels of iron.kernels that use the cascade, which a NumPy kernel cannot reach.
// The factory defines the types, sizes and names in capitals.
#include <aie_api/aie.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>

using Word = aie::vector<int32_t, 16>;

#ifdef MATMUL
namespace {

// Each element of C has a word of the cascade to itself, and travels as an integer.
template <bool gets, bool puts> void multiply(const INPUT *a, const INPUT *b, OUTPUT *c) {
    event0();
    for (int place = 0; place < ROWS * COLUMNS; place++) {
        const INPUT *row = a + place / COLUMNS * DEPTH, *column = b + place % COLUMNS;
        OUTPUT total = 0;
        for (int step = 0; step < DEPTH; step++) total += row[step] * column[step * COLUMNS];
        if (gets) total += Word(get_scd_v16int32()).get(0);
        if (puts)
            put_mcd(aie::broadcast<int32_t, 16>(int32_t(total)));
        else
            c[place] += total;
    }
    event1();
}

} // namespace

extern "C" {
void PUT_ONLY(INPUT *a, INPUT *b, OUTPUT *c) { multiply<false, true>(a, b, c); }
void PUT_GET(INPUT *a, INPUT *b, OUTPUT *c) { multiply<true, true>(a, b, c); }
void GET_ONLY(INPUT *a, INPUT *b, OUTPUT *c) { multiply<true, false>(a, b, c); }
void ZERO(OUTPUT *c) { std::fill_n(c, ROWS * COLUMNS, OUTPUT(0)); }
}

#else
// A 1 by 1 convolution whose input channels are shared between two cores. A call makes one group
// of 8 output channels, for a row of 7 pixels.
namespace {

constexpr int GROUP = 8, PIXELS = 7;

template <typename Input>
Word partial_sums(const Input *row, const int8_t *weights, int width, int channels, int x,
                  int group) {
    int32_t sums[GROUP] = {};
    for (int channel = 0; channel < channels; channel++) {
        int value = row[(channel / GROUP * width + x) * GROUP + channel % GROUP];
        const int8_t *taps = weights + (group * channels + channel) * GROUP;
        for (int lane = 0; lane < GROUP; lane++) sums[lane] += value * taps[lane];
    }
    Word word = aie::zeros<int32_t, 16>();
    for (int lane = 0; lane < GROUP; lane++) word.set(sums[lane], lane);
    return word;
}

// Shifts right, takes a half to the even side, and saturates.
template <typename Output> Output scaled(int32_t sum, int scale) {
    if (scale > 0) sum = (sum + (1 << (scale - 1)) - !(sum >> scale & 1)) >> scale;
    using Limits = std::numeric_limits<Output>;
    return std::clamp<int32_t>(sum, Limits::min(), Limits::max());
}

// Adds the other core's sums to ours, and gives each with its place in the output row.
template <typename Input, typename Use>
void finish(const Input *row, const int8_t *weights, int width, int channels, int group,
            int group_in_row, Use use) {
    event0();
    for (int x = 0; x < PIXELS; x++) {
        Word ours = partial_sums(row, weights, width, channels, x, group);
        Word theirs = get_scd_v16int32();
        for (int lane = 0; lane < GROUP; lane++)
            use((group_in_row * width + x) * GROUP + lane, ours.get(lane) + theirs.get(lane));
    }
    event1();
}

} // namespace

extern "C" {
#if defined(PUT)
void PUT(INPUT *row, int8_t *weights, int width, int inputs, int, int input_parts, int, int,
         int group) {
    event0();
    for (int x = 0; x < PIXELS; x++)
        put_mcd(partial_sums(row, weights, width, inputs / input_parts, x, group));
    event1();
}
#elif defined(GET)
// The row has the channels of both cores, and ours are the second part.
void GET(INPUT *row, int8_t *weights, uint8_t *out, int width, int inputs, int outputs, int scale,
         int input_parts, int output_parts, int part, int, int group) {
    int channels = inputs / input_parts, first_group = part * (outputs / GROUP / output_parts);
    finish(row + channels * width, weights, width, channels, group, first_group + group,
           [&](int place, int32_t sum) { out[place] = scaled<uint8_t>(sum, scale); });
}
#else
void GET_WITH_SKIP(INPUT *row, int8_t *weights, int8_t *out, int8_t *skip, int width, int inputs,
                   int outputs, int scale, int skip_scale, int input_parts, int output_parts,
                   int part, int, int group) {
    int first_group = part * (outputs / GROUP / output_parts);
    finish(row, weights, width, inputs / input_parts, group, first_group + group,
           [&](int place, int32_t sum) {
               out[place] = scaled<int8_t>(scaled<int8_t>(sum, scale) + skip[place], skip_scale);
           });
}
#endif
}
#endif
