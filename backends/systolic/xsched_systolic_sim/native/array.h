/* The array itself: it executes instructions and counts cycles. Only _simulator.py calls it. */
#include <stdbool.h>
#include <stdint.h>

enum { UNIT_LOAD_INPUT, UNIT_LOAD_WEIGHT, UNIT_GEMM, UNIT_DRAIN, UNIT_STORE, UNIT_COUNT };
enum { UNTIL_END, UNTIL_TILE_END, UNTIL_INSTRUCTION_END };
enum { RUN_OUT_OF_CYCLES, RUN_STOPPED, RUN_DONE, RUN_FAULT };

struct array {
    uint32_t rows, cols, depth, data_bits;
    uint64_t cycles[UNIT_COUNT];
    uint32_t *buffers; /* array_buffer_words() of them: all that a context switch must save */
};

struct layer {
    uint32_t first_instruction, m_pad, n_pad;
};

struct run {
    const uint32_t *instructions;
    const struct layer *layers;
    void *dram;
    uint64_t instruction_count, layer_count, dram_words;
    uint64_t next, layer;
    uint64_t elapsed; /* cycles into instruction `next`, which takes effect in its last cycle */
    uint64_t cycles, executed[UNIT_COUNT]; /* in the latest call */
};

uint64_t array_buffer_words(const struct array *array);
int array_run(const struct array *array, struct run *run, uint64_t cycles, int until);
/* Whether the rest of the program could tell if the buffers were zeroed now. */
bool array_buffers_matter(const struct array *array, const struct run *run);
