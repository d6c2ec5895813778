/* The room that processes share, and the calls that take a process off the device. Its memory is
 * the host's anyway, so a checkpoint copies nothing: the bytes stop counting. */
#include "driver.h"

#include <fcntl.h>
#include <unistd.h>

/* The file has a word for each process, which locks it while it lives, and then one for them all.
 */
enum { PROCESSES = 64 };

bool has_managed_memory;
static size_t used;
static enum { RUNNING, LOCKED, CHECKPOINTED } state;
static int shared = -1, own_word;

static bool lock_word(int word, int command, short type) {
    struct flock lock = {.l_type = type, .l_start = 8 * word, .l_len = 8};
    return fcntl(shared, command, &lock) == 0 && (command != F_OFD_GETLK || lock.l_type != F_UNLCK);
}

static void publish(void) {
    uint64_t bytes = state == CHECKPOINTED ? 0 : used;
    if (shared >= 0 && pwrite(shared, &bytes, 8, 8 * own_word) != 8) abort();
}

__attribute__((constructor)) static void join(void) {
    if (!getenv("STAND_IN_MEMORY")) return;
    if ((shared = open(getenv("STAND_IN_MEMORY"), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0) abort();
    lock_word(PROCESSES, F_OFD_SETLKW, F_WRLCK);
    while (!lock_word(own_word, F_OFD_SETLK, F_WRLCK)) own_word++;
    publish();
    lock_word(PROCESSES, F_OFD_SETLK, F_UNLCK);
}

size_t free_bytes(void) {
    uint64_t all = state == CHECKPOINTED ? 0 : used, bytes;
    for (int word = 0; shared >= 0 && word < PROCESSES; word++)
        if (lock_word(word, F_OFD_GETLK, F_WRLCK) && pread(shared, &bytes, 8, 8 * word) == 8)
            all += bytes;
    return all < TOTAL_BYTES ? TOTAL_BYTES - all : 0;
}

void add_use(int64_t change) { used += change, publish(); }

bool take_room(size_t bytes) {
    if (shared >= 0) lock_word(PROCESSES, F_OFD_SETLKW, F_WRLCK);
    bool fits = bytes <= free_bytes();
    if (fits && state == CHECKPOINTED) state = LOCKED, used = 0;
    if (fits) add_use(bytes);
    if (shared >= 0) lock_word(PROCESSES, F_OFD_SETLK, F_UNLCK);
    return fits;
}

static CUresult require(int pid, unsigned expected) {
    if (pid != getpid()) return CUDA_ERROR_NOT_SUPPORTED;
    return state == expected ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult do_cuCheckpointProcessLock(int pid, CUcheckpointLockArgs *options) {
    TRY(require(pid, RUNNING));
    state = LOCKED;
    return set_locked(true), CUDA_SUCCESS;
}

CUresult do_cuCheckpointProcessCheckpoint(int pid, CUcheckpointCheckpointArgs *options) {
    TRY(require(pid, LOCKED));
    if (has_managed_memory) undefined("managed memory to checkpoint");
    for (Lane *lane = lanes; lane; lane = lane->next) await((Point){lane, lane->submitted});
    state = CHECKPOINTED;
    return publish(), CUDA_SUCCESS;
}

CUresult do_cuCheckpointProcessRestore(int pid, CUcheckpointRestoreArgs *options) {
    TRY(require(pid, CHECKPOINTED));
    static bool is_stuck; /* as users report of driver 580 */
    if (is_stuck) return CUDA_ERROR_OPERATING_SYSTEM;
    is_stuck = !take_room(used);
    return is_stuck ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult do_cuCheckpointProcessUnlock(int pid, CUcheckpointUnlockArgs *options) {
    TRY(require(pid, LOCKED));
    state = RUNNING;
    return set_locked(false), CUDA_SUCCESS;
}
