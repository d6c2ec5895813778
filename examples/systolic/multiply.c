/* Multiplies a 4 x 4 matrix by its transpose, through the driver alone.
 *
 * usage: multiply [LAUNCHES] */
#include <stdio.h>
#include <stdlib.h>
#include <systolic.h>

#define LOAD_INPUT(address) (0x24000000u | (address))
#define LOAD_WEIGHT(address) (0x28000000u | (address))
#define GEMM 0x40000000u
#define DRAIN 0x50000000u
#define STORE(address) (0x3c000000u | (address))

static void check(systolic_status status) {
    if (status == SYSTOLIC_OK) return;
    fprintf(stderr, "multiply: %s\n", systolic_error());
    exit(1);
}

int main(int argc, char **argv) {
    long launches = argc > 1 ? atol(argv[1]) : 1;
    const systolic_config config = {.rows = 4, .cols = 4, .depth = 4, .data_bits = 16};
    const uint32_t instructions[] = {LOAD_INPUT(0), LOAD_WEIGHT(0), GEMM, DRAIN, STORE(16)};
    const systolic_layer layer = {.first_instruction = 0, .m_pad = 4, .n_pad = 4};

    int16_t x[4][4], y[4][4]; /* transposed, as DRAM holds them */
    for (int i = 0; i < 16; i++) x[i % 4][i / 4] = i + 1;

    systolic_context context;
    systolic_memory memory;
    systolic_program program;
    systolic_queue queue;
    check(systolic_open(&config, &context));
    check(systolic_memory_create(context, 32, &memory));
    check(systolic_program_create(context, instructions, 5, &layer, 1, &program));
    check(systolic_queue_create(context, &queue));

    check(systolic_write(queue, memory, 0, x, 16));
    for (long i = 0; i < launches; i++) check(systolic_launch(queue, program, memory));
    check(systolic_read(queue, memory, 16, y, 16));
    for (int i = 0; i < 4; i++) printf("%4d %4d %4d %4d\n", y[0][i], y[1][i], y[2][i], y[3][i]);

    systolic_stats stats;
    check(systolic_queue_stats(queue, &stats));
    printf("%llu cycles\n", (unsigned long long)stats.cycles);
    check(systolic_close(context));
    return 0;
}
