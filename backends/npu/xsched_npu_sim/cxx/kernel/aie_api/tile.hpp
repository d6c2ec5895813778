// The core's state. It starts with rounding towards minus infinity and no saturation, and keeps its
// modes from one call to the next.
#pragma once

#include "../sim/lanes.hpp"

namespace aie {

enum class rounding_mode : unsigned {
    floor = 0,
    ceil = 1,
    symmetric_floor = 2,
    symmetric_ceil = 3,
    negative_inf = 8,
    positive_inf = 9,
    symmetric_zero = 10,
    symmetric_inf = 11,
    conv_even = 12,
    conv_odd = 13,
};
enum class saturation_mode : unsigned { none = 0, truncate = 1, saturate = 1, symmetric = 3 };

NPU_INLINE rounding_mode get_rounding() { return rounding_mode(npu_core.rounding); }
NPU_INLINE saturation_mode get_saturation() { return saturation_mode(npu_core.saturation); }
NPU_INLINE void set_rounding(rounding_mode mode) { npu_core.rounding = unsigned(mode); }
NPU_INLINE void set_saturation(saturation_mode mode) { npu_core.saturation = unsigned(mode); }
NPU_INLINE rounding_mode swap_rounding(rounding_mode mode) {
    rounding_mode before = get_rounding();
    set_rounding(mode);
    return before;
}
NPU_INLINE saturation_mode swap_saturation(saturation_mode mode) {
    saturation_mode before = get_saturation();
    set_saturation(mode);
    return before;
}

template <typename Mode> class scoped_mode {
    Mode before;

    NPU_INLINE static rounding_mode swap(rounding_mode mode) { return swap_rounding(mode); }
    NPU_INLINE static saturation_mode swap(saturation_mode mode) { return swap_saturation(mode); }

  public:
    NPU_INLINE explicit scoped_mode(Mode mode) : before(swap(mode)) {}
    scoped_mode(const scoped_mode &) = delete;
    NPU_INLINE ~scoped_mode() { swap(before); }
};

struct tile {
    NPU_INLINE static tile current() { return {}; }
    NPU_INLINE static uint64_t cycles() { return npu_core_cycles(); }
    NPU_INLINE rounding_mode get_rounding() const { return aie::get_rounding(); }
    NPU_INLINE saturation_mode get_saturation() const { return aie::get_saturation(); }
    NPU_INLINE void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
    NPU_INLINE void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
};

} // namespace aie
