// Vectors. Lanes that the hardware leaves undefined are zero here.
#pragma once

#include "../sim/rounding.hpp"

#include <array>
#include <tuple>

namespace aie {

inline constexpr unsigned vector_decl_align = sim::on_aie2 ? 32 : 64;
template <typename T, unsigned N>
inline constexpr unsigned vector_ldst_align_v =
    N * sizeof(T) < vector_decl_align ? N * sizeof(T) : vector_decl_align;

namespace sim {

// As a default argument, this is the line of the kernel that makes the call.
struct Line {
    const char *file;
    unsigned number;

    NPU_INLINE Line(const char *file = __builtin_FILE(), unsigned number = __builtin_LINE())
        : file(file), number(number) {}
};

NPU_INLINE void check_alignment(const void *place, unsigned bytes, Line line) {
    npu_core_check_alignment(place, bytes, line.file, line.number);
}

// What vectors and accumulators have in common. None of it takes the core any time.
template <template <typename, unsigned> class Kind, typename Tag, typename Lane, unsigned N>
struct Register {
    using value_type = Tag;
    Lane lanes[N]{};

    NPU_INLINE static constexpr unsigned size() { return N; }
    NPU_INLINE static constexpr unsigned bytes() { return N * sizeof(Lane); }
    NPU_INLINE static constexpr unsigned bits() { return 8 * bytes(); }
    NPU_INLINE static constexpr bool is_complex() { return Complex<Lane>; }
    NPU_INLINE static constexpr bool is_real() { return !Complex<Lane>; }
    NPU_INLINE static constexpr bool is_floating_point() { return Floating<Lane>; }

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
    template <typename... Pieces> NPU_INLINE Kind<Tag, N> &upd_all(const Pieces &...pieces) {
        unsigned index = 0;
        return (insert(index++, pieces), ...);
    }
    template <unsigned Part> NPU_INLINE auto split() const {
        if constexpr (Part == N)
            return std::tuple(to_native());
        else
            return std::tuple_cat(extract<N / 2>(0).template split<Part>(),
                                  extract<N / 2>(1).template split<Part>());
    }
    template <unsigned Whole> NPU_INLINE Kind<Tag, Whole> grow(unsigned index = 0) const {
        return Kind<Tag, Whole>().insert(index, static_cast<const Kind<Tag, N> &>(*this));
    }
    template <unsigned Size> NPU_INLINE Kind<Tag, Size> grow_extract(unsigned index) const {
        if constexpr (Size > N)
            return grow<Size>();
        else
            return extract<Size>(index);
    }
    template <unsigned Whole> NPU_INLINE Kind<Tag, Whole> grow_replicate() const {
        return generate<Kind<Tag, Whole>>(NPU_LANE(i) { return lanes[i % N]; });
    }
    NPU_INLINE Kind<Tag, N> to_native() const { return static_cast<const Kind<Tag, N> &>(*this); }
};

// The integer of `Bytes` bytes that is as signed, and as complex, as T.
template <typename T, unsigned Bytes,
          typename Signed =
              std::conditional_t<Bytes == 1, int8, std::conditional_t<Bytes == 2, int16, int32>>>
using resized = with_parts<
    T, std::conditional_t<std::is_signed_v<part_type<T>>, Signed, std::make_unsigned_t<Signed>>>;

// The bits of an integer, read as signed or not.
template <typename T> NPU_INLINE int64_t with_sign(T value, bool is_signed) {
    return is_signed ? int64_t{std::make_signed_t<T>(value)} : std::make_unsigned_t<T>(value);
}

// Narrows to the range of the signed or the unsigned type that is as wide as T.
template <typename T> NPU_INLINE T narrow_with_sign(int64_t value, int shift, bool is_signed) {
    return is_signed ? T(narrow_integer<std::make_signed_t<T>>(value, shift))
                     : T(narrow_integer<std::make_unsigned_t<T>>(value, shift));
}

} // namespace sim

template <typename T, unsigned N> struct vector : sim::Register<vector, T, T, N> {
    static_assert(sim::Scalar<T>, "the simulator has vectors of 8, 16 and 32-bit integers, "
                                  "bfloat16 and float, and of their complex forms");
    using Part = sim::part_type<T>;

    vector() = default;
    template <typename... Values>
    NPU_INLINE explicit(sizeof...(Values) == 0) vector(T first, Values... rest) {
        unsigned index = 0;
        this->lanes[0] = first;
        ((this->lanes[++index] = T(rest)), ...);
    }
    // A cast between the compiler's own vector types keeps the bits.
    template <sim::Lanes Other>
        requires(sizeof(Other) == N * sizeof(T))
    NPU_INLINE explicit vector(const Other &other) {
        __builtin_memcpy(this->lanes, &other, sizeof other);
    }

    NPU_INLINE static constexpr unsigned type_bits() { return 8 * sizeof(T); }
    NPU_INLINE static constexpr bool is_signed() { return !std::is_unsigned_v<Part>; }
    NPU_INLINE static constexpr bool is_integral() { return !sim::Floating<T>; }

    NPU_INLINE T &operator[](unsigned index) { return this->lanes[index % N]; }
    NPU_INLINE T operator[](unsigned index) const { return this->lanes[index % N]; }
    NPU_INLINE T &elem_ref(unsigned index) { return (*this)[index]; }
    NPU_INLINE T elem_const_ref(unsigned index) const { return (*this)[index]; }
    NPU_INLINE T get(unsigned index) const { return (*this)[index]; }
    NPU_INLINE void set(T value, unsigned index) { (*this)[index] = value; }
    NPU_INLINE vector &push(T value) {
        return *this =
                   sim::rearrange<vector>(NPU_LANE(i) { return i ? this->lanes[i - 1] : value; });
    }

    template <aie_dm_resource = aie_dm_resource::none>
    NPU_INLINE void load(const T *from, sim::Line line = {}) {
        sim::check_alignment(from, vector_ldst_align_v<T, N>, line);
        load_unaligned(from);
    }
    template <aie_dm_resource = aie_dm_resource::none>
    NPU_INLINE void store(T *to, sim::Line line = {}) const {
        sim::check_alignment(to, vector_ldst_align_v<T, N>, line);
        store_unaligned(to);
    }
    template <aie_dm_resource = aie_dm_resource::none>
    NPU_INLINE void load_unaligned(const T *from, unsigned = 1) {
        sim::charge_load(sizeof *this);
        __builtin_memcpy(this->lanes, from, sizeof *this);
    }
    template <aie_dm_resource = aie_dm_resource::none>
    NPU_INLINE void store_unaligned(T *to, unsigned = 1) const {
        sim::charge_store(sizeof *this);
        __builtin_memcpy(to, this->lanes, sizeof *this);
    }

    template <typename To> NPU_INLINE auto cast_to() const {
        return __builtin_bit_cast(vector<To, N * sizeof(T) / sizeof(To)>, *this);
    }

    template <typename To = sim::resized<T, 2 * sizeof(Part)>>
    NPU_INLINE vector<To, N> unpack_sign(bool is_signed) const {
        sim::charge_vector(N * sizeof(To), 0);
        return sim::generate_parts<vector<To, N>>(
            NPU_LANE(i) { return sim::with_sign(sim::part(*this, i), is_signed); });
    }
    template <typename To = sim::resized<T, 2 * sizeof(Part)>> NPU_INLINE auto unpack() const {
        return unpack_sign<To>(is_signed());
    }

    // 32-bit lanes pass through an accumulator of that width, which takes them as signed.
    template <typename To = sim::resized<T, sizeof(Part) / 2>>
    NPU_INLINE vector<To, N> pack_sign(bool is_signed) const {
        sim::charge_vector(N * sizeof(To), 0);
        return sim::generate_parts<vector<To, N>>(NPU_LANE(i) {
            int64_t value = sim::with_sign(sim::part(*this, i), is_signed || sizeof(Part) == 4);
            return sim::narrow_with_sign<sim::part_type<To>>(value, 0, is_signed);
        });
    }
    // The instruction that packs 16-bit lanes saturates by their sign, whatever the result's.
    template <typename To = sim::resized<T, sizeof(Part) / 2>> NPU_INLINE auto pack() const {
        return pack_sign<To>(sizeof(Part) == 2 ? is_signed() : vector<To, N>::is_signed());
    }
};

template <typename T, unsigned N = native_vector_length_v<T>> NPU_INLINE auto zeros() {
    if constexpr (sim::AccumTag<T>)
        return accum<T, N>();
    else
        return vector<T, N>();
}
template <Elem T> NPU_INLINE T zero() { return T{}; }

template <typename T, unsigned N = native_vector_length_v<T>>
NPU_INLINE vector<T, N> broadcast(T value) {
    return sim::generate<vector<T, N>>(NPU_LANE(i) { return value; });
}

template <typename To, sim::Lanes V> NPU_INLINE auto vector_cast(const V &values) {
    using Lane = sim::lane_type<decltype(zeros<To, 1>())>;
    return __builtin_bit_cast(decltype(zeros<To, sizeof(V) / sizeof(Lane)>()), values);
}

template <typename T, unsigned N = native_vector_length_v<T>> struct sparse_vector {
    static_assert(sim::never<T>, "the simulator has no sparse vectors");
};

} // namespace aie
