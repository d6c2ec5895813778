// Lookup tables. For four reads a cycle, a table holds each 128 bits twice, and has a second copy.
#pragma once

#include "vector.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

template <unsigned Reads, typename Offset, typename Slope = Offset> struct lut {
    static_assert(Reads == 4, "the simulator has only aie::lut<4, ...>");
    using offset_type = Offset;

    NPU_INLINE lut(unsigned size, const void *first_copy, const void *)
        : size(size), bytes(static_cast<const char *>(first_copy)) {}

    template <typename Entry> NPU_INLINE Entry entry(unsigned index) const {
        constexpr unsigned per_bank = 16 / sizeof(Entry);
        Entry found;
        __builtin_memcpy(&found, bytes + (index + index / per_bank * per_bank) * sizeof found,
                         sizeof found);
        return found;
    }
    NPU_INLINE unsigned nearest(double index) const {
        return index >= size ? size - 1 : index > 0 ? index : 0;
    }
    NPU_INLINE static void charge(unsigned lanes) {
        sim::charge_load(lanes / Reads * sim::port_bytes);
    }

    unsigned size;
    const char *bytes;
};

template <typename Key, typename Table, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
    using Value = typename Table::offset_type;
    static_assert(sizeof(Value) > 1, "the simulator has no tables of 8-bit values");
    Table table;
    unsigned step_bits, bias;

  public:
    NPU_INLINE parallel_lookup(const Table &table, unsigned step_bits = 0, unsigned bias = 0)
        : table(table), step_bits(step_bits), bias(bias) {}

    template <unsigned N> NPU_INLINE vector<Value, N> fetch(const vector<Key, N> &keys) const {
        Table::charge(N);
        return sim::rearrange<vector<Value, N>>(NPU_LANE(i) {
            int64_t index = (int64_t{keys.lanes[i]} >> step_bits) + bias;
            bool wraps = Policy == lut_oor_policy::truncate;
            return table.template entry<Value>(wraps ? index & (table.size - 1)
                                                     : table.nearest(index));
        });
    }
};

template <typename Key, typename Table> class linear_approx {
    static_assert(std::is_same_v<Key, bfloat16>,
                  "the simulator has linear_approx for bfloat16 only");
    struct Segment {
        bfloat16 unused, slope;
        float offset;
    };
    Table table;
    int step_bits, bias;

  public:
    NPU_INLINE linear_approx(const Table &table, int step_bits, int bias = 0, int = 0)
        : table(table), step_bits(step_bits), bias(bias) {}

    template <unsigned N> NPU_INLINE accum<accfloat, N> compute(const vector<Key, N> &keys) const {
        Table::charge(N);
        return sim::compute<accum<accfloat, N>>(NPU_LANE(i) {
            float x = keys.lanes[i];
            auto segment = table.template entry<Segment>(
                table.nearest(__builtin_floor(__builtin_ldexp(x, -step_bits)) + bias));
            return segment.slope * x + segment.offset;
        });
    }
};

} // namespace aie
