/* Which queue a driver's handle stands for, and what a generated shim's calls do to those. */
#include "runner.h"
#include "scope.h"

#include <stdio.h>

enum { BUCKETS = 256 };
/* How long an exit waits for our threads to leave the driver. */
#define EXIT_PATIENCE_NS (1000 * XS_MS)

typedef struct Entry {
    struct Entry *next;
    const XsPort *port;
    XsNative native;
    uint64_t serial; /* grows, so that a walk can go on after the lock was dropped */
    XsQueue *queue;
    bool retired; /* the driver may give its handle to another queue */
} Entry;

static Entry *queues[BUCKETS];
static XsMap contexts; /* their devices' keys */
static uint64_t last_serial;
static bool exiting;

void xs_device_text(XsDeviceKey *key, const char *text) {
    size_t length = strlen(key->text);
    snprintf(key->text + length, sizeof key->text - length, "%s", text ? text : "");
}

void xs_device_number(XsDeviceKey *key, long long number) {
    size_t length = strlen(key->text);
    snprintf(key->text + length, sizeof key->text - length, "%lld", number);
}

uint64_t xs_key_text(uint64_t key, const char *text) {
    while (text && *text) key = xs_key(key, (unsigned char)*text++);
    return key;
}

/* ---- The registry ---- */

static size_t bucket_of(uint64_t queue) { return (queue * 0x9E3779B97F4A7C15u) >> 56; }

static bool matches(const Entry *entry, const XsPort *port, XsNative native) {
    bool is_named = native.queue == entry->native.queue && native.thread == entry->native.thread;
    return (!port || entry->port == port) &&
           (native.queue == XS_ANY || (is_named && !entry->retired)) &&
           (native.context == XS_ANY || native.context == entry->native.context);
}

/* Visits each matching queue once. No lock is held between steps, so a step may block. */
typedef struct {
    const XsPort *port;
    XsNative native;
    bool removes;
    size_t bucket, last_bucket;
    uint64_t before;
    XsQueue *queue;
} Walk;

static Walk walk_always(const XsPort *port, XsNative native) {
    Walk walk = {port, native, .last_bucket = BUCKETS - 1, .before = UINT64_MAX};
    if (native.queue != XS_ANY) walk.bucket = walk.last_bucket = bucket_of(native.queue);
    return walk;
}

/* What is called from inside a driver is scheduled already, so it finds no queue. */
static Walk walk_over(const XsPort *port, XsNative native) {
    Walk walk = walk_always(port, native);
    if (xs_inside_driver()) walk.bucket = BUCKETS;
    return walk;
}

static XsQueue *step(Walk *walk) {
    if (walk->queue) xs_queue_release(walk->queue);
    walk->queue = NULL;
    XS_LOCKED(&xs_tables_lock);
    for (; walk->bucket <= walk->last_bucket; walk->bucket++, walk->before = UINT64_MAX) {
        Entry **link = &queues[walk->bucket], *entry;
        while ((entry = *link) &&
               !(entry->serial < walk->before && matches(entry, walk->port, walk->native)))
            link = &entry->next;
        /* After a fork, the held calls are the parent's, and so are our threads. */
        if (!entry || entry->queue->forks != xs_forks()) continue;
        walk->before = entry->serial;
        walk->queue = entry->queue;
        if (!walk->removes) xs_queue_retain(walk->queue);
        if (walk->removes) *link = entry->next, free(entry);
        break;
    }
    return walk->queue;
}

XsQueue *xs_port_find(const XsPort *port, XsNative native) {
    if (native.queue == XS_ANY) return NULL;
    Walk walk = walk_over(port, native);
    XsQueue *queue = step(&walk);
    if (!queue || !port->driver.one_at_a_time || !XS_LOAD(queue->in_call)) return queue;
    xs_queue_release(queue); /* the driver will refuse this launch, and must be let to */
    return NULL;
}

void xs_port_visit(const XsPort *port, XsNative native, void (*visit)(XsQueue *, void *),
                   void *with) {
    for (Walk walk = walk_always(port, native); step(&walk);) visit(walk.queue, with);
}

/* The driver would have had these calls by now, and its own exit handlers have yet to run. */
static void hand_over_at_exit(void) {
    XS_STORE(exiting, true);
    uint64_t until_ns = xs_now_ns() + EXIT_PATIENCE_NS;
    for (Walk walk = walk_over(NULL, (XsNative){XS_ANY, XS_ANY}); step(&walk);)
        xs_queue_abandon(walk.queue, until_ns);
}

