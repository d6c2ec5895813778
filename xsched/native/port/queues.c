/* Takes over the queues that a program makes, and lets them go. */
#include "client/scope.h"
#include "queue/events.h"

/* How long an exit waits for our threads to leave the driver. */
#define EXIT_PATIENCE_NS (1000 * XS_MS)

static const XsNative EVERY_QUEUE = {XS_ANY, XS_ANY, 0};
static bool is_exiting;

/* ---- Contexts ---- */

static XsMap devices; /* the key of each context's */

static const void *key_of(const XsPort *port, uint64_t context) {
    return XS_KEY(xs_key(xs_key(0, (uintptr_t)port), context) | 1);
}

/* With no device, it forgets the context. */
void xs_port_add_context(const XsPort *port, uint64_t context, const XsDeviceKey *device) {
    XS_LOCKED(&xs_tables_lock);
    XS_KEEP_ERRNO;
    free(xs_map_get(&devices, key_of(port, context)));
    xs_map_remove(&devices, key_of(port, context));
    char *text = device ? strdup(device->text) : NULL;
    if (text && !xs_map_put(&devices, key_of(port, context), text)) free(text);
}

XsDeviceKey xs_port_device_of(const XsPort *port, uint64_t context) {
    XS_LOCKED(&xs_tables_lock);
    XsDeviceKey device = {""};
    xs_device_text(&device, xs_map_get(&devices, key_of(port, context)));
    return device;
}

/* ---- Exit, and the end of a thread ---- */

/* The driver would have had the held calls by now, and its own exit handlers have yet to run. A
 * driver with events has them already, and a later exit handler may wait for them. */
static void hand_over_at_exit(void) {
    XS_STORE(is_exiting, true);
    uint64_t until_ns = xs_now_ns() + EXIT_PATIENCE_NS;
    if (xs_inside_driver()) return;
    EACH_QUEUE(queue, NULL, EVERY_QUEUE) {
        if (!queue->events) xs_queue_abandon(queue, until_ns);
    }
}

static void watch_exit(void) { atexit(hand_over_at_exit); }

static pthread_key_t ending;
static _Thread_local uint64_t thread_number;

static void end_thread(void *unused) {
    EACH_QUEUE(queue, NULL, EVERY_QUEUE) {
        if (queue->setup.native.thread == thread_number) xs_queue_retire(queue);
    }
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

/* ---- Adding, finding and removing ---- */

bool xs_port_takes_queues(void) {
    return !xs_inside_driver() && !XS_LOAD(is_exiting) && xs_auto_queues();
}

void xs_port_describe(const XsPort *port, XsNative native, const XsDeviceKey *device,
                      XsQueueSetup *setup) {
    *setup = (XsQueueSetup){
        .platform = port->platform,
        .device = device ? *device : xs_port_device_of(port, native.context),
        .native = native,
        .driver = &port->driver,
        .max_level = port->max_level,
        .default_level = port->default_level,
        .level_2 = port->max_level >= 2 ? XS_PREEMPT_BY_DRIVER : XS_PREEMPT_NEVER,
        .level_3 = port->max_level >= 3 ? XS_PREEMPT_BY_DRIVER : XS_PREEMPT_NEVER,
    };
}

void xs_port_adopt(const XsQueueSetup *setup) {
    XS_KEEP_ERRNO;
    /* Some drivers hand out the same queue again. */
    XsQueue *queue = xs_find(setup->driver, setup->native);
    bool is_wanted = !queue && !XS_LOAD(is_exiting) && xs_auto_queues();
    if (queue) xs_queue_release(queue);
    /* Registered after the driver has started, so that it runs before the driver's own. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_wanted && !setup->driver->events) pthread_once(&once, watch_exit);
    queue = is_wanted ? xs_queue_create(setup) : NULL;
    if (is_wanted && !queue)
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
    /* Two threads may make their first launch on one implicit queue at once. */
    bool is_adopted = queue && xs_register(queue);
    if (queue) xs_queue_release(queue);
    if (!is_adopted && setup->forget) setup->forget(setup->data);
}

void xs_port_add_queue(const XsPort *port, XsNative native, const XsDeviceKey *device) {
    XsQueueSetup setup;
    xs_port_describe(port, native, device, &setup);
    xs_port_adopt(&setup);
}

/* What is called from inside a driver is scheduled already, so it finds no queue. */
XsQueue *xs_port_find(const XsPort *port, XsNative native) {
    if (native.queue == XS_ANY || xs_inside_driver()) return NULL;
    XsQueue *queue = xs_find(&port->driver, native);
    if (!queue || !port->driver.one_at_a_time || !XS_LOAD(queue->is_in_call)) return queue;
    xs_queue_release(queue); /* the driver will refuse this launch, and must be let to */
    return NULL;
}

int64_t xs_port_remove(const XsPort *port, XsNative native) {
    const XsDriver *driver = &port->driver;
    int64_t status = driver->ok;
    if (native.queue == XS_ANY) xs_port_add_context(port, native.context, NULL);
    if (xs_inside_driver()) return status;
    EACH_QUEUE(queue, driver, native) {
        if (driver->markers && native.queue != XS_ANY) {
            xs_queue_retire(queue);
            continue;
        }
        if (port->destroy_drops) xs_queue_drop(queue);
        xs_queue_close(queue);
        XS_LOCKED(&queue->lock);
        if (status == driver->ok) status = xs_late_take(&queue->outcomes.refusal, driver, XS_ALL);
    }
    return status;
}

/* ---- Queues of a driver with events, which counts the program's references ---- */

XsQueue *xs_events_find(const XsPort *port, uint64_t queue) {
    return xs_peek(&port->driver, queue);
}

/* A queue that the program has released can come back to it through one of its events. */
bool xs_events_retain_queue(const XsPort *port, uint64_t handle) {
    bool is_still_to_do = true;
    EACH_QUEUE(queue, &port->driver, (XsNative){XS_ANY, handle, 0}) {
        XS_LOCKED(&queue->lock);
        if (queue->life == XS_CLOSED) continue;
        if (queue->life == XS_RELEASED) queue->life = XS_OPEN;
        queue->events->programs_references++;
        is_still_to_do = !queue->events->owes_release;
        queue->events->owes_release = false;
    }
    return is_still_to_do;
}

bool xs_events_release_queue(XsQueue *queue) {
    if (!queue) return true;
    XsEvents *events = queue->events;
    xs_queue_retain(queue);
    lock(queue);
    bool is_last = events->programs_references && !--events->programs_references;
    events->is_forsaken = is_last && queue->setup.is_single_threaded;
    if (is_last) xs_step(queue);
    /* With no work, our threads leave the driver in a moment, and the program may be about to exit.
     */
    bool may_wait = !has_work(queue) && !xs_driver_depth && !xs_callback_depth;
    bool is_put_off = is_last && events->calls->release_queue && !may_wait &&
                      !events->is_forsaken && queue->life == XS_OPEN;
    if (is_put_off) {
        events->owes_release = true;
        queue->life = XS_RELEASED;
        xs_step(queue);
    }
    unlock(queue);
    if (is_last && !is_put_off) xs_queue_close(queue);
    xs_queue_release(queue);
    return !is_put_off;
}
