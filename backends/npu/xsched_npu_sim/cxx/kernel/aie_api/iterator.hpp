// Iterators and streams over memory.
#pragma once

#include "../sim/memory.hpp"

namespace aie {
namespace sim {

enum class Walk { aligned, unaligned, circular };

// Steps over vectors of N lanes, or over scalars if N is 0.
template <typename T, unsigned N, Walk How> class Iterator {
    using Element = std::remove_const_t<T>;
    static constexpr ptrdiff_t stride = N ? N : 1;
    T *first;
    ptrdiff_t offset = 0, period;
    Line line;

  public:
    using value_type = std::conditional_t<N == 0, Element, vector<Element, stride>>;
    using reference = std::conditional_t<std::is_const_v<T>, const value_type, value_type> &;
    using difference_type = ptrdiff_t;

    NPU_INLINE Iterator(T *first = nullptr, size_t period = 0, Line line = {})
        : first(first), period(period), line(line) {}

    // What is done through a reference is not seen, so each use of a vector counts as a load.
    NPU_INLINE reference operator*() const {
        if constexpr (N > 0 && How != Walk::unaligned)
            check_alignment(first + offset, vector_ldst_align_v<Element, N>, line);
        if constexpr (N > 0) charge_load(sizeof(value_type));
        return reinterpret_cast<reference>(first[offset]);
    }
    NPU_INLINE auto operator->() const { return &**this; }
    NPU_INLINE reference operator[](ptrdiff_t steps) const { return *(*this + steps); }

    NPU_INLINE Iterator &operator+=(ptrdiff_t steps) {
        offset += steps * stride;
        if constexpr (How == Walk::circular) offset = (offset % period + period) % period;
        return *this;
    }
    NPU_INLINE Iterator &operator-=(ptrdiff_t steps) { return *this += -steps; }
    NPU_INLINE Iterator operator+(ptrdiff_t steps) const { return Iterator(*this) += steps; }
    NPU_INLINE Iterator operator-(ptrdiff_t steps) const { return *this + -steps; }
    NPU_INLINE Iterator &operator++() { return *this += 1; }
    NPU_INLINE Iterator &operator--() { return *this -= 1; }
    NPU_INLINE Iterator operator++(int) { return ++*this - 1; }
    NPU_INLINE Iterator operator--(int) { return --*this + 1; }
    NPU_INLINE bool operator==(const Iterator &other) const {
        return first + offset == other.first + other.offset;
    }
};

template <typename T, unsigned N, Walk How> class Stream {
    using Vector = vector<std::remove_const_t<T>, N>;
    T *place;
    Line line;

  public:
    NPU_INLINE Stream(T *first, Line line = {}) : place(first), line(line) {}

    NPU_INLINE Vector pop() {
        place += N;
        return How == Walk::aligned ? load_v<N>(place - N, line) : load_unaligned_v<N>(place - N);
    }
    NPU_INLINE void push(const Vector &values) {
        How == Walk::aligned ? store_v(place, values, line) : store_unaligned_v(place, values);
        place += N;
    }
    NPU_INLINE Stream &operator>>(Vector &values) {
        values = pop();
        return *this;
    }
    NPU_INLINE Stream &operator<<(const Vector &values) {
        push(values);
        return *this;
    }
};

} // namespace sim

#define NPU_RESOURCE aie_dm_resource = aie_dm_resource::none

template <typename T, unsigned N, NPU_RESOURCE>
using vector_iterator = sim::Iterator<T, N, sim::Walk::aligned>;
template <typename T, unsigned N, NPU_RESOURCE>
using const_vector_iterator = vector_iterator<const T, N>;
template <typename T, unsigned N, NPU_RESOURCE>
using restrict_vector_iterator = vector_iterator<T, N>;

template <NPU_RESOURCE, typename T> NPU_INLINE T *begin(T *first, size_t) { return first; }
template <NPU_RESOURCE, typename T> NPU_INLINE T *end(T *first, size_t n) { return first + n; }
template <NPU_RESOURCE, typename T> NPU_INLINE const T *cbegin(const T *first, size_t) {
    return first;
}
template <NPU_RESOURCE, typename T> NPU_INLINE const T *cend(const T *first, size_t n) {
    return first + n;
}

#define NPU_LINEAR(name, Element, how)                                                             \
    template <unsigned N, NPU_RESOURCE, typename T>                                                \
    NPU_INLINE sim::Iterator<Element, N, sim::Walk::how> name(T *first, sim::Line line = {}) {     \
        return {first, 0, line};                                                                   \
    }
// The length of the circle is an argument, or a template argument, or that of an array.
#define NPU_CIRCULAR(name, Element)                                                                \
    template <NPU_RESOURCE, typename T> NPU_INLINE auto name(T *first, size_t length) {            \
        return sim::Iterator<Element, 0, sim::Walk::circular>(first, length);                      \
    }                                                                                              \
    template <size_t Length, NPU_RESOURCE, typename T> NPU_INLINE auto name(T *first) {            \
        return name(first, Length);                                                                \
    }                                                                                              \
    template <NPU_RESOURCE, typename T, size_t Length> NPU_INLINE auto name(T(&array)[Length]) {   \
        return name(array, Length);                                                                \
    }
#define NPU_VECTOR_CIRCULAR(name, Element)                                                         \
    template <unsigned N, NPU_RESOURCE, typename T>                                                \
    NPU_INLINE auto name(T *first, size_t length, sim::Line line = {}) {                           \
        return sim::Iterator<Element, N, sim::Walk::circular>(first, length, line);                \
    }                                                                                              \
    template <unsigned N, size_t Length, NPU_RESOURCE, typename T>                                 \
    NPU_INLINE auto name(T *first, sim::Line line = {}) {                                          \
        return name<N>(first, Length, line);                                                       \
    }                                                                                              \
    template <unsigned N, NPU_RESOURCE, typename T, size_t Length>                                 \
    NPU_INLINE auto name(T(&array)[Length], sim::Line line = {}) {                                 \
        return name<N>(array, Length, line);                                                       \
    }
#define NPU_ITERATORS(begin, Element)                                                              \
    NPU_LINEAR(begin##_vector, Element, aligned)                                                   \
    NPU_LINEAR(begin##_restrict_vector, Element, aligned)                                          \
    NPU_LINEAR(begin##_unaligned_vector, Element, unaligned)                                       \
    NPU_CIRCULAR(begin##_circular, Element)                                                        \
    NPU_CIRCULAR(begin##_random_circular, Element)                                                 \
    NPU_VECTOR_CIRCULAR(begin##_vector_circular, Element)                                          \
    NPU_VECTOR_CIRCULAR(begin##_vector_random_circular, Element)
NPU_ITERATORS(begin, T)
NPU_ITERATORS(cbegin, const T)

#define NPU_STREAM(name, Element, how)                                                             \
    template <typename T, unsigned N, NPU_RESOURCE>                                                \
    using name = sim::Stream<Element, N, sim::Walk::how>;                                          \
    template <unsigned N, NPU_RESOURCE, typename T>                                                \
    NPU_INLINE name<T, N> make_##name(Element *first, sim::Line line = {}) {                       \
        return {first, line};                                                                      \
    }
NPU_STREAM(vector_input_buffer_stream, const T, aligned)
NPU_STREAM(vector_output_buffer_stream, T, aligned)
NPU_STREAM(unaligned_vector_input_buffer_stream, const T, unaligned)
NPU_STREAM(unaligned_vector_output_buffer_stream, T, unaligned)

#undef NPU_STREAM
#undef NPU_ITERATORS
#undef NPU_VECTOR_CIRCULAR
#undef NPU_CIRCULAR
#undef NPU_LINEAR
#undef NPU_RESOURCE

} // namespace aie
