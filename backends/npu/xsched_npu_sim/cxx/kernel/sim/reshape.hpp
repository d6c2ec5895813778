// Operations that move lanes about.
#pragma once

#include "../aie_api/vector.hpp"

namespace aie {

template <sim::Lanes V, typename... Rest>
NPU_INLINE auto concat(const V &first, const Rest &...rest) {
    auto whole = first.template grow<V::size() * (1 + sizeof...(Rest))>();
    unsigned index = 0;
    (whole.insert(++index, V(rest)), ...);
    return whole;
}
template <sim::Lanes V> NPU_INLINE auto concat(const std::pair<V, V> &halves) {
    return concat(halves.first, halves.second);
}

template <sim::Lanes V> NPU_INLINE V shuffle_down_fill(const V &v, const V &fill, unsigned count) {
    return sim::rearrange<V>(
        NPU_LANE(i) { return (i + count < V::size() ? v : fill).lanes[(i + count) % V::size()]; });
}
template <sim::Lanes V> NPU_INLINE V shuffle_up_fill(const V &v, const V &fill, unsigned count) {
    return shuffle_down_fill(fill, v, V::size() - count);
}
template <sim::Lanes V> NPU_INLINE V shuffle_down(const V &v, unsigned count) {
    return shuffle_down_fill(v, V(), count);
}
template <sim::Lanes V> NPU_INLINE V shuffle_up(const V &v, unsigned count) {
    return shuffle_up_fill(v, V(), count);
}
template <sim::Lanes V> NPU_INLINE V shuffle_down_rotate(const V &v, unsigned count) {
    return shuffle_down_fill(v, v, count);
}
template <sim::Lanes V> NPU_INLINE V shuffle_up_rotate(const V &v, unsigned count) {
    return shuffle_up_fill(v, v, count);
}
template <typename T, unsigned N>
NPU_INLINE auto shuffle_down_replicate(const vector<T, N> &v, unsigned count) {
    return shuffle_down_fill(v, broadcast<T, N>(v[N - 1]), count);
}
template <typename T, unsigned N>
NPU_INLINE auto shuffle_up_replicate(const vector<T, N> &v, unsigned count) {
    return shuffle_up_fill(v, broadcast<T, N>(v[0]), count);
}
template <sim::Lanes V> NPU_INLINE V reverse(const V &v) {
    return sim::rearrange<V>(NPU_LANE(i) { return v[V::size() - 1 - i]; });
}

// Every other run of `step` lanes, from the first or from the second.
template <typename T, unsigned N>
NPU_INLINE auto filter_even(const vector<T, N> &v, unsigned step = 1) {
    return sim::rearrange<vector<T, N / 2>>(NPU_LANE(i) { return v[i + i / step * step]; });
}
template <typename T, unsigned N>
NPU_INLINE auto filter_odd(const vector<T, N> &v, unsigned step = 1) {
    return sim::rearrange<vector<T, N / 2>>(NPU_LANE(i) { return v[i + i / step * step + step]; });
}

template <ComplexElem T> NPU_INLINE auto real(T z) { return z.real; }
template <ComplexElem T> NPU_INLINE auto imag(T z) { return z.imag; }
template <ComplexVector V> NPU_INLINE auto real(const V &v) {
    return filter_even(v.template cast_to<sim::lane_part<V>>());
}
template <ComplexVector V> NPU_INLINE auto imag(const V &v) {
    return filter_odd(v.template cast_to<sim::lane_part<V>>());
}

template <sim::Lanes V>
NPU_INLINE std::pair<V, V> interleave_unzip(const V &a, const V &b, unsigned step) {
    auto both = concat(a, b);
    return {filter_even(both, step), filter_odd(both, step)};
}
template <sim::Lanes V>
NPU_INLINE std::pair<V, V> interleave_zip(const V &a, const V &b, unsigned step) {
    auto both = sim::rearrange<decltype(concat(a, b))>(
        NPU_LANE(i) { return (i / step % 2 ? b : a)[i / (2 * step) * step + i % step]; });
    return {both.template extract<V::size()>(0), both.template extract<V::size()>(1)};
}

template <sim::Lanes V> NPU_INLINE V transpose(const V &v, unsigned rows, unsigned columns) {
    return sim::rearrange<V>(NPU_LANE(i) { return v[i % rows * columns + i / rows]; });
}

namespace detail {
// Not public, but kernels call it for the shapes that aie::transpose once refused.
template <typename T, unsigned N> struct transpose {
    NPU_INLINE static vector<T, N> run(const vector<T, N> &v, unsigned rows, unsigned columns) {
        return aie::transpose(v, rows, columns);
    }
};
} // namespace detail

} // namespace aie
