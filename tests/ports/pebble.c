/* MODEL is the device, and SIZE is in tenths of a millisecond. */
#include "loop.h"

#include <pebble.h>

static const char *device;
static unsigned microseconds;

static void prepare(const char *model, long size) { device = model, microseconds = size * 100; }

static unsigned run_job(void) {
    long number = 12;
    CHECK(pebbleRun(device, microseconds, &number) == PEBBLE_OK);
    return number;
}

static void make_mistakes(void) { printf("no number: %d\n", pebbleRun(device, 1, NULL)); }
