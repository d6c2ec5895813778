// Lookup tables. For four reads a cycle, a table holds each 128 bits twice, and has a second copy.
#pragma once

#include "convert.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

namespace sim {

// What is `offset` bytes into a table, not counting its repeats.
template <typename Entry> NPU_INLINE Entry read_table(const void *table, size_t offset) {
    Entry found;
    __builtin_memcpy(&found, static_cast<const char *>(table) + offset + offset / 16 * 16,
                     sizeof found);
    return found;
}

NPU_INLINE void charge_lookups(unsigned lanes) { charge_load(lanes / 4 * port_bytes); }

} // namespace sim

template <unsigned Reads, typename Offset, typename Slope = Offset> struct lut {
    static_assert(Reads == 4, "AMD's lookups take only aie::lut<4, ...>");
    using offset_type = Offset;
    using slope_type = Slope;

    NPU_INLINE lut(unsigned size, const void *first_copy, const void *second_copy,
                   sim::Line line = {})
        : size(size), bytes(first_copy) {
        sim::check_alignment(first_copy, sim::port_bytes, line);
        sim::check_alignment(second_copy, sim::port_bytes, line);
    }

    template <typename Entry> NPU_INLINE Entry nearest_entry(int64_t index) const {
        index = index >= size ? size - 1 : index > 0 ? index : 0;
        return sim::read_table<Entry>(bytes, index * sizeof(Entry));
    }

    unsigned size;
    const void *bytes;
};

template <typename Key, typename Table, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
    using Value = typename Table::offset_type;
    // An 8-bit value takes 16 bits of the table.
    using Entry = std::conditional_t<sizeof(Value) == 1, sim::resized<Value, 2>, Value>;
    static constexpr int address_bits = __builtin_ctz(2 * sizeof(Entry));
    Table table;
    int step_bits, bias;

  public:
    NPU_INLINE parallel_lookup(const Table &table, unsigned step_bits = 0, unsigned bias = 0)
        : table(table), step_bits(step_bits), bias(bias) {}

    // A key is shifted into an address, so the rounding mode can carry it to the next entry.
    template <unsigned N> NPU_INLINE vector<Value, N> fetch(const vector<Key, N> &keys) const {
        sim::charge_lookups(N);
        return sim::rearrange<vector<Value, N>>(NPU_LANE(i) {
            int64_t address = sim::shift_and_round(keys.lanes[i], step_bits - address_bits);
            int64_t index = (address >> address_bits) + bias;
            if (Policy == lut_oor_policy::truncate) index &= table.size - 1;
            Entry entry = table.template nearest_entry<Entry>(index);
            if constexpr (sizeof(Value) == 1)
                return sim::saturated<Value>(entry);
            else
                return entry;
        });
    }
};

// Each entry has the slope and the offset of a line.
template <typename Key, typename Table> class linear_approx {
    using Offset = typename Table::offset_type;
    using Tag = std::conditional_t<sim::Floating<Key>, accfloat,
                                   std::conditional_t<sizeof(Key) == 1, acc32, acc64>>;
    struct Segment {
        Offset slope, offset;
    };
    Table table;
    int step_bits, bias, offset_shift;

    // The slope is the upper half of a float, and multiplies the whole key.
    NPU_INLINE float at(bfloat16 key) const {
        int64_t index = int64_t{sim::floor_to_int32(key, -step_bits)} + bias;
        auto [slope, offset] = table.template nearest_entry<Segment>(index);
        return bfloat16::from_bits(__builtin_bit_cast(uint32_t, slope) >> 16) * key + offset;
    }
    // The index is unsigned, so with no saturation a key below the table takes its last entry.
    NPU_INLINE int64_t at(int key) const {
        uint32 index = sim::saturated<uint32>(int64_t{(key >> step_bits) + bias});
        auto [slope, offset] = table.template nearest_entry<Segment>(index);
        return int64_t{slope} * (key & ((1 << step_bits) - 1)) +
               sim::widen_integer<typename Tag::lane>(offset, offset_shift);
    }

  public:
    NPU_INLINE linear_approx(const Table &table, int step_bits, int bias = 0, int offset_shift = 0)
        : table(table), step_bits(step_bits), bias(bias), offset_shift(offset_shift) {}

    template <unsigned N> NPU_INLINE accum<Tag, N> compute(const vector<Key, N> &keys) const {
        sim::charge_lookups(N);
        return sim::compute<accum<Tag, N>>(NPU_LANE(i) { return at(keys.lanes[i]); });
    }
};

} // namespace aie
