/* The main of each port's program: `PROGRAM MODEL SIZE JOBS PAUSE_US`. For each job it prints its
 * start, its end and a checksum of its output. With no JOBS, it prints what some mistakes give. */
#include "../autogen/drivers/check.h"

#include <stdint.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 512 }; /* of the model's input and output, which have SIZE rows */

static void prepare(const char *model, long size);
static unsigned run_job(void);
static void make_mistakes(void);

static inline float *make_input(long rows) {
    float *values = malloc(rows * WIDTH * sizeof *values);
    for (long i = 0; i < rows * WIDTH; i++) values[i] = i % 13 / 13.0f;
    return values;
}

static inline unsigned checksum(const uint32_t *words) {
    unsigned sum = 0;
    for (int i = 0; i < WIDTH; i++) sum = sum * 31 + words[i];
    return sum;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    prepare(argv[1], atol(argv[2]));
    if (argc == 3) return make_mistakes(), 0;
    for (long job = atol(argv[3]), pause_us = atol(argv[4]); job > 0; job--) {
        double start = seconds();
        unsigned sum = run_job();
        printf("%.6f %.6f %08x\n", start, seconds(), sum);
        if (pause_us) usleep(pause_us);
    }
}
