/* Stands in for libnvidia-ml.so.1: two GPUs, of which the first is lost. The second runs the
 * process GPU_USER, and one that is in no pid namespace of ours. With GPU_IS_DIVIDED it has
 * MIG on, and only its second instance may be asked, unless that variable says "hidden". */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    GPU_IS_LOST = 15
};

typedef struct {
    unsigned pid;
    uint64_t memory;
    unsigned instances[2];
} Process;

typedef struct {
    unsigned pid;
    uint64_t time;
    unsigned sm, others[3];
} Sample;

static char instance;

static unsigned user(void) { return atoi(getenv("GPU_USER")); }

static int give_two(void *to, unsigned *room, const void *items, size_t size) {
    int fits = to && *room >= 2;
    *room = 2;
    if (fits) memcpy(to, items, size);
    return fits ? 0 : INSUFFICIENT_SIZE;
}

int nvmlInitWithFlags(unsigned flags) { return 0; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 2;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) {
    *gpu = gpu;
    return index ? 0 : GPU_IS_LOST;
}

int nvmlDeviceGetUUID(void *gpu, char *text, unsigned room) {
    strcpy(text, gpu == &instance ? "MIG-ffffffff-ffff-ffff-ffff-ffffffffffff"
                                  : "GPU-01234567-89ab-cdef-0123-456789abcdef");
    return 0;
}

int nvmlDeviceGetMigMode(void *gpu, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return getenv("GPU_IS_DIVIDED") ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(void *gpu, unsigned *count) {
    *count = 7;
    return 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *gpu, unsigned index, void **found) {
    *found = &instance;
    return index == 1 && strcmp(getenv("GPU_IS_DIVIDED"), "hidden") != 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *gpu, unsigned *room, Process *to) {
    return NOT_SUPPORTED;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, unsigned *room, Process *to) {
    if (getenv("GPU_IS_DIVIDED") && gpu != &instance) return NO_PERMISSION;
    Process processes[] = {{user(), 3ULL << 30}, {1 << 30, 1}};
    return give_two(to, room, processes, sizeof processes);
}

int nvmlDeviceGetProcessUtilization(void *gpu, Sample *to, unsigned *room, uint64_t since) {
    if (getenv("GPU_KEEPS_NO_SAMPLES")) return NOT_SUPPORTED;
    Sample samples[] = {{user(), since + 2, 87}, {user(), since + 1, 5}};
    return give_two(to, room, samples, sizeof samples);
}
