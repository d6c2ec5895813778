// The stages of a Fourier transform by decimation in time, which need no reordering at either end.
//
// A stage of radix R makes n / R butterflies. Those of one group share their twiddle factors, and
// `Vectorization` is both the size of a group and the distance between a butterfly's inputs.
#pragma once

#include "../sim/multiply.hpp"

namespace aie {
namespace sim {

// exp(-2 pi j turn / Radix), as AMD's API holds it: with `shift` bits after the point.
template <unsigned Radix, typename Wide>
NPU_INLINE npu_complex<Wide> root_of_unity(unsigned turn, unsigned shift) {
    bool mirrored = turn > Radix / 2;
    unsigned which = Radix == 3 ? 0 : mirrored ? Radix - turn : turn;
    npu_complex<Wide> negated;
    if constexpr (Floating<Wide>) {
        constexpr cfloat roots[] = {
            {0.5f, 0.8660254f}, {-0.309017f, 0.95105652f}, {0.809017f, 0.58778525f}};
        negated = roots[which];
    } else {
        constexpr cint16 roots[] = {{16384, 28378}, {-10126, 31164}, {26510, 19261}};
        negated = {roots[which].real >> (15 - shift), roots[which].imag >> (15 - shift)};
    }
    return {-negated.real, mirrored ? negated.imag : -negated.imag};
}

struct Stage {
    unsigned points, twiddle_shift, shift;
    bool inverse;
};

// An input of a butterfly, which has its twiddle factor, turned for one of the outputs. Radices 2
// and 4 only change signs, and so are exact. The others round the input before they multiply it.
template <unsigned Radix, typename Wide>
NPU_INLINE npu_complex<Wide> turned(npu_complex<Wide> z, unsigned turn, const Stage &stage) {
    if (turn == 0) return z;
    if (stage.inverse) turn = Radix - turn;
    if constexpr (Radix % 2 == 0) {
        for (unsigned quarter = 0; quarter < turn * 4 / Radix; quarter++) z = {z.imag, -z.real};
        return z;
    } else {
        if constexpr (!Floating<Wide>)
            z = {narrow_integer<int32>(z.real, stage.twiddle_shift),
                 narrow_integer<int32>(z.imag, stage.twiddle_shift)};
        return z * root_of_unity<Radix, Wide>(turn, stage.twiddle_shift);
    }
}

template <unsigned Radix, typename In, typename Twiddle, typename Out>
NPU_UNCOUNTED void run_butterflies(const In *x, const Twiddle *const *twiddles, unsigned group_size,
                                   Stage stage, Out *out) {
    using Wide = std::conditional_t<Floating<In>, float, int64_t>;
    using T = part_type<Out>;
    unsigned butterflies = stage.points / Radix;
    for (unsigned number = 0; number < butterflies; number++) {
        unsigned group = number / group_size;
        const In *first = x + group * Radix * group_size + number % group_size;
        npu_complex<Wide> inputs[Radix] = {factor<Wide>(*first, 0) *
                                           Wide(int64_t{1} << stage.twiddle_shift)};
        for (unsigned k = 1; k < Radix; k++) {
            auto twiddle = factor<Wide>(twiddles[k - 1][group], 0);
            if (stage.inverse) twiddle.imag = -twiddle.imag;
            inputs[k] = factor<Wide>(first[k * group_size], 0) * twiddle;
        }
        for (unsigned output = 0; output < Radix; output++) {
            npu_complex<Wide> sum{};
            for (unsigned k = 0; k < Radix; k++)
                sum += turned<Radix>(inputs[k], output * k % Radix, stage);
            if constexpr (Floating<In>)
                out[output * butterflies + number] = {narrow_float<T>(sum.real),
                                                      narrow_float<T>(sum.imag)};
            else
                out[output * butterflies + number] = {narrow_integer<T>(sum.real, stage.shift),
                                                      narrow_integer<T>(sum.imag, stage.shift)};
        }
    }
}

// The tables of twiddle factors are in the order of the inputs that they turn.
template <unsigned Vectorization, typename In, typename Twiddle, size_t Tables, typename Out>
NPU_INLINE void fft_stage(const In *x, const Twiddle *const (&twiddles)[Tables], Stage stage,
                          Out *out, Line line) {
    constexpr unsigned radix = Tables + 1, at_once = on_aie2 ? 8 : 16;
    static_assert(Complex<In> && Complex<Twiddle> && Complex<Out>, "an FFT is of complex numbers");
    static_assert(radix % 2 == 0 || !std::is_same_v<Twiddle, cint32>,
                  "the simulator has radices 3 and 5 for no twiddle factors of cint32");
    if constexpr (!on_aie2 && std::is_same_v<Twiddle, cint32>)
        npu_core_warn("has an FFT with twiddle factors of cint32, which AMD's API lacks on AIE2P");
    warn_if((stage.points % (radix * at_once) != 0) | (radix % 2 && Vectorization < at_once),
            "has an FFT stage that is too small for the hardware, which makes 8 butterflies at "
            "once on AIE2 and 16 on AIE2P");
    check_alignment(x, vector_decl_align, line);
    check_alignment(out, vector_decl_align, line);
    repeat(Tables, NPU_LANE(table) { check_alignment(twiddles[table], vector_decl_align, line); });
    charge_load(stage.points * sizeof(In));
    charge_store(stage.points * sizeof(Out));
    begin_products<In, Twiddle, typename tag_for<accauto, In, Twiddle>::lane>(stage.points *
                                                                              Tables);
    run_butterflies<radix>(x, twiddles, Vectorization, stage, out);
}

} // namespace sim

// Each has a form for fixed point, and one with no shifts for floating point.
#define NPU_FFT_STAGE(name, tables, ...)                                                           \
    template <unsigned Vectorization, typename In, typename Out, typename Twiddle>                 \
    NPU_INLINE void name(const In *x, __VA_ARGS__, unsigned n, unsigned shift_tw, unsigned shift,  \
                         bool inverse, Out *out, sim::Line line = {}) {                            \
        const Twiddle *const twiddles[] = {NPU_UNWRAP tables};                                     \
        sim::Stage stage{n, sim::Floating<In> ? 0 : shift_tw, shift, inverse};                     \
        sim::fft_stage<Vectorization>(x, twiddles, stage, out, line);                              \
    }                                                                                              \
    template <unsigned Vectorization, sim::Floating In, typename Out, typename Twiddle>            \
    NPU_INLINE void name(const In *x, __VA_ARGS__, unsigned n, bool inverse, Out *out,             \
                         sim::Line line = {}) {                                                    \
        const Twiddle *const twiddles[] = {NPU_UNWRAP tables};                                     \
        sim::fft_stage<Vectorization>(x, twiddles, {n, 0, 0, inverse}, out, line);                 \
    }
#define NPU_UNWRAP(...) __VA_ARGS__
NPU_FFT_STAGE(fft_dit_r2_stage, (tw), const Twiddle *tw)
NPU_FFT_STAGE(fft_dit_r3_stage, (tw0, tw1), const Twiddle *tw0, const Twiddle *tw1)
// Radix 4 takes its first two tables the other way round.
NPU_FFT_STAGE(fft_dit_r4_stage, (tw1, tw0, tw2), const Twiddle *tw0, const Twiddle *tw1,
              const Twiddle *tw2)
NPU_FFT_STAGE(fft_dit_r5_stage, (tw0, tw1, tw2, tw3), const Twiddle *tw0, const Twiddle *tw1,
              const Twiddle *tw2, const Twiddle *tw3)
#undef NPU_UNWRAP
#undef NPU_FFT_STAGE

} // namespace aie
