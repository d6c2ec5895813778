// The kinds of operand: the simulator's own, and those that kernels constrain their templates by.
#pragma once

#include "types.hpp"

namespace aie {
namespace sim {

template <typename T> struct Parts {
    using type = T;
};
template <typename Part> struct Parts<npu_complex<Part>> {
    using type = Part;
};
// A complex number has two parts, and any other number is its own only part.
template <typename T> using part_type = typename Parts<T>::type;
template <typename T> inline constexpr unsigned parts_in = sizeof(T) / sizeof(part_type<T>);

template <typename T>
concept Complex = !std::is_same_v<T, part_type<T>>;
template <typename T>
concept Floating = std::is_floating_point_v<part_type<T>> || std::is_same_v<part_type<T>, bfloat16>;
template <typename T>
concept Scalar = Floating<T> || std::is_integral_v<part_type<T>>;
template <typename T>
concept AccumTag = requires { typename T::lane; };
// A vector, an accumulator or a mask.
template <typename T>
concept Lanes = requires(T x) { x.lanes[0]; };

// `Part`, made complex if `Like` is.
template <typename Like, typename Part>
using with_parts = std::conditional_t<Complex<Like>, npu_complex<Part>, Part>;

// False only once a template is used, for a static_assert that refuses it.
template <typename...> inline constexpr bool never = false;

} // namespace sim

template <typename T>
concept ElemBaseType = sim::Scalar<T>;
template <typename T>
concept Elem = sim::Scalar<T>;
template <typename T>
concept ComplexElem = Elem<T> && sim::Complex<T>;
template <typename T>
concept RealElem = Elem<T> && !sim::Complex<T>;
template <typename T>
concept AccumElemBaseType = sim::AccumTag<T> || std::is_same_v<T, accauto>;
template <typename T>
concept Vector = sim::Lanes<T> && sim::Scalar<typename T::value_type>;
template <typename T>
concept ComplexVector = Vector<T> && sim::Complex<typename T::value_type>;
template <typename T>
concept RealVector = Vector<T> && !sim::Complex<typename T::value_type>;
template <typename T>
concept Accum = sim::Lanes<T> && sim::AccumTag<typename T::value_type>;
template <typename T>
concept Mask = std::is_same_v<T, mask<T::size()>>;

} // namespace aie
