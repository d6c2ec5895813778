// Loads, stores and iterators. Unlike the hardware, they take any address as it is.
#pragma once

#include "vector.hpp"

enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };

namespace aie {

template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_v(const T *from) {
    vector<T, N ? N : native_vector_length_v<T>> values;
    values.load(from);
    return values;
}
template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_unaligned_v(const T *from, unsigned = 1) {
    return load_v<N>(from);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
NPU_INLINE T *store_v(T *to, const vector<T, N> &values) {
    values.store(to);
    return to;
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
NPU_INLINE T *store_unaligned_v(T *to, const vector<T, N> &values, unsigned = 1) {
    return store_v(to, values);
}

// What is done through a reference is not seen, so each use counts as a load.
template <typename T, unsigned N> struct vector_iterator {
    using Vector = vector<std::remove_const_t<T>, N>;
    using reference = std::conditional_t<std::is_const_v<T>, const Vector, Vector> &;
    T *place;

    NPU_INLINE reference operator*() const {
        sim::charge_load(sizeof(Vector));
        return reinterpret_cast<reference>(*place);
    }
    NPU_INLINE auto operator->() const { return &**this; }
    NPU_INLINE reference operator[](int steps) const { return *(*this + steps); }
    NPU_INLINE vector_iterator operator+(int steps) const { return {place + steps * int(N)}; }
    NPU_INLINE vector_iterator operator-(int steps) const { return *this + -steps; }
    NPU_INLINE vector_iterator &operator+=(int steps) { return *this = *this + steps; }
    NPU_INLINE vector_iterator &operator-=(int steps) { return *this += -steps; }
    NPU_INLINE vector_iterator &operator++() { return *this += 1; }
    NPU_INLINE vector_iterator &operator--() { return *this -= 1; }
    NPU_INLINE vector_iterator operator++(int) { return ++*this - 1; }
    NPU_INLINE vector_iterator operator--(int) { return --*this + 1; }
    bool operator==(const vector_iterator &) const = default;
};

#define NPU_BEGIN(name, Element)                                                                   \
    template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>                     \
    NPU_INLINE vector_iterator<Element, N> name(T *first) {                                        \
        return {first};                                                                            \
    }
NPU_BEGIN(begin_vector, T)
NPU_BEGIN(begin_restrict_vector, T)
NPU_BEGIN(cbegin_vector, const T)
NPU_BEGIN(cbegin_restrict_vector, const T)
#undef NPU_BEGIN

} // namespace aie
