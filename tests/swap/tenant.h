/* A program that holds a device's memory and works on it, as its stdin says. It answers each line
 * with one. Each platform's tenant supplies the functions declared below.
 *
 *   allocate MIB   "ok", or "full" if the device says so
 *   free           frees the latest allocation
 *   work           one request, which changes every allocation; answers its seconds
 *   busy SECONDS   requests back to back; answers when each ended, by the monotonic clock
 *   spin           answers, and then makes requests until the next line comes
 *   check          "right" if the memory holds what all those requests should have left
 *   room           the free MiB that the device reports
 */
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _Exit(1);              \
    } while (0)

enum { MOST_BLOCKS = 256 };

static unsigned block_count;
static bool allocate_block(unsigned number, uint64_t bytes);
static void free_block(unsigned number);
static void work(void);
static bool is_right(unsigned number);
static uint64_t free_bytes(void);
/* For a command of the platform's own. */
static void do_other(const char *command, double number);

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void serve(void) {
    setvbuf(stdin, NULL, _IONBF, 0); /* so that poll sees every line */
    puts("ready"), fflush(stdout);
    for (char line[100], command[20]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        double number = 0, began = now_s();
        sscanf(line, "%19s %lf", command, &number);
        if (!strcmp(command, "allocate")) {
            bool is_made = allocate_block(block_count, number * (1 << 20));
            block_count += is_made;
            puts(is_made ? "ok" : "full");
        } else if (!strcmp(command, "free")) {
            free_block(--block_count), puts("ok");
        } else if (!strcmp(command, "work")) {
            work(), printf("%f\n", now_s() - began);
        } else if (!strcmp(command, "busy")) {
            while (now_s() < began + number) work(), printf("%f ", now_s());
            puts("");
        } else if (!strcmp(command, "spin")) {
            puts("ok"), fflush(stdout);
            while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0)) work();
        } else if (!strcmp(command, "check")) {
            bool are_right = true;
            for (unsigned i = 0; i < block_count; i++) are_right &= is_right(i);
            puts(are_right ? "right" : "WRONG");
        } else if (!strcmp(command, "room")) {
            printf("%llu\n", (unsigned long long)free_bytes() >> 20);
        } else {
            do_other(command, number);
        }
    }
    while (block_count) free_block(--block_count);
}
