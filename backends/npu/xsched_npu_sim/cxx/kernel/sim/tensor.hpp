// Streams that visit the vectors of a tensor, the last dimension fastest, and then start again.
#pragma once

#include "memory.hpp"

namespace aie {

// The step is in vectors.
struct tensor_dim {
    unsigned num;
    int step;

    NPU_INLINE constexpr tensor_dim(unsigned num = 1, int step = 0) : num(num), step(step) {}
};

namespace sim {

template <typename T, unsigned N, unsigned Rank> struct Tensor {
    tensor_dim dims[Rank];
};

// The hardware counts in three dimensions. With more, a stream covers the first three, and what it
// pops is a stream of the rest.
template <typename T, unsigned N, unsigned Rank> class TensorStream {
    using Vector = vector<std::remove_const_t<T>, N>;
    static constexpr unsigned own_rank = Rank < 3 ? Rank : 3;
    T *first;
    tensor_dim dims[Rank];
    unsigned visited = 0;
    Line line;

    NPU_UNCOUNTED T *advance() {
        T *place = first;
        for (unsigned dim = own_rank, rest = visited++; dim--; rest /= dims[dim].num)
            place += ptrdiff_t{dims[dim].step} * (rest % dims[dim].num) * N;
        return place;
    }

  public:
    NPU_INLINE TensorStream(T *first, const tensor_dim *given, Line line)
        : first(first), line(line) {
        __builtin_memcpy(dims, given, sizeof dims);
    }

    NPU_INLINE auto pop() {
        if constexpr (Rank > own_rank)
            return TensorStream<T, N, Rank - own_rank>(advance(), dims + own_rank, line);
        else
            return load_v<N>(advance(), line);
    }
    NPU_INLINE void push(const Vector &values)
        requires(Rank == own_rank)
    {
        store_v(advance(), values, line);
    }
    NPU_INLINE TensorStream &operator>>(Vector &values) {
        values = pop();
        return *this;
    }
    NPU_INLINE TensorStream &operator<<(const Vector &values) {
        push(values);
        return *this;
    }
};

} // namespace sim

template <typename T, unsigned N, typename... Dims>
NPU_INLINE constexpr auto make_tensor_descriptor(Dims... dims) {
    return sim::Tensor<T, N, sizeof...(Dims)>{{dims...}};
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N, unsigned Rank>
NPU_INLINE auto make_tensor_buffer_stream(T *first,
                                          const sim::Tensor<std::remove_const_t<T>, N, Rank> &shape,
                                          sim::Line line = {}) {
    return sim::TensorStream<T, N, Rank>(first, shape.dims, line);
}
template <aie_dm_resource = aie_dm_resource::none, typename T, typename Tensor>
NPU_INLINE auto make_restrict_tensor_buffer_stream(T *first, const Tensor &shape,
                                                   sim::Line line = {}) {
    return make_tensor_buffer_stream(first, shape, line);
}

} // namespace aie
