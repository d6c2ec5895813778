#include <aie_api/aie.hpp>

// result = (weight * first + (256 - weight) * second) / 256, with halves rounded up.
extern "C" void blend(const uint8 *first, const uint8 *second, uint8 *result, int32 weight,
                      int32 pixels) {
    aie::set_rounding(aie::rounding_mode::positive_inf);
    event0();
    for (int i = 0; i < pixels; i += 32) {
        auto sum = aie::mul(aie::load_v<32>(first + i), int16(weight));
        sum = aie::mac(sum, aie::load_v<32>(second + i), int16(256 - weight));
        aie::store_v(result + i, sum.to_vector<uint8>(8));
    }
    event1();
}
