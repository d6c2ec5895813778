/* The clock, and sleeping by it on a futex. */
#include "host.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int64_t clock_offset_ns; /* how far our time namespace is ahead of the host */

static void read_clock_offset(void) {
    XS_KEEP_ERRNO;
    long long seconds, nanoseconds;
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (file && fscanf(file, "monotonic %lld %lld", &seconds, &nanoseconds) == 2)
        clock_offset_ns = seconds * 1000 * XS_MS + nanoseconds;
    if (file) fclose(file);
}

__attribute__((constructor)) static void follow_clock_offset(void) {
    read_clock_offset();
    pthread_atfork(NULL, NULL, read_clock_offset); /* a child may be in another namespace */
}

uint64_t xs_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * XS_MS + now.tv_nsec - clock_offset_ns;
}

struct timespec xs_local_time(uint64_t time_ns) {
    int64_t local_ns = XS_MAX((int64_t)XS_MIN(time_ns, INT64_MAX / 2) + clock_offset_ns, 0);
    return (struct timespec){local_ns / (1000 * XS_MS), local_ns % (1000 * XS_MS)};
}

void xs_futex_wait(uint32_t *word, uint32_t seen, uint64_t until_ns) {
    XS_KEEP_ERRNO;
    struct timespec until = xs_local_time(until_ns);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET, seen, until_ns == XS_FOREVER ? NULL : &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

void xs_futex_bump(uint32_t *word) {
    XS_KEEP_ERRNO;
    __atomic_add_fetch(word, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