static void watch_exit(void) { atexit(hand_over_at_exit); }

/* ---- Creating and destroying ---- */

static const void *key_of(const XsPort *port, uint64_t context) {
    return XS_KEY(xs_key(xs_key(0, (uintptr_t)port), context) | 1);
}

/* With no device, it forgets the context. */
void xs_port_add_context(const XsPort *port, uint64_t context, const XsDeviceKey *device) {
    XS_LOCKED(&xs_tables_lock);
    XS_KEEP_ERRNO;
    free(xs_map_get(&contexts, key_of(port, context)));
    xs_map_remove(&contexts, key_of(port, context));
    char *text = device ? strdup(device->text) : NULL;
    if (text && !xs_map_put(&contexts, key_of(port, context), text)) free(text);
}

XsDeviceKey xs_port_device_of(const XsPort *port, uint64_t context) {
    XS_LOCKED(&xs_tables_lock);
    XsDeviceKey device = {""};
    xs_device_text(&device, xs_map_get(&contexts, key_of(port, context)));
    return device;
}

static bool is_busy(uint64_t native) {
    bool busy = false;
    for (Walk walk = walk_over(NULL, (XsNative){XS_ANY, native}); step(&walk);)
        busy |= !xs_queue_wait_completed(walk.queue, XS_ALL, 0);
    return busy;
}

static bool has_entry(const XsPort *port, XsNative native) {
    for (Entry *entry = queues[bucket_of(native.queue)]; entry; entry = entry->next)
        if (matches(entry, port, native) && entry->queue->forks == xs_forks()) return true;
    return false;
}

/* Two threads may make their first launch on one implicit queue at once. */
typedef enum { ADDED, NO_MEMORY, ALREADY_THERE } Added;

static Added add_entry(const XsPort *port, XsQueue *queue, bool only_if_new) {
    XsNative native = queue->setup.native;
    Entry *entry = malloc(sizeof *entry), **bucket = &queues[bucket_of(native.queue)];
    if (!entry) return NO_MEMORY;
    xs_announce_queue(native.queue, queue->engine, is_busy);
    XS_LOCKED(&xs_tables_lock);
    if (only_if_new && has_entry(port, native)) return free(entry), ALREADY_THERE;
    *entry = (Entry){*bucket, port, native, ++last_serial, queue};
    *bucket = entry;
    return ADDED;
}

bool xs_port_register(const XsPort *port, XsQueue *queue) {
    return add_entry(port, queue, false) == ADDED;
}

static Entry **link_to(XsQueue *queue) {
    Entry **link = &queues[bucket_of(queue->setup.native.queue)];
    while (*link && (*link)->queue != queue) link = &(*link)->next;
    return link;
}

void xs_port_forget(XsQueue *queue) {
    pthread_mutex_lock(&xs_tables_lock);
    Entry **link = link_to(queue), *entry = *link;
    if (entry) *link = entry->next;
    pthread_mutex_unlock(&xs_tables_lock);
    if (entry) xs_queue_release(queue);
    free(entry);
}

void xs_port_retire(XsQueue *queue) {
    pthread_mutex_lock(&xs_tables_lock);
    Entry *entry = *link_to(queue);
    if (entry) entry->retired = true;
    pthread_mutex_unlock(&xs_tables_lock);
    xs_withdraw_queue(queue->engine);
    lock(queue);
    bool has_worker = queue->threads;
    queue->retired = true;
    pthread_cond_signal(&queue->work);
    unlock(queue);
    if (!has_worker) xs_port_forget(queue);
}

void xs_port_unregister(const XsPort *port, XsQueue *queue) {
    Walk walk = walk_always(port, queue->setup.native);
    walk.removes = true;
    if (step(&walk)) xs_withdraw_queue(queue->engine);
}

bool xs_port_takes_queues(void) {
    return !xs_inside_driver() && !XS_LOAD(exiting) && xs_auto_queues();
}

