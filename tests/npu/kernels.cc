// Kernels for test_cpp_kernels.py.
#include <aie_api/aie.hpp>
#include <unistd.h>

extern "C" {

void triple(const int16 *in, int16 *out, int32 count) {
    event0();
    for (int i = 0; i < count; i += 32)
        aie::store_v(out + i, aie::mul(aie::load_v<32>(in + i), int16(3)).to_vector<int16>());
    event1();
}

// Reads the clock before and after the work of `triple`, and keeps both readings.
void timed(const int16 *in, int16 *out, int32 count) {
    uint64_t before = aie::tile::current().cycles();
    triple(in, out, count);
    uint64_t readings[] = {before, aie::tile::current().cycles()};
    memcpy(out, readings, sizeof readings);
}

// Long enough to be reported in several parts, and it keeps state from call to call.
void churn(const int16 *in, int16 *out, int32 count) {
    static unsigned state = 1;
    for (int round = 0; round < 40; round++)
        for (int i = 0; i < count; i++) out[i] = (state = state * 69069 + in[i]) >> 16;
    triple(out, out, count);
}

void mixed(const int32 *, float *out, int8 a, float b, bfloat16 c, uint32 d, int16 e, size_t f,
           int32 g) {
    for (float value : {float(a), b, float(c), float(d), float(e), float(f), float(g)})
        *out++ = value;
}

void misbehave(volatile int32 *in, int32 *out) {
    if (*in == 1) *(volatile int32 *)nullptr = 1;
    assert(*in != 2);
    if (*in == 3) exit(5);
    while (*in == 4) {
    }
    if (*in == 5) pause();
    if (*in == 6) put_ms(0, 1);
    *out = getpid();
}

void send(const int32 *in, int32 *, int32 words) {
    // Every other vector goes as a wide accumulator, which takes two words.
    for (int i = 0; i < words; i++) {
        v16int32 values = aie::add(aie::load_v<16>(in), i);
        i % 2 ? put_mcd(lups(values, 0)) : put_mcd(values);
    }
}

void sum_up(const int32 *, int32 *out, int32 words) {
    v16int32 sum = undef_v16int32();
    for (int i = 0; i < words; i++)
        sum = aie::add(sum, i % 2 ? lsrs(get_scd_v16acc64(), 0) : get_scd_v16int32());
    aie::store_v(out, sum);
}
}
