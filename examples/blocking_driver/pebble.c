#include "pebble.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { SECOND = 1000000000 };

/* The file holds the time at which the device will be free. Returns the new one, or 0. */
static int64_t book(int file, int64_t length) {
    struct timespec now;
    int64_t free_at = 0;
    if (flock(file, LOCK_EX) != 0 || pread(file, &free_at, sizeof free_at, 0) < 0) return 0;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t start = now.tv_sec * SECOND + now.tv_nsec;
    free_at = (free_at > start ? free_at : start) + length;
    return pwrite(file, &free_at, sizeof free_at, 0) == sizeof free_at ? free_at : 0;
}

PebbleStatus pebbleRun(const char *device, unsigned microseconds, long *number) {
    if (!device || !number) return PEBBLE_BAD_ARGUMENT;
    int file = open(device, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return PEBBLE_NO_DEVICE;
    int64_t end = book(file, microseconds * 1000LL);
    close(file);
    if (!end) return PEBBLE_NO_DEVICE;
    struct timespec until = {end / SECOND, end % SECOND};
    while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL) == EINTR) continue;
    *number *= *number;
    return PEBBLE_OK;
}
