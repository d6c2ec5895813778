// Loads and stores. The hardware drops the low bits of a misaligned address. Here the address is
// used as it is, with a warning.
#pragma once

#include "../aie_api/vector.hpp"

namespace aie {
namespace sim {

template <typename T> NPU_INLINE T *rounded_down(T *place, size_t bytes) {
    return (T *)((char *)place - npu_core_address(place) % bytes);
}

} // namespace sim

template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_v(const T *from, sim::Line line = {}) {
    vector<T, N ? N : native_vector_length_v<T>> values;
    values.load(from, line);
    return values;
}
template <aie_dm_resource, typename T> NPU_INLINE auto load_v(const T *from, sim::Line line = {}) {
    return load_v(from, line);
}
template <unsigned N = 0, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_unaligned_v(const T *from, unsigned aligned_lanes = 1, sim::Line line = {}) {
    vector<T, N ? N : native_vector_length_v<T>> values;
    sim::check_alignment(from, aligned_lanes * sizeof(T), line);
    values.load_unaligned(from);
    return values;
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_floor_bytes_v(const T *from, size_t bytes, sim::Line line = {}) {
    return load_v<N>(sim::rounded_down(from, bytes), line);
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE auto load_floor_v(const T *from, unsigned lanes = N, sim::Line line = {}) {
    return load_floor_bytes_v<N>(from, lanes * sizeof(T), line);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
NPU_INLINE T *store_v(T *to, const vector<T, N> &values, sim::Line line = {}) {
    values.store(to, line);
    return to;
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
NPU_INLINE T *store_unaligned_v(T *to, const vector<T, N> &values, unsigned aligned_lanes = 1,
                                sim::Line line = {}) {
    sim::check_alignment(to, aligned_lanes * sizeof(T), line);
    values.store_unaligned(to);
    return to;
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
NPU_INLINE T *store_floor_bytes_v(T *to, const vector<T, N> &values, size_t bytes,
                                  sim::Line line = {}) {
    return store_v(sim::rounded_down(to, bytes), values, line);
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
NPU_INLINE T *store_floor_v(T *to, const vector<T, N> &values, unsigned lanes = N,
                            sim::Line line = {}) {
    return store_floor_bytes_v(to, values, lanes * sizeof(T), line);
}

} // namespace aie
