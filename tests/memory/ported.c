/* On the driver of heap.h. The scenarios expect a cap of 32 MiB. */
#include "heap.h"
#include "puppet.h"

static HeapContext *context;

static void start(void) { CHECK(!heapOpen(0, &context)); }

static uint64_t device_size(void) {
    size_t total;
    CHECK(!heapInfo(context, &total, NULL));
    return total;
}

static void *allocate(uint64_t bytes) {
    int buffer;
    HeapStatus status = heapAlloc(context, bytes, &buffer);
    CHECK(status == HEAP_OK || status == HEAP_FULL);
    return status ? NULL : (void *)(uintptr_t)(buffer + 1);
}

static void release(void *memory) { CHECK(!heapFree(context, (uintptr_t)memory - 1)); }

static size_t left(HeapContext *of) {
    size_t bytes;
    CHECK(!heapInfo(of, NULL, &bytes));
    return bytes / MIB;
}

static void contexts(void) {
    HeapContext *same_unit, *other_unit;
    int first, second, third;
    CHECK(!heapOpen(0, &same_unit) && !heapOpen(1, &other_unit));
    CHECK(!heapAlloc(context, 2 * MIB, &first) && !heapAlloc(same_unit, 20 * MIB, &second));
    CHECK(!heapAlloc(other_unit, 31 * MIB, &third) && first == second && first == third);
    CHECK(left(context) == 10 && left(other_unit) == 1);
    CHECK(!heapFree(context, first) && left(context) == 12);
    CHECK(!heapClose(same_unit) && left(context) == 32 && left(other_unit) == 1);
}

static void mistakes(void) {
    int buffer;
    CHECK(heapAlloc(context, MIB, NULL) == HEAP_BAD_ARGUMENT && left(context) == 32);
    CHECK(!heapAlloc(context, MIB, &buffer) && !heapPin(context, buffer, 1));
    CHECK(heapFree(context, buffer) == HEAP_BUSY && left(context) == 31);
    CHECK(!heapPin(context, buffer, 0) && !heapFree(context, buffer));
    CHECK(heapFree(context, buffer) == HEAP_BUSY);
}

static void run_scenario(const char *name) {
    CHECK(!strcmp(name, "contexts") || !strcmp(name, "mistakes"));
    strcmp(name, "contexts") ? mistakes() : contexts();
}
