/* Keeps a process from exiting while a driver compiles a kernel of ours.
 *
 * A compiler such as LLVM registers the destructors of its statics as it goes, so they run before
 * any handler that we could give to atexit. Only the destructors of the exiting thread's own
 * variables come earlier. Those also run when the thread merely ends, and can't tell which it is.
 */
#include "host.h"

#include <unistd.h>

/* A large kernel compiles in about a second. A held one may never begin, so there is a limit. */
#define PATIENCE_NS (3000 * XS_MS)
enum { LOOK_US = 1000 };

/* What C++ uses for thread_local. */
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *library);
extern void *__dso_handle;

static unsigned compiling, ending_threads; /* atomic */
static pthread_key_t merely_ended;

static void await_compilers(void *unused) {
    __atomic_add_fetch(&ending_threads, 1, __ATOMIC_SEQ_CST);
    pthread_setspecific(merely_ended, &merely_ended);
    uint64_t until_ns = xs_now_ns() + PATIENCE_NS;
    while (__atomic_load_n(&compiling, __ATOMIC_SEQ_CST) && xs_now_ns() < until_ns) usleep(LOOK_US);
}

/* A key's destructor follows the one above when a thread ends, but not when it calls exit. */
static void allow_compiling(void *unused) {
    __atomic_sub_fetch(&ending_threads, 1, __ATOMIC_SEQ_CST);
}

void xs_guard_exit(void) {
    static _Thread_local bool is_guarded;
    if (is_guarded || xs_on_own_thread()) return;
    is_guarded = true;
    __cxa_thread_atexit_impl(await_compilers, NULL, &__dso_handle);
}

bool xs_compile_begin(void) {
    xs_guard_exit();
    __atomic_add_fetch(&compiling, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&ending_threads, __ATOMIC_SEQ_CST)) return true;
    xs_compile_end();
    return false;
}

void xs_compile_end(void) { __atomic_sub_fetch(&compiling, 1, __ATOMIC_SEQ_CST); }

/* A child has none of the driver's threads to wait for. */
static void forget_compilers(void) { compiling = ending_threads = 0; }

__attribute__((constructor)) static void watch_threads(void) {
    pthread_key_create(&merely_ended, allow_compiling);
    pthread_atfork(NULL, NULL, forget_compilers);
}
