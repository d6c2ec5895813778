// Masks: a bit for each lane, with lane 0 the lowest.
#pragma once

#include "../sim/lanes.hpp"

namespace aie {

template <unsigned N> struct mask {
    bool lanes[N]{};

    mask() = default;
    NPU_INLINE explicit mask(bool all) { __builtin_memset(lanes, all, N); }
    template <typename... Words> NPU_INLINE static mask from_uint32(Words... words) {
        return from_words<uint32_t>(words...);
    }
    template <typename... Words> NPU_INLINE static mask from_uint64(Words... words) {
        return from_words<uint64_t>(words...);
    }
    template <typename... Masks> NPU_INLINE static mask from_masks(const Masks &...parts) {
        mask whole;
        unsigned index = 0;
        return (whole.insert(index++, parts), ...);
    }
    NPU_INLINE uint32_t to_uint32(unsigned index = 0) const { return word<uint32_t>(index); }
    NPU_INLINE uint64_t to_uint64(unsigned index = 0) const { return word<uint64_t>(index); }

    NPU_INLINE static constexpr unsigned size() { return N; }
    NPU_INLINE bool test(unsigned index) const { return lanes[index % N]; }
    NPU_INLINE void set(unsigned index) { lanes[index % N] = true; }
    NPU_INLINE void clear(unsigned index) { lanes[index % N] = false; }
    template <unsigned Part> NPU_INLINE mask<Part> extract(unsigned index) const {
        return sim::generate<mask<Part>>(NPU_LANE(i) { return test(index * Part + i); });
    }
    template <unsigned Part> NPU_INLINE mask &insert(unsigned index, const mask<Part> &part) {
        __builtin_memcpy(lanes + index % (N / Part) * Part, part.lanes, Part);
        return *this;
    }

    NPU_UNCOUNTED unsigned count() const {
        unsigned total = 0;
        for (bool lane : lanes) total += lane;
        return total;
    }
    NPU_UNCOUNTED unsigned clz() const {
        unsigned zeros = 0;
        while (zeros < N && !lanes[N - 1 - zeros]) zeros++;
        return zeros;
    }
    NPU_INLINE bool empty() const { return count() == 0; }
    NPU_INLINE bool full() const { return count() == N; }

    NPU_INLINE bool operator==(const mask &other) const {
        return __builtin_memcmp(lanes, other.lanes, N) == 0;
    }
    NPU_INLINE mask operator~() const {
        return sim::generate<mask>(NPU_LANE(i) { return !lanes[i]; });
    }
    NPU_INLINE mask operator&(const mask &other) const {
        return sim::generate<mask>(NPU_LANE(i) { return lanes[i] && other.lanes[i]; });
    }
    NPU_INLINE mask operator|(const mask &other) const { return ~(~*this & ~other); }
    NPU_INLINE mask operator<<(unsigned shift) const {
        return sim::generate<mask>(NPU_LANE(i) { return i >= shift && lanes[i - shift]; });
    }
    NPU_INLINE mask operator>>(unsigned shift) const {
        return sim::generate<mask>(NPU_LANE(i) { return shift < N - i && lanes[i + shift]; });
    }
    NPU_INLINE mask &operator&=(const mask &other) { return *this = *this & other; }
    NPU_INLINE mask &operator|=(const mask &other) { return *this = *this | other; }
    NPU_INLINE mask &operator<<=(unsigned shift) { return *this = *this << shift; }
    NPU_INLINE mask &operator>>=(unsigned shift) { return *this = *this >> shift; }

  private:
    template <typename Word, typename... Words> NPU_INLINE static mask from_words(Words... words) {
        constexpr unsigned bits = 8 * sizeof(Word);
        const Word given[sim::pieces(N, bits)] = {Word(words)...};
        return sim::generate<mask>(NPU_LANE(i) { return given[i / bits] >> i % bits & 1; });
    }
    template <typename Word> NPU_UNCOUNTED Word word(unsigned index) const {
        constexpr unsigned bits = 8 * sizeof(Word);
        Word result = 0;
        for (unsigned i = 0; i < bits && index * bits + i < N; i++)
            result |= Word(lanes[index * bits + i]) << i;
        return result;
    }
};

} // namespace aie
