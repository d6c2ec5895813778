#include "array.h"

#include <stddef.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_CPU __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define FOR_EACH_CPU
#endif

#define ADDRESS_MASK 0x3ffffff
#define BLOCK 4 /* the buffers' rows and columns are padded to a multiple of this */

typedef uint32_t narrow __attribute__((vector_size(BLOCK * 4), aligned(4), may_alias));
typedef uint32_t wide __attribute__((vector_size(64), aligned(4), may_alias));
typedef uint16_t narrow16 __attribute__((vector_size(BLOCK * 2), aligned(2), may_alias));
#define WIDE (sizeof(wide) / 4)

/* Words are 32 bits here at either width: the low 16 bits of a sum of products need no others.
 * Like DRAM, the buffers are transposed: input[d][r], weight[d][c], acc[c][r] and output[c][r]. */
struct buffers {
    size_t rows, cols;
    uint32_t *input, *weight, *acc, *output;
};

INLINE size_t padded(size_t count) { return (count + BLOCK - 1) / BLOCK * BLOCK; }

INLINE struct buffers buffers_of(const struct array *array) {
    struct buffers buffers = {.rows = padded(array->rows), .cols = padded(array->cols)};
    buffers.acc = array->buffers;
    buffers.output = buffers.acc + buffers.rows * buffers.cols;
    buffers.input = buffers.output + buffers.rows * buffers.cols;
    buffers.weight = buffers.input + buffers.rows * array->depth;
    return buffers;
}

uint64_t array_buffer_words(const struct array *array) {
    size_t rows = padded(array->rows), cols = padded(array->cols);
    return 2 * rows * cols + (rows + cols) * array->depth;
}

INLINE int unit_of(uint32_t instruction) {
    switch (instruction >> 26) { /* the opcode and the buffer id */
    case 0x09: return UNIT_LOAD_INPUT;
    case 0x0a: return UNIT_LOAD_WEIGHT;
    case 0x0f: return UNIT_STORE;
    case 0x10 ... 0x13: return UNIT_GEMM;
    case 0x14 ... 0x17: return UNIT_DRAIN;
    default: return UNIT_COUNT;
    }
}

/* `count` lines of `length` words in DRAM, `stride` apart. */
struct tile {
    uint64_t address, stride, count, length;
};

INLINE bool fits(struct tile tile, uint64_t dram_words) {
    return tile.address + (tile.count - 1) * tile.stride + tile.length <= dram_words;
}

INLINE void load(uint32_t *buffer, const void *dram, struct tile tile, bool is_16_bit) {
    size_t whole = tile.length / BLOCK * BLOCK;
    for (size_t line = 0; line < tile.count; line++, buffer += padded(tile.length)) {
        const uint16_t *halves = (const uint16_t *)dram + tile.address + line * tile.stride;
        const uint32_t *words = (const uint32_t *)dram + tile.address + line * tile.stride;
        for (size_t i = 0; i < whole; i += BLOCK)
            *(narrow *)&buffer[i] = is_16_bit
                                        ? __builtin_convertvector(*(narrow16 *)&halves[i], narrow)
                                        : *(narrow *)&words[i];
        for (size_t i = whole; i < tile.length; i++) buffer[i] = is_16_bit ? halves[i] : words[i];
    }
}

INLINE void store(const uint32_t *buffer, void *dram, struct tile tile, bool is_16_bit) {
    for (size_t line = 0; line < tile.count; line++, buffer += padded(tile.length)) {
        size_t start = tile.address + line * tile.stride;
        if (is_16_bit)
            for (size_t i = 0; i < tile.length; i++) ((uint16_t *)dram)[start + i] = buffer[i];
        else
            memcpy((uint32_t *)dram + start, buffer, tile.length * 4);
    }
}

/* Adds to BLOCK columns of one vector of rows, with the sums kept in registers. */
#define ACCUMULATE(vector)                                                                         \
    do {                                                                                           \
        vector sums[BLOCK];                                                                        \
        for (size_t j = 0; j < BLOCK; j++) sums[j] = *(vector *)&b->acc[(c + j) * b->rows + r];    \
        for (size_t d = 0; d < depth; d++)                                                         \
            for (size_t j = 0; j < BLOCK; j++)                                                     \
                sums[j] += *(vector *)&b->input[d * b->rows + r] * b->weight[d * b->cols + c + j]; \
        for (size_t j = 0; j < BLOCK; j++) *(vector *)&b->acc[(c + j) * b->rows + r] = sums[j];    \
    } while (0)

