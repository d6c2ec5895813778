/* Runs the add-one design through the C driver: host FINAL.XCLBIN INSTS.TXT */
#include <inttypes.h>
#include <npu.h>
#include <stdio.h>
#include <stdlib.h>

enum { VALUES = 48, MOST_BYTES = 1 << 20, MOST_WORDS = 1 << 12 };

static void check(npu_status status) {
    if (status == NPU_OK) return;
    fprintf(stderr, "%s\n", npu_error());
    exit(1);
}

int main(int argc, char **argv) {
    FILE *design = argc == 3 ? fopen(argv[1], "rb") : NULL;
    FILE *insts = design ? fopen(argv[2], "r") : NULL;
    if (!insts) {
        fprintf(stderr, "usage: %s FINAL.XCLBIN INSTS.TXT\n", argv[0]);
        return 2;
    }
    static char xclbin[MOST_BYTES];
    static uint32_t words[MOST_WORDS];
    size_t bytes = fread(xclbin, 1, sizeof xclbin, design), count = 0;
    while (count < MOST_WORDS && fscanf(insts, "%" SCNx32, &words[count]) == 1) count++;

    npu_context context;
    npu_queue queue;
    npu_program program;
    npu_buffer buffers[2];
    check(npu_open(1, &context));
    check(npu_queue_create(context, xclbin, bytes, &queue));
    check(npu_program_create(context, words, count, &program));
    for (int i = 0; i < 2; i++)
        check(npu_buffer_create(context, VALUES * sizeof(int32_t), &buffers[i]));

    int32_t *source = npu_buffer_data(buffers[0]), *result = npu_buffer_data(buffers[1]);
    for (int i = 0; i < VALUES; i++) source[i] = i * i;
    check(npu_launch(queue, program, buffers, 2, NULL));
    check(npu_synchronize(queue));

    int wrong = 0;
    for (int i = 0; i < VALUES; i++) wrong += result[i] != source[i] + 1;
    puts(wrong ? "FAIL" : "PASS");
    check(npu_close(context));
    return wrong != 0;
}
