// Accumulators, and the conversions between them and vectors.
#pragma once

#include "vector.hpp"

namespace aie {

template <typename Tag, unsigned N>
struct accum : sim::Register<accum, Tag, typename Tag::lane, N> {
    using Part = sim::part_type<typename Tag::lane>;

    accum() = default;
    template <typename T> NPU_INLINE accum(const vector<T, N> &values, int shift = 0) {
        from_vector(values, shift);
    }
    NPU_INLINE explicit accum(const block_vector<bfp16ebs8, N> &values)
        : accum(values.to_accum()) {}
    // A cast between the compiler's own vector types keeps the bits.
    template <sim::Lanes Other>
        requires(sizeof(Other) == N * sizeof(typename Tag::lane) &&
                 (Accum<Other> || Other::size() != N))
    NPU_INLINE explicit accum(const Other &other) {
        __builtin_memcpy(this->lanes, &other, sizeof other);
    }

    NPU_INLINE static constexpr unsigned accum_bits() { return 8 * sizeof(Part); }
    template <typename To> NPU_INLINE auto cast_to() const { return vector_cast<To>(*this); }

    template <typename T> NPU_INLINE void from_vector(const vector<T, N> &values, int shift = 0) {
        from_vector_sign(values, values.is_signed(), shift);
    }
    NPU_INLINE void from_vector(const block_vector<bfp16ebs8, N> &values) {
        *this = values.to_accum();
    }
    template <typename T>
    NPU_INLINE void from_vector_sign(const vector<T, N> &values, bool is_signed, int shift = 0) {
        static_assert(sim::Floating<T> || !sim::Floating<Part>, "use aie::to_float");
        if constexpr (is_copied<T>())
            copy(this->lanes, values.lanes, shift);
        else
            *this = sim::generate_parts<accum>(NPU_LANE(i) {
                if constexpr (sim::Floating<Part>)
                    return float(sim::part(values, i));
                else
                    return sim::widen_integer<Part>(sim::with_sign(sim::part(values, i), is_signed),
                                                    shift);
            });
    }

    template <typename T = typename Tag::lane> NPU_INLINE auto to_vector(int shift = 0) const {
        if constexpr (std::is_same_v<T, bfp16ebs8>) {
            return block_vector<T, N>::from_accum(*this);
        } else if constexpr (is_copied<T>()) {
            static_assert(sim::Floating<T> || !sim::Floating<Part>, "use aie::to_fixed");
            vector<T, N> values;
            copy(values.lanes, this->lanes, shift);
            return values;
        } else {
            return sim::generate_parts<vector<T, N>>(NPU_LANE(i) {
                if constexpr (sim::Floating<Part>)
                    return sim::narrow_float<sim::part_type<T>>(sim::part(*this, i));
                else
                    return sim::narrow_integer<sim::part_type<T>>(sim::part(*this, i), shift);
            });
        }
    }
    template <typename T> NPU_INLINE auto to_vector_sign(bool is_signed, int shift = 0) const {
        if constexpr (sim::Floating<Part> || is_copied<T>())
            return to_vector<T>(shift);
        else
            return sim::generate_parts<vector<T, N>>(NPU_LANE(i) {
                return sim::narrow_with_sign<sim::part_type<T>>(sim::part(*this, i), shift,
                                                                is_signed);
            });
    }
    template <sim::Floating T>
        requires sim::Floating<Part>
    NPU_INLINE operator vector<T, N>() const {
        return to_vector<T>();
    }

  private:
    // No instruction converts between lanes of one width, so the bits are only moved.
    template <typename T> static constexpr bool is_copied() {
        static_assert(sim::Complex<T> == sim::Complex<typename Tag::lane>,
                      "a complex vector goes with a complex accumulator, and a real with a real");
        return sizeof(sim::part_type<T>) == sizeof(Part);
    }
    NPU_INLINE static void copy(void *to, const void *from, int shift) {
        if constexpr (!sim::Floating<Part>)
            sim::warn_if(shift, "gives a shift between acc32 and a 32-bit vector, which AMD's API "
                                "ignores: use acc64");
        __builtin_memcpy(to, from, sizeof(accum));
    }
};

} // namespace aie
