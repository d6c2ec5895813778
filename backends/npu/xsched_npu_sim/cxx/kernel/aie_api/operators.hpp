// The API's operations as operators, for `using namespace aie::operators`.
#pragma once

#include "aie.hpp"

namespace aie::operators {

#define NPU_OPERATOR(sign, function)                                                               \
    template <typename A, typename B>                                                              \
        requires(sim::lanes_of<A, B> > 0 && !Mask<A>)                                              \
    NPU_INLINE auto operator sign(const A &a, const B &b) {                                        \
        return function(a, b);                                                                     \
    }
NPU_OPERATOR(+, add)
NPU_OPERATOR(-, sub)
NPU_OPERATOR(&, bit_and)
NPU_OPERATOR(|, bit_or)
NPU_OPERATOR(^, bit_xor)
NPU_OPERATOR(<, lt)
NPU_OPERATOR(<=, le)
NPU_OPERATOR(>, gt)
NPU_OPERATOR(>=, ge)
NPU_OPERATOR(==, eq)
NPU_OPERATOR(!=, neq)
#undef NPU_OPERATOR

template <sim::Lanes A, typename B> NPU_INLINE A &operator+=(A &a, const B &b) {
    return a = add(a, b);
}
template <sim::Lanes A, typename B> NPU_INLINE A &operator-=(A &a, const B &b) {
    return a = sub(a, b);
}
template <sim::Lanes A> NPU_INLINE A operator-(const A &a) { return neg(a); }
template <Vector V> NPU_INLINE V operator~(const V &v) { return bit_not(v); }
template <Vector V> NPU_INLINE V operator<<(const V &v, unsigned shift) {
    return upshift(v, shift);
}
template <Vector V> NPU_INLINE V operator>>(const V &v, unsigned shift) {
    return downshift(v, shift);
}

} // namespace aie::operators
