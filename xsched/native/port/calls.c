/* Calls that run to completion, and name no queue. Each call in progress borrows a queue, which is
 * held by blocking and finished by the call's return, or by its caller's word. */
#include "hold/hold.h"

#include <xsched/shim/ports.h>

/* For one device. Further callers wait for one if they are contested, and else go unscheduled. */
enum { MOST_QUEUES = 64 };
/* Work that has gone on for this much more than twice its usual time may be waiting for a caller
 * that we hold. */
#define OVERDUE_NS (50 * XS_MS)

typedef struct Borrowed {
    struct Borrowed *next;
    const char *platform;
    XsDeviceKey device;
    unsigned forks;
    bool is_taken;
    bool has_returned; /* atomic: its latest call returned before its work had ended */
    XsQueue *queue;
} Borrowed;

static const XsDriver RETURNS = {.finish = XS_FINISH_BY_RETURN};

/* Under xs_tables_lock, though it only grows and so may be walked without. The oldest comes first,
 * so that calls in a row share what it has learnt. */
static Borrowed *all;
static XsCondition given_back;

#define ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* ---- Borrowing ---- */

static bool is_for(const Borrowed *item, const Borrowed *wanted) {
    return item->platform == wanted->platform && item->forks == wanted->forks &&
           strcmp(item->device.text, wanted->device.text) == 0;
}

static bool must_wait_for_room(const Borrowed *wanted, uint32_t most) {
    XsQueue *any = NULL;
    uint32_t taken = 0;
    for (Borrowed *item = all; item; item = item->next) {
        if (!item->is_taken || !is_for(item, wanted)) continue;
        any = any ?: ACQUIRE(item->queue);
        taken++;
    }
    return any && taken >= most && xs_engine_is_bounded(any->engine);
}

/* NULL if memory runs out, or if all are taken. */
static Borrowed *try_take(const Borrowed *wanted) {
    Borrowed **link = &all, *item;
    int count = 0;
    for (; (item = *link); link = &item->next) {
        if (!is_for(item, wanted)) continue;
        if (!item->is_taken) return item->is_taken = true, item;
        count++;
    }
    if (count == MOST_QUEUES || !(item = malloc(sizeof *item))) return NULL;
    *item = *wanted;
    __atomic_store_n(link, item, __ATOMIC_RELEASE);
    return item;
}

static Borrowed *take(XsCaller *caller, const Borrowed *wanted) {
    uint32_t most = XS_MIN(caller->most_at_once ?: MOST_QUEUES, MOST_QUEUES);
    XS_LOCKED(&xs_tables_lock);
    while (must_wait_for_room(wanted, most)) {
        pthread_mutex_unlock(&xs_tables_lock);
        caller->has_given_up = caller->cannot_wait || !caller->goes_on(caller);
        pthread_mutex_lock(&xs_tables_lock);
        if (caller->has_given_up) return NULL;
        if (must_wait_for_room(wanted, most))
            xs_condition_wait(&given_back, &xs_tables_lock, xs_now_ns() + XS_LOOK_NS);
    }
    return try_take(wanted);
}

static void give_back(Borrowed *item) {
    XS_LOCKED(&xs_tables_lock);
    item->is_taken = false;
    xs_condition_wake(&given_back);
}

/* Returns whether it has one. The first may have to start a server. */
static bool provide_queue(XsCaller *caller, Borrowed *item) {
    if (item->queue) return true;
    if ((caller->has_given_up = !caller->goes_on(caller))) return false;
    XsQueue *queue = xs_queue_create(&(XsQueueSetup){
        .platform = item->platform,
        .device = item->device,
        .driver = &RETURNS,
        .max_level = 1,
        .data = item,
    });
    __atomic_store_n(&item->queue, queue, __ATOMIC_RELEASE);
    if (!queue) xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a call runs unscheduled");
    return queue;
}

/* ---- Waiting for the turn ---- */

/* A runtime often tells of an end on the thread that runs the program's callbacks. If we hold that
 * thread, work would be charged for as long as we do, and the job's share would never recover. */
static void stop_charging_overdue_work(void) {
    for (Borrowed *item = ACQUIRE(all); item; item = ACQUIRE(item->next)) {
        XsQueue *queue = ACQUIRE(item->queue);
        if (!queue || item->forks != xs_forks() || !XS_LOAD(item->has_returned)) continue;
        XS_LOCKED(&queue->lock);
        XsGroup *group = queue->launching_group;
        if (group && xs_engine_running_ns(queue->engine) > 2 * group->ns + OVERDUE_NS)
            xs_set_stuck(queue, true);
    }
}

static bool goes_on_waiting(void *caller) {
    stop_charging_overdue_work();
    return ((XsCaller *)caller)->goes_on(caller);
}

static bool get_turn(XsCaller *caller, XsQueue *queue, XsCommand command) {
    caller->has_given_up =
        !xs_queue_try_turn(queue, command, false) &&
        (caller->cannot_wait || !xs_await_turn_while(queue, command, goes_on_waiting, caller));
    return !caller->has_given_up;
}

/* ---- Entering and leaving ---- */

/* A thread that is cancelled inside its call would otherwise keep the device for good. */
static pthread_key_t own_queue;
static void leave_at_thread_end(void *queue) { xs_call_leave(queue); }
static void watch_threads(void) { pthread_key_create(&own_queue, leave_at_thread_end); }

XsQueue *xs_call_enter_as(XsCaller *caller, const char *platform, const XsDeviceKey *device,
                          XsCommand command) {
    if (!xs_port_takes_queues()) return NULL;
    XS_KEEP_ERRNO;
    Borrowed wanted = {
        .platform = platform, .device = *device, .forks = xs_forks(), .is_taken = true};
    Borrowed *item = take(caller, &wanted);
    if (!item) return NULL;
    XS_STORE(item->has_returned, false);
    if (!provide_queue(caller, item) || !get_turn(caller, item->queue, command))
        return give_back(item), NULL;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    pthread_setspecific(own_queue, item->queue);
    return item->queue;
}

static bool always(XsCaller *caller) { return true; }

XsQueue *xs_call_enter(const XsPort *port, const XsDeviceKey *device, XsCommand command) {
    return xs_call_enter_as(&(XsCaller){.goes_on = always}, port->platform, device, command);
}

static void step_out(void) {
    pthread_setspecific(own_queue, NULL);
    xs_driver_depth--;
}

void xs_call_return(XsQueue *queue) {
    if (!queue) return;
    XS_STORE(((Borrowed *)xs_queue_data(queue))->has_returned, true);
    step_out();
}

void xs_call_end(XsQueue *queue) {
    if (!queue || queue->forks != xs_forks()) return; /* the parent ends its own */
    xs_driver_depth++;                                /* as on the thread that took the turn */
    xs_queue_end_call(queue, (XsOutcome){.status = RETURNS.ok});
    give_back(xs_queue_data(queue));
}

void xs_call_leave(XsQueue *queue) {
    if (queue) step_out();
    xs_call_end(queue);
}