INLINE void gemm(const struct buffers *b, size_t depth) {
    for (size_t c = 0; c < b->cols; c += BLOCK) {
        size_t r = 0;
        for (; r + WIDE <= b->rows; r += WIDE) ACCUMULATE(wide);
        for (; r < b->rows; r += BLOCK) ACCUMULATE(narrow);
    }
}

/* Returns false, having done nothing, if the instruction reaches past the end of DRAM. */
INLINE bool execute(const struct array *array, const struct buffers *buffers, const struct run *run,
                    int unit, uint32_t address, bool is_16_bit) {
    struct layer layer = run->layers[run->layer];
    struct tile tile;
    switch (unit) {
    case UNIT_LOAD_INPUT:
        tile = (struct tile){address, layer.m_pad, array->depth, array->rows};
        if (!fits(tile, run->dram_words)) return false;
        load(buffers->input, run->dram, tile, is_16_bit);
        break;
    case UNIT_LOAD_WEIGHT:
        tile = (struct tile){address, layer.n_pad, array->depth, array->cols};
        if (!fits(tile, run->dram_words)) return false;
        load(buffers->weight, run->dram, tile, is_16_bit);
        break;
    case UNIT_GEMM: gemm(buffers, array->depth); break;
    case UNIT_DRAIN:
        memcpy(buffers->output, buffers->acc, buffers->rows * buffers->cols * 4);
        memset(buffers->acc, 0, buffers->rows * buffers->cols * 4);
        break;
    case UNIT_STORE:
        tile = (struct tile){address, layer.m_pad, array->cols, array->rows};
        if (!fits(tile, run->dram_words)) return false;
        store(buffers->output, run->dram, tile, is_16_bit);
        break;
    }
    return true;
}

INLINE bool must_stop(const struct run *run, int until) {
    if (until == UNTIL_END || run->elapsed) return false;
    return until == UNTIL_INSTRUCTION_END || !run->next ||
           unit_of(run->instructions[run->next - 1]) == UNIT_STORE;
}

INLINE int advance(const struct array *array, struct run *run, uint64_t cycles, int until,
                   bool is_16_bit) {
    const struct buffers buffers = buffers_of(array);
    for (; run->next < run->instruction_count; run->next++) {
        if (must_stop(run, until)) return RUN_STOPPED;
        /* The client can change the program as it runs, so check and use the same copy. */
        uint32_t instruction = __atomic_load_n(&run->instructions[run->next], __ATOMIC_RELAXED);
        int unit = unit_of(instruction);
        if (unit == UNIT_COUNT) return RUN_FAULT;
        uint64_t needed = array->cycles[unit] - run->elapsed;
        if (needed > cycles - run->cycles) {
            run->elapsed += cycles - run->cycles;
            run->cycles = cycles;
            return RUN_OUT_OF_CYCLES;
        }
        run->cycles += needed;
        run->elapsed = 0;
        while (run->layer + 1 < run->layer_count &&
               run->layers[run->layer + 1].first_instruction <= run->next)
            run->layer++;
        if (!execute(array, &buffers, run, unit, instruction & ADDRESS_MASK, is_16_bit))
            return RUN_FAULT;
        run->executed[unit]++;
    }
    return RUN_DONE;
}

FOR_EACH_CPU int array_run(const struct array *array, struct run *run, uint64_t cycles, int until) {
    /* Local copies let the compiler see that stores to DRAM and the buffers don't change them. */
    const struct array shape = *array;
    struct run local = *run;
    local.cycles = 0;
    memset(local.executed, 0, sizeof local.executed);
    int outcome = shape.data_bits == 16 ? advance(&shape, &local, cycles, until, true)
                                        : advance(&shape, &local, cycles, until, false);
    *run = local;
    return outcome;
}

bool array_buffers_matter(const struct array *array, const struct run *run) {
    if (run->next && unit_of(run->instructions[run->next - 1]) != UNIT_STORE) return true;
    struct buffers buffers = buffers_of(array);
    for (size_t i = 0; i < buffers.rows * buffers.cols; i++)
        if (buffers.acc[i]) return true;
    /* A compiled tile fills each buffer before it reads it. Other programs may not. */
    bool input = false, weight = false, output = false;
    for (uint64_t i = run->next; i < run->instruction_count && !(input && weight && output); i++) {
        int unit = unit_of(run->instructions[i]);
        if (unit == UNIT_GEMM && !(input && weight)) return true;
        if (unit == UNIT_STORE && !output) return true;
        input |= unit == UNIT_LOAD_INPUT;
        weight |= unit == UNIT_LOAD_WEIGHT;
        output |= unit == UNIT_DRAIN;
    }
    return false;
}
