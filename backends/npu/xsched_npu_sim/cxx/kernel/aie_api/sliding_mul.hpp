// Convolutions. Indices wrap round at the ends of both the coefficients and the data.
#pragma once

#include "../sim/multiply.hpp"

namespace aie {

// `Channels` convolutions at once, whose lanes are interleaved.
template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int DataStepX,
          int DataStepY, typename Coeff, typename Data, typename Tag = accauto>
struct sliding_mul_ch_ops {
    static constexpr unsigned lanes = Outputs * Channels, points = Points;
    using coeff_type = Coeff;
    using data_type = Data;
    using accum_type = accum<sim::tag_for<Tag, Coeff, Data>, lanes>;

    template <typename Sum, typename C, typename D>
    NPU_INLINE static auto mac(const Sum &sum, const C &coeff, unsigned coeff_start, const D &data,
                               unsigned data_start) {
        static_assert(Channels == 1 || (DataStepX == 1 && DataStepY == 1),
                      "with several channels, the simulator has only data steps of 1");
        if constexpr (!is_step(CoeffStep) || !is_step(DataStepX) || DataStepX != DataStepY)
            npu_core_warn("has a sliding_mul with steps that AMD's API lacks on this hardware: "
                          "each is 1 or 2, and the two of the data are equal");
        if constexpr (sizeof(sim::unmodified_type<C>) > 64 || sizeof(sim::unmodified_type<D>) > 128)
            npu_core_warn("has a sliding_mul with more than AMD's API takes: 512 bits of "
                          "coefficients and 1,024 of data");
        return sim::sum_products(
            sim::directed<false>(sum), Points, coeff,
            NPU_TERM((coeff_start + term * CoeffStep) * Channels + i % Channels), data,
            NPU_TERM((data_start + i / Channels * DataStepY + term * DataStepX) * Channels +
                     i % Channels));
    }
    template <typename... Arguments> NPU_INLINE static auto mul(const Arguments &...arguments) {
        return mac(accum_type(), arguments...);
    }
    template <typename... Arguments> NPU_INLINE static auto negmul(const Arguments &...arguments) {
        return mac(op_sub(accum_type()), arguments...);
    }

  private:
    static constexpr bool is_step(int step) { return step == 1 || step == 2; }
};

template <unsigned N, unsigned Points, int CoeffStep, int DataStepX, int DataStepY, typename Coeff,
          typename Data, typename Tag = accauto>
using sliding_mul_ops =
    sliding_mul_ch_ops<N, 1, Points, CoeffStep, DataStepX, DataStepY, Coeff, Data, Tag>;
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_x_ops = sliding_mul_ops<N, Points, CoeffStep, DataStep, 1, Coeff, Data, Tag>;
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_y_ops = sliding_mul_ops<N, Points, CoeffStep, 1, DataStep, Coeff, Data, Tag>;
template <unsigned N, unsigned Points, int CoeffStep, int DataStep, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_xy_ops =
    sliding_mul_ops<N, Points, CoeffStep, DataStep, DataStep, Coeff, Data, Tag>;

template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1,
          int DataStepX = 1, int DataStepY = DataStepX, typename Sum, typename C, typename D>
NPU_INLINE auto sliding_mac_ch(const Sum &sum, const C &coeff, unsigned coeff_start, const D &data,
                               unsigned data_start) {
    using Ops = sliding_mul_ch_ops<Outputs, Channels, Points, CoeffStep, DataStepX, DataStepY,
                                   sim::factor_type<C>, sim::factor_type<D>>;
    return Ops::mac(sum, coeff, coeff_start, data, data_start);
}
template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep = 1,
          int DataStepX = 1, int DataStepY = DataStepX, typename Tag = accauto, typename C,
          typename D>
NPU_INLINE auto sliding_mul_ch(const C &coeff, unsigned coeff_start, const D &data,
                               unsigned data_start) {
    return sliding_mac_ch<Outputs, Channels, Points, CoeffStep, DataStepX, DataStepY>(
        sim::product_type<Tag, C, D, Outputs * Channels>(), coeff, coeff_start, data, data_start);
}

template <unsigned N, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename... Arguments>
NPU_INLINE auto sliding_mac(const Arguments &...arguments) {
    return sliding_mac_ch<N, 1, Points, CoeffStep, DataStepX, DataStepY>(arguments...);
}
template <unsigned N, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Tag = accauto, typename... Arguments>
NPU_INLINE auto sliding_mul(const Arguments &...arguments) {
    return sliding_mul_ch<N, 1, Points, CoeffStep, DataStepX, DataStepY, Tag>(arguments...);
}

} // namespace aie
