/* Swaps a process with the driver's checkpoint calls, which take it through these states:
 *
 *   RUNNING <--> LOCKED <--> CHECKPOINTED
 *
 * They are looked up by name, since the header may be older than the driver. */
#include "checkpoints.h"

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

static Step *lock, *checkpoint, *restore, *unlock;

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

const char *why_no_checkpoints(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_all);
    return lock && checkpoint && restore && unlock ? NULL : "its driver is older than 570";
}

CUresult checkpoint_self(void) {
    if (is_capturing()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUresult status = lock(getpid(), &(Options){.timeout_ms = LOCK_PATIENCE_MS});
    if (status) return status;
    status = checkpoint(getpid(), &(Options){0});
    if (status) unlock(getpid(), &(Options){0});
    return status;
}

CUresult restore_self(void) {
    return restore(getpid(), &(Options){0}) ?: unlock(getpid(), &(Options){0});
}
