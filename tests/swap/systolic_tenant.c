/* The tenant of tenant.h, on the simulated systolic array. A request multiplies the matrix at the
 * start of each memory by one that has an inverse, ITERATIONS times. */
#include "tenant.h"

#include <systolic.h>

enum { SIDE = 4, WORDS = SIDE * SIDE };
static const uint16_t FACTOR[WORDS] = {1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1};

static systolic_context context;
static systolic_queue queue;
static systolic_program program;
static unsigned iterations;
static struct Block {
    systolic_memory memory;
    uint64_t steps;
} blocks[MOST_BLOCKS];

static bool allocate_block(unsigned number, uint64_t bytes) {
    struct Block *block = &blocks[number];
    systolic_status status = systolic_memory_create(context, bytes / 2, &block->memory);
    if (status == SYSTOLIC_OUT_OF_MEMORY) return false;
    uint16_t start[2 * WORDS] = {[0] = 1, [5] = 1, [10] = 1, [15] = 1};
    memcpy(start + WORDS, FACTOR, sizeof FACTOR);
    block->steps = 0;
    CHECK(!status && !systolic_write(queue, block->memory, 0, start, 2 * WORDS));
    return true;
}

static void free_block(unsigned number) { CHECK(!systolic_memory_destroy(blocks[number].memory)); }

static void work(void) {
    for (unsigned i = 0; i < block_count; blocks[i++].steps += iterations)
        CHECK(!systolic_launch(queue, program, blocks[i].memory));
    CHECK(!systolic_synchronize(queue));
}

/* The nth power has n above its diagonal. The array stores its results transposed. */
static bool is_right(unsigned number) {
    uint16_t found[WORDS];
    CHECK(!systolic_read(queue, blocks[number].memory, 0, found, WORDS));
    return found[0] == 1 && found[SIDE] == (uint16_t)blocks[number].steps;
}

static uint64_t free_bytes(void) {
    uint64_t total, left;
    CHECK(!systolic_memory_info(context, &total, &left));
    return left;
}

/* `second` allocates on another device too. */
static void do_other(const char *command, double number) {
    systolic_context other;
    CHECK(!strcmp(command, "second") &&
          !systolic_open(&(systolic_config){SIDE, SIDE, SIDE, 32}, &other));
    CHECK(!systolic_memory_create(other, WORDS, &(systolic_memory){0}));
    puts("ok");
}

int main(void) {
    iterations = atoi(getenv("ITERATIONS") ?: "1");
    CHECK(!systolic_open(&(systolic_config){SIDE, SIDE, SIDE, 16}, &context));
    CHECK(!systolic_queue_create(context, &queue));
    /* Load the input and the weights, multiply, drain and store. */
    const uint32_t step[] = {0x24000000, 0x28000000 | WORDS, 0x40000000, 0x50000000, 0x3c000000};
    uint32_t *instructions = malloc(iterations * sizeof step);
    for (unsigned i = 0; i < iterations; i++) memcpy(instructions + 5 * i, step, sizeof step);
    const systolic_layer layer = {.m_pad = SIDE, .n_pad = SIDE};
    CHECK(!systolic_program_create(context, instructions, 5 * iterations, &layer, 1, &program));
    serve();
    systolic_close(context);
}
