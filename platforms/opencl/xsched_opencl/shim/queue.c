/* The life of a queue: taken over when it is made, let go when it is released and empty. */
#include "queue.h"

#include "scope.h"

#include <dlfcn.h>

enum { BUSY_POLL_US = 20000, IDLE_POLL_US = 200000, FASTEST_POLL_US = 50, SLOWEST_RETRY_US = 2000 };

bool forked;
static Map queues = MAP_INITIALIZER;
static Queue *spare_queues; /* under the map's lock */

static void note_fork(void) { forked |= queues.count > 0; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

Queue *find_queue(cl_command_queue handle) {
    return xs_inside_driver() ? NULL : map_find(&queues, handle);
}

static Queue *new_queue(void) {
    pthread_mutex_lock(&queues.lock);
    Queue *queue = spare_queues;
    if (queue) spare_queues = queue->next_spare;
    pthread_mutex_unlock(&queues.lock);
    if (queue || !(queue = calloc(1, sizeof *queue))) return queue;
    queue->enqueuing = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    queue->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return queue;
}

static void recycle(Queue *queue, XsEngine *engine) {
    xs_withdraw_queue(engine);
    xs_engine_destroy(engine);
    pthread_mutex_lock(&queues.lock);
    queue->next_spare = spare_queues;
    spare_queues = queue;
    pthread_mutex_unlock(&queues.lock);
}

static bool has_work(uint64_t handle) {
    Queue *queue = map_find(&queues, (void *)(uintptr_t)handle);
    if (!queue) return false;
    pthread_mutex_lock(&queue->lock);
    bool busy = queue->first || queue->first_waiting;
    pthread_mutex_unlock(&queue->lock);
    return busy;
}

/* A queue from PyOpenCL's own loader may be handed to a library that uses the system's, which takes
 * in its layers only once it has been asked for platforms. */
static void wake_system_loader(void) {
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(clGetPlatformIDs) *list = loader ? dlsym(loader, "clGetPlatformIDs") : NULL;
    if (list) list(0, NULL, &(cl_uint){0});
}

#define ASK(what, answer)                                                                          \
    (next.clGetCommandQueueInfo(handle, what, sizeof answer, &answer, NULL) == CL_SUCCESS)

cl_command_queue adopt_queue(cl_command_queue handle) {
    cl_command_queue_properties properties;
    cl_context context;
    cl_device_id device;
    if (!handle || forked || !xs_auto_queues() || !ASK(CL_QUEUE_PROPERTIES, properties) ||
        properties & CL_QUEUE_ON_DEVICE || !ASK(CL_QUEUE_CONTEXT, context) ||
        !ASK(CL_QUEUE_DEVICE, device))
        return handle;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, wake_system_loader);
    Queue *queue = new_queue();
    if (!queue) return handle;
    queue->handle = handle;
    queue->context = context;
    queue->device_id = device;
    queue->out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    queue->profiling = properties & CL_QUEUE_PROFILING_ENABLE;
    queue->references = 1;
    describe_device(device, &queue->device);
    /* Rusticl's one thread waits at the first closed gate, so gates must open in order. */
    if (queue->device.is_rusticl) queue->out_of_order = false;
    if (!queue->device.allows_early_release) XS_STORE(defers_releases, true);

    XsEngine *engine = xs_engine_create(&(XsEngineConfig){
        .platform = "opencl",
        .device = queue->device.key,
        .max_level = can_park(&queue->device) ? 3 : 2,
        .default_level = 2,
        .preempts_from = 3, /* at Level 2 the gates between slices do it */
        /* A separate device would stand idle while we hear of one window and open the next. */
        .depth = queue->device.is_cpu ? 1 : 2,
    });
    if (engine && xs_engine_level(engine) == 3) find_workers(queue);
    pthread_mutex_lock(&queues.lock);
    bool adopted = engine && map_put(&queues, handle, queue);
    pthread_mutex_lock(&queue->lock);
    queue->engine = adopted ? engine : NULL;
    queue->closed = queue->monitored = queue->owes_release = false;
    queue->interrupted = queue->lending = queue->blocked = false;
    pthread_mutex_unlock(&queue->lock);
    pthread_mutex_unlock(&queues.lock);
    if (adopted)
        xs_announce_queue((uintptr_t)handle, engine, has_work);
    else
        recycle(queue, engine);
    return handle;
}

/* With the map's lock. Takes the queue out of use if the program and the device are done with it.
 */
static bool try_close(Queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->closed = !queue->references && !queue->first && !queue->first_waiting && !queue->pumping;
    bool closed = queue->closed;
    if (closed) map_remove(&queues, queue->handle);
    if (closed && queue->monitored) xs_engine_rouse(queue->engine);
    pthread_mutex_unlock(&queue->lock);
    return closed;
}

