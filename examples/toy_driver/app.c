/* An ordinary program for the toy driver: `app NAME COMMANDS`. It overwrites each launch's
 * arguments at once, so a shim that holds a launch back must have copied them. */
#include "toy.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void check(int ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "app: %s\n", what);
    exit(1);
}

int main(int argc, char **argv) {
    int commands = argc == 3 ? atoi(argv[2]) : 0;
    check(commands > 0, "give a name and a number of commands");
    ToyLog log = {calloc(commands, sizeof(long)), commands, 0};
    ToyQueue *queue;
    check(log.sums && toyQueueCreate(0, &queue) == TOY_OK, "cannot open the device");

    double start = seconds();
    int values[2];
    for (int i = 0; i < commands; i++) {
        values[0] = values[1] = i;
        ToyEffort effort = {.pieces = 2, .piece_us = 5000};
        check(toySum(queue, values, 2, effort, &log) == TOY_OK, "a launch failed");
        values[0] = values[1] = -1;
    }
    check(toyQueueWait(queue) == TOY_OK, "a command failed");
    for (int i = 0; i < commands; i++) check(log.sums[i] == 2 * i, "a sum is wrong");
    printf("%s: %d right sums in %.2f s\n", argv[1], commands, seconds() - start);

    free(log.sums);
    return toyQueueDestroy(queue);
}
