/* Queues that no call of the program's makes: the default one, and one for each thread. */
#include "runner.h"

static pthread_key_t ending;
static _Thread_local uint64_t thread_number;

static void retire_if_own(XsQueue *queue, void *unused) {
    if (queue->setup.native.thread == thread_number) xs_port_retire(queue);
}

static void end_thread(void *unused) {
    xs_port_visit(NULL, (XsNative){XS_ANY, XS_ANY}, retire_if_own, NULL);
}

static void watch_threads(void) { pthread_key_create(&ending, end_thread); }

uint64_t xs_thread_number(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static uint64_t last;
    if (thread_number) return thread_number;
    pthread_once(&once, watch_threads);
    pthread_setspecific(ending, &ending);
    return thread_number = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

static void drain_unless(XsQueue *queue, void *own) {
    if (queue->setup.native.queue != *(uint64_t *)own)
        xs_queue_wait_launched(queue, XS_ALL, XS_NO_TIMEOUT);
}

void xs_port_keep_order(const XsPort *port, XsNative native, uint64_t default_queue) {
    XsNative others = {native.context, native.queue == default_queue ? XS_ANY : default_queue};
    if (!xs_inside_driver()) xs_port_visit(port, others, drain_unless, &native.queue);
}
