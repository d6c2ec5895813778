/* PoCL compiles a kernel on a worker at its first launch, and can crash if the process exits
 * meanwhile. The program's own kernel may have been compiled long ago, so exit waits for a twin's. */
#include "program.h"

#include <unistd.h>

#define PATIENCE_NS (3000 * XS_MS)
enum { LOOK_US = 1000 };

/* As for C++'s thread_local. Only these run before the destructors of the compiler's statics,
 * which it registers as it goes, so atexit would be too late. */
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *library);
extern void *__dso_handle;

static unsigned unfinished;
static _Thread_local pid_t watched_in; /* a forked child has no workers to wait for */

static void await_debuts(void *unused) {
    uint64_t until_ns = xs_now_ns() + PATIENCE_NS;
    while (getpid() == watched_in && XS_LOAD(unfinished) && xs_now_ns() < until_ns) usleep(LOOK_US);
}

bool begin_debut(const Queue *queue, Kernel *kernel, uint64_t key) {
    if (!queue->driver->loads_kernel_files) return false;
    if (__atomic_exchange_n(&kernel->twin_key, key, __ATOMIC_RELAXED) == key) return false;
    if (!watched_in) {
        watched_in = getpid();
        __cxa_thread_atexit_impl(await_debuts, NULL, &__dso_handle);
    }
    __atomic_add_fetch(&unfinished, 1, __ATOMIC_RELAXED);
    return true;
}

void end_debut(void) { __atomic_sub_fetch(&unfinished, 1, __ATOMIC_RELAXED); }
