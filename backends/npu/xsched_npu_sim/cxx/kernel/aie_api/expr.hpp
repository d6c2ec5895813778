// Operands that an instruction changes as it reads them, as in `mul(a, op_conj(b))`.
#pragma once

#include "../sim/arithmetic.hpp"

namespace aie {
namespace sim {

// A multiplier changes a factor after widening it, so negating the least integer does not wrap.
template <typename Operand> struct Modified {
    using value_type = lane_type<Operand>;
    Operand value;
    bool conjugated = false, negated = false, is_signed = !std::is_unsigned_v<lane_part<Operand>>;
};

template <typename Operand> NPU_INLINE Modified<Operand> modified(const Operand &operand) {
    return {operand};
}
template <typename Operand> NPU_INLINE auto modified(const Modified<Operand> &operand) {
    return operand;
}
template <typename Operand>
using unmodified_type = decltype(modified(std::declval<Operand>()).value);
template <typename Operand> using factor_type = lane_type<unmodified_type<Operand>>;

// A lane of an operand, with parts as wide as the accumulator's.
template <typename Wide, typename Operand>
NPU_INLINE auto factor(const Operand &operand, unsigned index) {
    auto value = lane(operand, index % (Lanes<Operand> ? lanes_of<Operand> : 1));
    return flushed(static_cast<with_parts<decltype(value), Wide>>(value));
}
template <typename Wide, typename Operand>
NPU_INLINE auto factor(const Modified<Operand> &operand, unsigned index) {
    using T = lane_type<Operand>;
    auto value = factor<Wide>(operand.value, index);
    if constexpr (Complex<T>)
        value.imag = operand.conjugated ? -value.imag : value.imag;
    else if constexpr (!Floating<T>)
        value = with_sign(T(value), operand.is_signed);
    return operand.negated ? -value : value;
}

// An accumulator, and whether products are taken from it or added to it.
template <typename Sum, bool Subtracts> struct Directed {
    Sum sum;
};
template <bool Subtracts, Accum Sum> NPU_INLINE Directed<Sum, Subtracts> directed(const Sum &sum) {
    return {sum};
}
template <bool, typename Sum, bool Subtracts>
NPU_INLINE auto directed(const Directed<Sum, Subtracts> &already) {
    return already;
}

template <typename Matrix> struct Transposed {
    Matrix rows;
};

} // namespace sim

template <Accum Sum> NPU_INLINE auto op_add(const Sum &sum) { return sim::directed<false>(sum); }
template <Accum Sum> NPU_INLINE auto op_sub(const Sum &sum) { return sim::directed<true>(sum); }
template <Accum Sum> NPU_INLINE Sum op_zero(const Sum &sum, bool to_zero) {
    return sim::generate_parts<Sum>(NPU_LANE(i) { return to_zero ? 0 : sim::part(sum, i); });
}
template <Accum Sum> NPU_INLINE Sum op_neg(const Sum &sum, bool negate) {
    return sim::generate<Sum>(NPU_LANE(i) { return negate ? -sum.lanes[i] : sum.lanes[i]; });
}

template <typename A> NPU_INLINE auto op_neg(const A &a, bool negate) {
    auto operand = sim::modified(a);
    operand.negated ^= negate;
    return operand;
}
template <typename A> NPU_INLINE auto op_conj(const A &a) {
    auto operand = sim::modified(a);
    operand.conjugated ^= true;
    return operand;
}
template <typename A> NPU_INLINE auto op_sign(const A &a, bool is_signed) {
    auto operand = sim::modified(a);
    operand.is_signed = is_signed;
    return operand;
}
template <typename T, unsigned N> NPU_INLINE auto op_transpose(const block_vector<T, N> &matrix) {
    return sim::Transposed<block_vector<T, N>>{matrix};
}

// These generations have no instruction that does these on the way.
template <typename A> NPU_INLINE A op_none(const A &a) { return a; }
template <typename A> NPU_INLINE A op_abs(const A &a) { return abs(a); }
template <Vector V> NPU_INLINE V op_max(const V &a, const V &b) { return max(a, b); }
template <Vector V> NPU_INLINE V op_min(const V &a, const V &b) { return min(a, b); }

// The conversions that take op_sign.
template <typename A> NPU_INLINE auto unpack(const A &a) {
    auto operand = sim::modified(a);
    return operand.value.unpack_sign(operand.is_signed);
}
template <typename A> NPU_INLINE auto pack(const A &a) {
    auto operand = sim::modified(a);
    return operand.value.pack_sign(operand.is_signed);
}
template <typename Tag, typename A> NPU_INLINE auto from_vector(const A &a, int shift = 0) {
    auto operand = sim::modified(a);
    accum<Tag, operand.value.size()> sum;
    sum.from_vector_sign(operand.value, operand.is_signed, shift);
    return sum;
}
template <typename T, typename Sum> NPU_INLINE auto to_vector(const Sum &sum, int shift = 0) {
    return sum.template to_vector<T>(shift);
}
template <typename T, typename Sum>
NPU_INLINE auto to_vector(const sim::Modified<Sum> &sum, int shift = 0) {
    return sum.value.template to_vector_sign<T>(sum.is_signed, shift);
}

} // namespace aie
