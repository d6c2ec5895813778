/* Calls that run to completion, and name no queue. Each call in progress borrows a queue, which is
 * held by blocking and finished by the call's return. */
#include "queue/queue.h"

#include <xsched/shim/ports.h>

/* For one device. Further callers wait for one if they are contested, and else go unscheduled. */
enum { MOST_QUEUES = 64 };

typedef struct Borrowed {
    struct Borrowed *next;
    const XsPort *port;
    XsDeviceKey device;
    unsigned forks;
    bool is_taken;
    XsQueue *queue;
} Borrowed;

static const XsDriver RETURNS = {.finish = XS_FINISH_BY_RETURN};

/* Under xs_tables_lock. The oldest comes first, so that calls in a row share what it has learnt. */
static Borrowed *all;
static XsCondition given_back;

/* NULL if memory runs out, or if all are taken: then `busy` is one of those. */
static Borrowed *try_take(const XsPort *port, const XsDeviceKey *device, XsQueue **busy) {
    Borrowed **link = &all;
    XsQueue *any = NULL;
    int count = 0;
    for (Borrowed *item; (item = *link); link = &item->next) {
        if (item->port != port || item->forks != xs_forks() ||
            strcmp(item->device.text, device->text) != 0)
            continue;
        if (!item->is_taken) return item->is_taken = true, item;
        any = any ?: __atomic_load_n(&item->queue, __ATOMIC_ACQUIRE);
        count++;
    }
    *busy = count == MOST_QUEUES ? any : NULL;
    if (count == MOST_QUEUES || !(*link = malloc(sizeof **link))) return NULL;
    **link = (Borrowed){.port = port, .device = *device, .forks = xs_forks(), .is_taken = true};
    return *link;
}

static Borrowed *take(const XsPort *port, const XsDeviceKey *device) {
    XS_LOCKED(&xs_tables_lock);
    for (;;) {
        XsQueue *busy;
        Borrowed *item = try_take(port, device, &busy);
        if (item || !busy || !xs_engine_is_bounded(busy->engine)) return item;
        xs_condition_wait(&given_back, &xs_tables_lock, XS_FOREVER);
    }
}

static void give_back(Borrowed *item) {
    XS_LOCKED(&xs_tables_lock);
    item->is_taken = false;
    xs_condition_wake(&given_back);
}

/* A thread that is cancelled inside its call would otherwise keep the device for good. */
static pthread_key_t own_queue;
static void leave_at_thread_end(void *queue) { xs_call_leave(queue); }
static void watch_threads(void) { pthread_key_create(&own_queue, leave_at_thread_end); }

static XsQueue *create_queue(Borrowed *item) {
    return xs_queue_create(&(XsQueueSetup){
        .platform = item->port->platform,
        .device = item->device,
        .driver = &RETURNS,
        .max_level = 1,
        .data = item,
    });
}

XsQueue *xs_call_enter(const XsPort *port, const XsDeviceKey *device, XsCommand command) {
    if (!xs_port_takes_queues()) return NULL;
    XS_KEEP_ERRNO;
    Borrowed *item = take(port, device);
    if (!item) return NULL;
    if (!item->queue) __atomic_store_n(&item->queue, create_queue(item), __ATOMIC_RELEASE);
    XsQueue *queue = item->queue;
    if (!queue) {
        give_back(item);
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a call runs unscheduled");
        return NULL;
    }
    if (!xs_queue_try_turn(queue, command, false)) xs_queue_await_turn(queue, command);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    pthread_setspecific(own_queue, queue);
    return queue;
}

void xs_call_leave(XsQueue *queue) {
    if (!queue) return;
    pthread_setspecific(own_queue, NULL);
    xs_queue_end_call(queue, (XsOutcome){.status = RETURNS.ok});
    give_back(xs_queue_data(queue));
}