static bool monitor_may_end(Queue *queue) {
    pthread_mutex_lock(&queues.lock);
    bool closed = queue->closed || (queue->owes_release && try_close(queue));
    pthread_mutex_unlock(&queues.lock);
    if (closed && queue->owes_release) {
        release_events(&queue->fences);
        release_spent_events(queue);
        release_after_gates((Release)next.clReleaseCommandQueue, queue->handle);
    }
    return closed;
}

static uint64_t poll_interval_us(Queue *queue) {
    pthread_mutex_lock(&queue->lock);
    bool busy = queue->first || queue->first_waiting, running = queue->activity == QUEUE_RUNNING;
    pthread_mutex_unlock(&queue->lock);
    if (!running || queue->device.is_cpu) return busy ? BUSY_POLL_US : IDLE_POLL_US;
    /* Other drivers may take milliseconds to call back. */
    return XS_MAX(xs_engine_in_flight_ns(queue->engine) / 8 / XS_US, FASTEST_POLL_US);
}

static void *monitor(void *argument) {
    Queue *queue = argument;
    uint64_t polled_ns = 0, retry_us = FASTEST_POLL_US;
    while (!monitor_may_end(queue)) {
        pump_here(queue);
        bool stragglers = park_stragglers();
        if (xs_now_ns() - polled_ns >= BUSY_POLL_US * XS_US) {
            poll_queue(queue);
            release_spent_events(queue);
            if (xs_engine_level(queue->engine) == 3) find_workers(queue);
            polled_ns = xs_now_ns();
        }
        xs_engine_wait(queue->engine, stragglers ? retry_us : poll_interval_us(queue));
        retry_us = stragglers ? XS_MIN(2 * retry_us, SLOWEST_RETRY_US) : FASTEST_POLL_US;
    }
    recycle(queue, queue->engine);
    return NULL;
}

void start_monitor(Queue *queue) {
    queue->monitored = xs_start_thread("xsched-cl", monitor, queue);
}

void lend_rank(Queue *queue, cl_command_queue borrower) {
    pthread_mutex_lock(&queues.lock); /* keeps the borrower's engine alive */
    Queue *other = map_get(&queues, borrower);
    xs_engine_waits_for(queue->engine, other ? other->engine : NULL);
    pthread_mutex_unlock(&queues.lock);
}

cl_int XRetainCommandQueue(cl_command_queue handle) {
    if (forked) return next.clRetainCommandQueue(handle);
    pthread_mutex_lock(&queues.lock);
    Queue *queue = map_get(&queues, handle);
    bool still_held = queue && queue->owes_release;
    if (queue) {
        queue->references++;
        queue->owes_release = false;
    }
    pthread_mutex_unlock(&queues.lock);
    cl_int status = still_held ? CL_SUCCESS : next.clRetainCommandQueue(handle);
    /* A queue that the program released can come back to it through one of its events. */
    if (!queue && status == CL_SUCCESS) adopt_queue(handle);
    return status;
}

cl_int XReleaseCommandQueue(cl_command_queue handle) {
    Queue *queue = map_find(&queues, handle);
    if (!queue) return next.clReleaseCommandQueue(handle);
    release_spent_events(queue);
    pump(queue);
    pthread_mutex_lock(&queues.lock);
    bool was_last = queue->references && --queue->references == 0;
    /* Once it is closed, the monitor may recycle it. */
    bool monitored = queue->monitored, closed = was_last && try_close(queue);
    Events fences = closed ? queue->fences : (Events){0};
    if (closed) queue->fences = (Events){0};
    if (was_last) queue->owes_release = !closed;
    pthread_mutex_unlock(&queues.lock);
    if (was_last && !closed) return CL_SUCCESS;
    release_events(&fences);
    if (closed && !monitored) recycle(queue, queue->engine);
    return release_after_gates((Release)next.clReleaseCommandQueue, handle);
}

/* The program may know that its work has ended before any callback tells us. */
cl_int XFinish(cl_command_queue handle) {
    Queue *queue = find_queue(handle);
    if (queue) release_spent_events(queue);
    /* Rusticl's clFinish shuts out our flushes, and does not wait for what we have flushed. */
    cl_event all_earlier;
    if (queue && queue->device.is_rusticl && !next.clEnqueueMarker(handle, &all_earlier)) {
        next.clWaitForEvents(1, &all_earlier);
        next.clReleaseEvent(all_earlier);
    }
    cl_int status = next.clFinish(handle);
    if (queue) pump(queue);
    return status;
}