void xs_port_add_queue(const XsPort *port, XsNative native, const XsDeviceKey *device) {
    XsQueue *queue = xs_port_find(port, native);
    if (queue) xs_queue_release(queue); /* some drivers hand out the same queue again */
    if (queue || XS_LOAD(exiting) || !xs_auto_queues()) return;
    XS_KEEP_ERRNO;
    /* Registered after the driver has started, so that it runs before the driver's own. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    XsDeviceKey key = device ? *device : xs_port_device_of(port, native.context);
    XsEngineConfig config = {
        .platform = port->platform,
        .device = *key.text ? key.text : port->platform,
        .max_level = port->max_level,
        .default_level = port->default_level,
        .depth = port->driver.waits_by_ticket || port->driver.fences ? 2 : 1,
        .unbounded = port->driver.one_at_a_time,
        .stops_anywhere = port->max_level == 3 && !port->driver.control,
    };
    queue = xs_queue_create(&config, &port->driver, native);
    Added added = queue ? add_entry(port, queue, true) : NO_MEMORY;
    if (queue && added != ADDED) xs_withdraw_queue(queue->engine), xs_queue_release(queue);
    if (added == NO_MEMORY)
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
}

int64_t xs_port_remove(const XsPort *port, XsNative native) {
    int64_t status = port->driver.ok;
    Walk walk = walk_over(port, native);
    walk.removes = !port->driver.fences || native.queue == XS_ANY;
    while (step(&walk)) {
        if (!walk.removes) {
            xs_port_retire(walk.queue);
            continue;
        }
        if (port->destroy_drops) xs_queue_drop(walk.queue);
        xs_queue_close(walk.queue);
        xs_withdraw_queue(xs_queue_engine(walk.queue));
        if (status == port->driver.ok) status = xs_queue_take_refusal(walk.queue, XS_ALL);
    }
    if (native.queue == XS_ANY) xs_port_add_context(port, native.context, NULL);
    return status;
}

/* ---- Waiting ---- */

void xs_port_drain(const XsPort *port, XsNative native, int64_t *late) {
    for (Walk walk = walk_over(port, native); step(&walk);) {
        xs_queue_wait_launched(walk.queue, XS_ALL, XS_NO_TIMEOUT);
        if (late && *late == port->driver.ok) *late = xs_queue_take_refusal(walk.queue, XS_ALL);
    }
}

static uint64_t deadline_ns(uint64_t timeout_us) {
    return timeout_us > XS_NO_TIMEOUT / 2 / XS_US ? XS_NO_TIMEOUT
                                                  : xs_now_ns() + timeout_us * XS_US;
}

static uint64_t launched(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    return queue->launched;
}

XsWaitStep xs_wait_begin(XsWait *wait) {
    const XsDriver *driver = &wait->port->driver;
    uint64_t until_ns = deadline_ns(wait->timeout_us), number = wait->number;
    XsWaitStep next = XS_ASK_DRIVER;
    wait->ticket = number;
    wait->late = driver->ok;
    wait->number = 0;
    for (Walk walk = walk_over(wait->port, wait->native); step(&walk);) {
        uint64_t through =
            driver->never_holds ? launched(walk.queue) : xs_queue_submitted(walk.queue);
        through = XS_MIN(number, through);
        /* If a wait clears the error, ours and the program's must not overlap. And once some of
         * its time has gone by here, the driver's wait must not start the clock anew. */
        bool is_late = until_ns != XS_NO_TIMEOUT && !xs_queue_wait_launched(walk.queue, through, 0);
        bool reached = driver->wait_clears_error || is_late
                           ? xs_queue_wait_completed(walk.queue, through, until_ns)
                           : xs_queue_wait_launched(walk.queue, through, until_ns);
        if (!reached) next = XS_TIMED_OUT;
        if (next != XS_ASK_DRIVER) continue;
        if (wait->native.queue != XS_ANY) wait->number = through;
        if (number != XS_ALL) {
            XsOutcome outcome = xs_queue_outcome(walk.queue, number);
            wait->ticket = outcome.ticket;
            wait->late = outcome.status;
            if (wait->late != driver->ok) xs_queue_take_refusal(walk.queue, number);
        }
        /* The driver's own wait would have ended with this error, and done no more. */
        if (wait->late == driver->ok && wait->native.queue != XS_ANY)
            wait->late = xs_queue_take_failure(walk.queue);
        if (wait->late != driver->ok) next = XS_FAILED;
    }
    return next;
}

int64_t xs_wait_end(XsWait *wait, int64_t status) {
    int64_t ok = wait->port->driver.ok;
    bool one_queue = wait->native.queue != XS_ANY;
    bool ended = one_queue && status == ok && wait->timeout_us == XS_NO_TIMEOUT;
    for (Walk walk = walk_over(wait->port, wait->native); step(&walk);) {
        if (ended) xs_queue_completed(walk.queue, wait->number);
        /* One status cannot carry two errors, so a second stays for the next wait. */
        if (status == ok && !one_queue) status = xs_queue_take_failure(walk.queue);
        if (status == ok)
            status = xs_queue_take_refusal(walk.queue, one_queue ? wait->number : XS_ALL);
    }
    return status;
}
