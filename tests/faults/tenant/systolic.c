#include "device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systolic.h>
#include <unistd.h>

/* A step multiplies the matrix at address 0, in place and many times, by one of two others. */
enum { SIDE = 4, WORDS = SIDE * SIDE, REPEATS = 1001, LONG_REPEATS = 400000, SCRATCH = 3 * WORDS };

/* Both have an inverse, so no error is ever forgotten, and they do not commute. */
static const uint16_t FACTORS[2][SIDE][SIDE] = {
    {{1, 1, 0, 0}, {0, 1, 1, 0}, {0, 0, 1, 1}, {0, 0, 0, 1}},
    {{0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}, {1, 0, 0, 0}},
};

static systolic_context context;
static systolic_program programs[2], long_program;
static uint16_t powers[2][SIDE][SIDE];
static int word_bytes;

struct Queue {
    systolic_queue queue;
    systolic_memory memory;
    unsigned steps;
    uint16_t expected[SIDE][SIDE];
};

static void check(systolic_status status) {
    if (status == SYSTOLIC_OK) return;
    printf("error: %s\n", systolic_error());
    _exit(3);
}

static void set_identity(uint16_t x[SIDE][SIDE]) {
    for (int i = 0; i < WORDS; i++) x[i / SIDE][i % SIDE] = i / SIDE == i % SIDE;
}

static void multiply(uint16_t x[SIDE][SIDE], const uint16_t factor[SIDE][SIDE]) {
    uint16_t product[SIDE][SIDE] = {0};
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            for (int k = 0; k < SIDE; k++) product[i][j] += (uint32_t)x[i][k] * factor[k][j];
    memcpy(x, product, sizeof product);
}

static systolic_program make_program(uint32_t target, uint32_t factor, size_t repeats) {
    const uint32_t load_input = 0x24000000, load_weight = 0x28000000, store = 0x3c000000;
    const uint32_t gemm = 0x40000000, drain = 0x50000000;
    const uint32_t tile[] = {load_input | target, load_weight | factor, gemm, drain,
                             store | target};
    const systolic_layer layer = {.m_pad = SIDE, .n_pad = SIDE};
    uint32_t *instructions = malloc(repeats * sizeof tile);
    for (size_t i = 0; i < repeats; i++) memcpy(instructions + 5 * i, tile, sizeof tile);
    systolic_program program;
    check(systolic_program_create(context, instructions, 5 * repeats, &layer, 1, &program));
    free(instructions);
    return program;
}

/* Another width of word is another device, which computes the same in its low half. */
void device_open(int variant) {
    const systolic_config config = {SIDE, SIDE, SIDE, variant ? 32 : 16};
    check(systolic_open(&config, &context));
    word_bytes = config.data_bits / 8;
    for (int which = 0; which < 2; which++) {
        programs[which] = make_program(0, (1 + which) * WORDS, REPEATS);
        set_identity(powers[which]);
        for (int i = 0; i < REPEATS; i++) multiply(powers[which], FACTORS[which]);
    }
}

Queue *queue_open(void) {
    Queue *queue = calloc(1, sizeof *queue);
    check(systolic_queue_create(context, &queue->queue));
    check(systolic_memory_create(context, 4 * WORDS, &queue->memory));
    set_identity(queue->expected);
    char start[3 * WORDS * sizeof(uint32_t)] = {0};
    for (int i = 0; i < 3 * WORDS; i++) {
        int row = i / SIDE % SIDE, column = i % SIDE;
        start[i * word_bytes] = i < WORDS ? row == column : FACTORS[i / WORDS - 1][row][column];
    }
    check(systolic_write(queue->queue, queue->memory, 0, start, 3 * WORDS));
    return queue;
}

void queue_close(Queue *queue) {
    check(systolic_queue_destroy(queue->queue));
    systolic_memory_destroy(queue->memory);
    free(queue);
}

void queue_step(Queue *queue) {
    int which = __builtin_parity(++queue->steps);
    check(systolic_launch(queue->queue, programs[which], queue->memory));
    multiply(queue->expected, powers[which]);
}

void queue_long_step(Queue *queue) {
    if (!long_program) long_program = make_program(SCRATCH, WORDS, LONG_REPEATS);
    check(systolic_launch(queue->queue, long_program, queue->memory));
}

void queue_follow(Queue *queue, Queue *other) {
    (void)queue;
    check(systolic_synchronize(other->queue));
}

bool queue_is_right(Queue *queue) {
    char transposed[WORDS * sizeof(uint32_t)];
    check(systolic_read(queue->queue, queue->memory, 0, transposed, WORDS));
    for (int i = 0; i < WORDS; i++)
        if (memcmp(transposed + i * word_bytes, &queue->expected[i % SIDE][i / SIDE], 2) != 0)
            return false;
    return true;
}
