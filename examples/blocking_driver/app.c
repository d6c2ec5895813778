/* An ordinary program for the pebble: `app NAME CALLS`. Each call takes 20 ms of the device, and
 * the program does 1 ms of something else before the next. */
#include "pebble.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int calls = argc == 3 ? atoi(argv[2]) : 0;
    if (calls <= 0) return fputs("app: give a name and a number of calls\n", stderr), 1;
    double start = seconds();
    for (long i = 0; i < calls; i++) {
        long number = i;
        if (pebbleRun("pebble0", 20000, &number) != PEBBLE_OK || number != i * i)
            return fputs("app: a call failed\n", stderr), 1;
        usleep(1000);
    }
    printf("%s: %d right squares, %.1f ms each\n", argv[1], calls,
           (seconds() - start) * 1000 / calls);
    return 0;
}
