// Vectors, accumulators and masks. Lanes that the hardware leaves undefined are zero here.
#pragma once

#include "rounding.hpp"

struct acc32 {
    using lane = int32_t;
};
struct acc64 {
    using lane = int64_t;
};
struct accfloat {
    using lane = float;
};
struct accauto {};
// The narrower accumulators of the first AI Engine are held in the next size up.
using acc16 = acc32;
using acc24 = acc32;
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;

struct bfp16ebs8;

namespace aie {

inline constexpr unsigned vector_decl_align = __AIE_ARCH__ == 20 ? 32 : 64;
template <typename T>
inline constexpr unsigned native_vector_length_v = sim::register_bytes / sizeof(T);

template <typename T, unsigned N> struct block_vector;

namespace sim {

template <typename T>
concept AccumTag = requires {
    typename T::lane;
};

// What vectors and accumulators have in common. None of it takes the core any time.
template <template <typename, unsigned> class Kind, typename Tag, typename Lane, unsigned N>
struct Register {
    using value_type = Tag;
    Lane lanes[N]{};

    NPU_INLINE static constexpr unsigned size() { return N; }
    NPU_INLINE static constexpr unsigned bytes() { return N * sizeof(Lane); }
    NPU_INLINE static constexpr unsigned bits() { return 8 * bytes(); }

    template <unsigned Part> NPU_INLINE Kind<Tag, Part> extract(unsigned index) const {
        static_assert(Part <= N);
        Kind<Tag, Part> part;
        __builtin_memcpy(part.lanes, lanes + index % (N / Part) * Part, sizeof part.lanes);
        return part;
    }
    template <unsigned Part>
    NPU_INLINE Kind<Tag, N> &insert(unsigned index, const Kind<Tag, Part> &part) {
        static_assert(Part <= N);
        __builtin_memcpy(lanes + index % (N / Part) * Part, part.lanes, sizeof part.lanes);
        return static_cast<Kind<Tag, N> &>(*this);
    }
    template <unsigned Whole> NPU_INLINE Kind<Tag, Whole> grow(unsigned index = 0) const {
        return Kind<Tag, Whole>().insert(index, static_cast<const Kind<Tag, N> &>(*this));
    }
    template <unsigned Whole> NPU_INLINE Kind<Tag, Whole> grow_replicate() const {
        return generate<Kind<Tag, Whole>>(NPU_LANE(i) { return lanes[i % N]; });
    }
    NPU_INLINE Kind<Tag, N> to_native() const { return static_cast<const Kind<Tag, N> &>(*this); }
};

} // namespace sim

template <typename T, unsigned N = native_vector_length_v<T>>
struct vector : sim::Register<vector, T, T, N> {
    static_assert(sim::Scalar<T>,
                  "the simulator has vectors of 8, 16 and 32-bit integers, bfloat16 and float");

    vector() = default;
    template <sim::Scalar... Values>
    requires(sizeof...(Values) > 1) NPU_INLINE vector(Values... values) {
        unsigned index = 0;
        ((this->lanes[index++] = T(values)), ...);
    }
    // A cast between the compiler's own vector types keeps the bits.
    template <sim::Lanes Other>
    requires(sizeof(Other) == N * sizeof(T) &&
             !sim::AccumTag<typename Other::value_type>) NPU_INLINE
        explicit vector(const Other &other) {
        __builtin_memcpy(this->lanes, &other, sizeof other);
    }

    NPU_INLINE T &operator[](unsigned index) { return this->lanes[index % N]; }
    NPU_INLINE T operator[](unsigned index) const { return this->lanes[index % N]; }
    NPU_INLINE T get(unsigned index) const { return (*this)[index]; }
    NPU_INLINE void set(T value, unsigned index) { (*this)[index] = value; }
    NPU_INLINE vector &push(T value) {
        return *this =
                   sim::rearrange<vector>(NPU_LANE(i) { return i ? this->lanes[i - 1] : value; });
    }
    NPU_INLINE void load(const T *from) {
        sim::charge_load(sizeof *this);
        __builtin_memcpy(this->lanes, from, sizeof *this);
    }
    NPU_INLINE void store(T *to) const {
        sim::charge_store(sizeof *this);
        __builtin_memcpy(to, this->lanes, sizeof *this);
    }

    template <typename To> NPU_INLINE auto cast_to() const {
        return __builtin_bit_cast(vector<To, N * sizeof(T) / sizeof(To)>, *this);
    }
    template <typename To = void> NPU_INLINE auto unpack() const {
        using Next = std::conditional_t<sizeof(T) == 1, int16, int32>;
        using Wider = std::conditional_t<std::is_signed_v<T>, Next, std::make_unsigned_t<Next>>;
        using Result = vector<std::conditional_t<std::is_void_v<To>, Wider, To>, N>;
        return sim::rearrange<Result>(NPU_LANE(i) { return this->lanes[i]; });
    }
    template <typename To = void> NPU_INLINE auto pack() const {
        using Next = std::conditional_t<sizeof(T) == 2, int8, int16>;
        using Narrower = std::conditional_t<std::is_signed_v<T>, Next, std::make_unsigned_t<Next>>;
        using Lane = std::conditional_t<std::is_void_v<To>, Narrower, To>;
        return sim::rearrange<vector<Lane, N>>(
            NPU_LANE(i) { return sim::narrow_integer<Lane>(this->lanes[i], 0); });
    }
};

template <typename Tag, unsigned N>
struct accum : sim::Register<accum, Tag, typename Tag::lane, N> {
    static constexpr bool is_real = std::is_same_v<Tag, accfloat>;

