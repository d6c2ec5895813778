/* Prints the nanoseconds that a launch takes: launches KERNELS STREAMS LAUNCHES_BETWEEN_WAITS
 *
 * It takes its kernels and its streams in turn. The first stream is the default one. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UP = 200000, TIMED = 2000000 };

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **words) {
    if (count != 4) return 2;
    long kernels = atol(words[1]), streams = atol(words[2]), between_waits = atol(words[3]);
    double began = 0;
    for (long i = 0; i < WARM_UP + TIMED; i++) {
        if (i == WARM_UP) began = now_ns();
        CUfunction kernel = (CUfunction)(4096 + 64 * (i % kernels));
        cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, (CUstream)(4096 * (i % streams)), NULL, NULL);
        for (long stream = 0; i % between_waits == 0 && stream < streams; stream++)
            cuStreamSynchronize((CUstream)(4096 * stream));
    }
    printf("%.1f\n", (now_ns() - began) / TIMED);
}
