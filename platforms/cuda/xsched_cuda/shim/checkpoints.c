/* Swaps a process with the driver's checkpoint calls, which take it through these states:
 *
 *   RUNNING <--> LOCKED <--> CHECKPOINTED
 *
 * They are looked up by name, since the header may be older than the driver.
 *
 * A restore that fails for want of room leaves the process stuck for good, as users report of
 * driver 580. So none is tried until as much is free as the checkpoint freed. */
#include "checkpoints.h"

#include <stdio.h>
#include <unistd.h>

enum { FIRST_VERSION = 12080 };
/* For calls and work that the core has not seen end. Other threads wait meanwhile. */
enum { LOCK_PATIENCE_MS = 5000 };

/* Each call takes 64 bytes of options, all of which may be 0. */
typedef struct {
    unsigned timeout_ms, unused;
    uint64_t more[7];
} Options;
typedef CUresult Step(int pid, Options *options);

/* For what a restore may need beyond that, and for rounding. */
#define MARGIN_BYTES (32ull << 20)
/* More than a context and its modules take. */
#define UNMEASURED_BYTES (1ull << 30)

static Step *lock, *checkpoint, *restore, *unlock;
static uint64_t needed_bytes;

uint64_t size_of_device(CUdevice device) {
    size_t bytes;
    return xs_real(cuDeviceTotalMem_v2)(&bytes, device) ? 0 : bytes;
}

uint64_t size_of_current_device(void) {
    CUdevice device;
    return xs_real(cuCtxGetDevice)(&device) ? 0 : size_of_device(device);
}

static Step *find(const char *name) {
    void *found = NULL;
    if (xs_real(cuGetProcAddress_v2))
        xs_real(cuGetProcAddress_v2)(name, &found, FIRST_VERSION, 0, NULL);
    return (Step *)found;
}

static void find_all(void) {
    lock = find("cuCheckpointProcessLock");
    checkpoint = find("cuCheckpointProcessCheckpoint");
    restore = find("cuCheckpointProcessRestore");
    unlock = find("cuCheckpointProcessUnlock");
}

const char *why_no_checkpoints(const char *device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_all);
    if (!lock || !checkpoint || !restore || !unlock) return "its driver is older than 570";
    return find_free_bytes(device, &(uint64_t){0}) ? NULL : "nvidia-smi gives no free memory";
}

/* Contexts, modules and pools take room that we do not count. */
static uint64_t measure_need(const char *device, uint64_t free_before) {
    XsDeviceKey key = {""};
    snprintf(key.text, sizeof key.text, "%s", device);
    uint64_t counted = xs_memory_used("cuda", &key), free_after;
    if (!find_free_bytes(device, &free_after)) return counted + UNMEASURED_BYTES;
    uint64_t freed = free_after - XS_MIN(free_before, free_after);
    uint64_t need = XS_MAX(freed, counted);
    /* The room that it has just left is enough, even with no margin. */
    return XS_MIN(need + MARGIN_BYTES, XS_MAX(need, free_after));
}

CUresult checkpoint_self(const char *device) {
    if (is_capturing()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    uint64_t free_before;
    CUresult status = lock(getpid(), &(Options){.timeout_ms = LOCK_PATIENCE_MS});
    if (status) return status;
    status = find_free_bytes(device, &free_before) ? checkpoint(getpid(), &(Options){0})
                                                   : CUDA_ERROR_UNKNOWN;
    if (status) return unlock(getpid(), &(Options){0}), status;
    needed_bytes = measure_need(device, free_before);
    return CUDA_SUCCESS;
}

CUresult restore_self(const char *device) {
    uint64_t free_bytes;
    if (!find_free_bytes(device, &free_bytes)) return CUDA_ERROR_UNKNOWN;
    if (free_bytes < needed_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    return restore(getpid(), &(Options){0}) ?: unlock(getpid(), &(Options){0});
}
