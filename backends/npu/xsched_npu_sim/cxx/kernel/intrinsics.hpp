// What AMD's compilers give a kernel with no #include: types, intrinsics and annotations.
// The stand-in compiler puts this file before every C++ source.
#pragma once
#ifdef __cplusplus

#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#else
#define __AIE2P__ 1
#endif

#include "intrinsics/library.hpp"

#include "intrinsics/arithmetic.hpp"

// Hints to AMD's compilers, which change no result.
#define restrict __restrict
#define chess_prepare_for_pipelining
#define chess_flatten_loop
#define chess_loop_range(...)
#define chess_loop_count(...)
#define chess_unroll_loop(...)
#define chess_storage(...)
#define chess_separator_scheduler(...)
#define chess_separator_scheduler_local()
#define chess_separator()
#define chess_memory_fence()
#define chess_copy(value) (value)
#define chess_manifest(condition) false
#define __builtin_aiev2_sched_barrier()
#define __builtin_aie2p_sched_barrier()
#define __aie_inline
#define __aie_noinline __attribute__((noinline))
#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d

NPU_INLINE void event0() { npu_core_event(0); }
NPU_INLINE void event1() { npu_core_event(1); }
NPU_INLINE uint64_t get_cycles() { return npu_core_cycles(); }

NPU_INLINE void set_sat() { aie::set_saturation(aie::saturation_mode::saturate); }
NPU_INLINE void set_symsat() { aie::set_saturation(aie::saturation_mode::symmetric); }
NPU_INLINE void clr_sat() { aie::set_saturation(aie::saturation_mode::none); }
enum {
    rnd_floor,
    rnd_ceil,
    rnd_sym_floor,
    rnd_sym_ceil,
    rnd_neg_inf = 8,
    rnd_pos_inf,
    rnd_sym_zero,
    rnd_sym_inf,
    rnd_conv_even,
    rnd_conv_odd
};
NPU_INLINE void set_rnd(unsigned mode) { aie::set_rounding(aie::rounding_mode(mode)); }

// The cascade: a stream of 512-bit words from one core to its neighbour.
template <aie::sim::Lanes V> NPU_INLINE void put_mcd(const V &values) {
    static_assert(sizeof values % NPU_CASCADE_BYTES == 0, "the cascade takes whole words");
    aie::sim::repeat(
        sizeof values / NPU_CASCADE_BYTES,
        NPU_LANE(word) { npu_core_put_cascade((const char *)&values + word * NPU_CASCADE_BYTES); });
}
template <aie::sim::Lanes V> NPU_INLINE V npu_get_scd() {
    V values;
    aie::sim::repeat(
        sizeof values / NPU_CASCADE_BYTES,
        NPU_LANE(word) { npu_core_get_cascade((char *)&values + word * NPU_CASCADE_BYTES); });
    return values;
}
#define NPU_GET_CASCADE(Type)                                                                      \
    template <typename V = Type> NPU_INLINE V get_scd_##Type() { return npu_get_scd<V>(); }
NPU_GET_CASCADE(v64int8)
NPU_GET_CASCADE(v64uint8)
NPU_GET_CASCADE(v32int16)
NPU_GET_CASCADE(v32uint16)
NPU_GET_CASCADE(v16int32)
NPU_GET_CASCADE(v16uint32)
NPU_GET_CASCADE(v32bfloat16)
NPU_GET_CASCADE(v16acc32)
NPU_GET_CASCADE(v32acc32)
NPU_GET_CASCADE(v8acc64)
NPU_GET_CASCADE(v16acc64)
NPU_GET_CASCADE(v16accfloat)
NPU_GET_CASCADE(v32accfloat)
#undef NPU_GET_CASCADE

// These fail only when they are called, since a Makefile also compiles kernels that it does not
// run.
#define NPU_NOT_SIMULATED(name, feature)                                                           \
    template <typename... Arguments> int name(Arguments...) {                                      \
        fputs("it calls " #name ", and the simulator has no " feature "\n", stderr);               \
        exit(1);                                                                                   \
    }
NPU_NOT_SIMULATED(put_ms, "streams that a core writes itself")
NPU_NOT_SIMULATED(get_ss_int, "streams that a core reads itself")
NPU_NOT_SIMULATED(read_tm, "access from a core to its tile's registers")
NPU_NOT_SIMULATED(write_tm, "access from a core to its tile's registers")
#undef NPU_NOT_SIMULATED

#endif