    accum() = default;
    template <typename T> NPU_INLINE accum(const vector<T, N> &values, int shift = 0) {
        from_vector(values, shift);
    }
    NPU_INLINE explicit accum(const block_vector<bfp16ebs8, N> &values)
        : accum(values.to_accum()) {}

    // Floats that meet a 32-bit integer accumulator pass through it as bits, as in the hardware.
    template <typename T> NPU_INLINE void from_vector(const vector<T, N> &values, int shift = 0) {
        static_assert(sim::Real<T> || !is_real, "use aie::to_float");
        *this = sim::generate<accum>(NPU_LANE(i) {
            if constexpr (is_real)
                return float(values.lanes[i]);
            else if constexpr (sim::Real<T>)
                return __builtin_bit_cast(typename Tag::lane, values.lanes[i]);
            else
                return int64_t{values.lanes[i]} << shift;
        });
    }
    template <typename T> NPU_INLINE auto to_vector(int shift = 0) const {
        if constexpr (std::is_same_v<T, bfp16ebs8>) {
            return block_vector<T, N>::from_accum(*this);
        } else {
            static_assert(sim::Real<T> || !is_real, "use aie::to_fixed");
            return sim::generate<vector<T, N>>(NPU_LANE(i) {
                if constexpr (is_real)
                    return sim::narrow_real<T>(this->lanes[i]);
                else if constexpr (sim::Real<T>)
                    return __builtin_bit_cast(T, this->lanes[i]);
                else
                    return sim::narrow_integer<T>(this->lanes[i], shift);
            });
        }
    }
    template <sim::Real T>
    requires is_real NPU_INLINE operator vector<T, N>() const { return to_vector<T>(); }
};

template <unsigned N> struct mask {
    bool lanes[N]{};

    mask() = default;
    NPU_INLINE explicit mask(bool all) { __builtin_memset(lanes, all, N); }
    template <typename... Words> NPU_INLINE static mask from_uint32(Words... words) {
        const uint32_t given[sim::pieces(N, 32)] = {uint32_t(words)...};
        return sim::generate<mask>(NPU_LANE(i) { return given[i / 32] >> i % 32 & 1; });
    }
    NPU_INLINE static mask from_uint64(uint64_t word) {
        return sim::generate<mask>(NPU_LANE(i) { return i < 64 && word >> i & 1; });
    }
    NPU_INLINE static constexpr unsigned size() { return N; }
    NPU_INLINE bool test(unsigned index) const { return lanes[index % N]; }
    NPU_INLINE void set(unsigned index) { lanes[index % N] = true; }
    NPU_INLINE void clear(unsigned index) { lanes[index % N] = false; }
    NPU_INLINE unsigned count() const {
        unsigned total = 0;
        sim::repeat(
            N, NPU_LANE(i) { total += lanes[i]; });
        return total;
    }
    NPU_INLINE bool empty() const { return count() == 0; }
    NPU_INLINE bool full() const { return count() == N; }
    NPU_INLINE mask operator~() const {
        return sim::generate<mask>(NPU_LANE(i) { return !lanes[i]; });
    }
    NPU_INLINE mask operator&(const mask &other) const {
        return sim::generate<mask>(NPU_LANE(i) { return lanes[i] && other.lanes[i]; });
    }
    NPU_INLINE mask operator|(const mask &other) const { return ~(~*this & ~other); }
};

template <typename T, unsigned N = native_vector_length_v<T>> NPU_INLINE auto zeros() {
    if constexpr (sim::AccumTag<T>)
        return accum<T, N>();
    else
        return vector<T, N>();
}

template <typename T, unsigned N = native_vector_length_v<T>>
NPU_INLINE vector<T, N> broadcast(T value) {
    return sim::generate<vector<T, N>>(NPU_LANE(i) { return value; });
}

template <typename To, typename T, unsigned N>
NPU_INLINE auto vector_cast(const vector<T, N> &values) {
    return values.template cast_to<To>();
}
template <typename Tag, typename T, unsigned N>
NPU_INLINE accum<Tag, N> from_vector(const vector<T, N> &values, int shift = 0) {
    return {values, shift};
}
template <typename T, typename Tag, unsigned N>
NPU_INLINE auto to_vector(const accum<Tag, N> &values, int shift = 0) {
    return values.template to_vector<T>(shift);
}
template <sim::Lanes V> NPU_INLINE auto unpack(const V &values) { return values.unpack(); }
template <sim::Lanes V> NPU_INLINE auto pack(const V &values) { return values.pack(); }

} // namespace aie
