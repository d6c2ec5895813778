/* The threads of ours that keep a queue's loop turning. An idle queue has none.
 *
 * A worker makes the calls that may block: it replays held launches, and waits for work to end. The
 * pacer sleeps in the engine, and runs the loop when ranks change. It never launches, since a
 * launch may block until the queue is reactivated, which is the pacer's own job. */
#include "queue.h"

/* About what it takes a program to go from its last launch to its wait. */
#define FIRST_DOZE_NS (60 * XS_US)
#define LONGEST_DOZE_NS (1 * XS_MS)
#define LONGEST_TRUST_NS (32 * XS_MS)
#define FASTEST_POLL_NS (50 * XS_US)
#define SLOWEST_POLL_NS (1 * XS_MS)
/* An idle queue keeps its threads for this long, if few others are doing so. A request that comes
 * later pays about 30 us to start one. */
#define REST_NS (250 * XS_MS)
enum { MOST_RESTING = 16 };

static unsigned resting; /* atomic */

static void run_worker(void *queue);
static void run_pacer(void *queue);

/* ---- Closing ---- */

static bool is_due_to_close(XsQueue *queue) {
    return queue->life == XS_RELEASED && !has_work(queue);
}

/* The caller has a reference, so this frees nothing that it uses. */
static void close_if_done(XsQueue *queue) {
    if (!is_due_to_close(queue) || queue->is_deciding || queue->in_driver || queue->watcher) return;
    /* Closing calls the driver, and some drivers mind which thread does that. */
    if (xs_on_own_thread() ? queue->setup.is_single_threaded : queue->markers != NULL) return;
    queue->life = XS_CLOSED;
    xs_discard(queue);
    IN_DRIVER(queue, xs_hide(queue));
    if (queue->finish->close) queue->finish->close(queue);
    IN_DRIVER(queue, {
        if (queue->setup.forget) queue->setup.forget(queue->setup.data);
        xs_engine_leave(queue->engine);
        xs_unregister(queue);
    });
}

/* ---- Who is needed ---- */

static bool may_watch(XsQueue *queue) {
    return queue->in_flight.first && queue->finish->await && !queue->watcher &&
           is_scheduled(queue) && !xs_is_mid_window(queue);
}

/* Whether the program may yet add to what is in flight, or wait for it and tell us of its end. */
static bool may_leave_to_program(XsQueue *queue) {
    XsGroup *head = queue->in_flight.first;
    return head && head == queue->newest && !queue->progress.sleepers &&
           (head->is_open || (queue->crew.program_waited && !queue->launching));
}

static bool needs_pacer(XsQueue *queue) {
    bool may_be_stopped = queue->in_flight.first && queue->setup.max_level > 1;
    return is_scheduled(queue) && (queue->held.first || queue->waiting.first || may_be_stopped ||
                                   queue->look_again_ns != XS_FOREVER);
}

static bool start(XsQueue *queue, const char *name, void (*run)(void *)) {
    xs_queue_retain(queue);
    if (xs_start_task(name, run, queue)) return true;
    xs_queue_release(queue);
    xs_stop_scheduling(queue, "cannot start a thread");
    xs_decide(queue);
    return false;
}

void xs_announce(XsQueue *queue) {
    XsCrew *crew = &queue->crew;
    bool is_routine = crew->is_dozing && may_leave_to_program(queue);
    bool needs_worker =
        queue->errand || (may_watch(queue) && !is_routine) || is_due_to_close(queue);
    /* A worker that waits in the driver can't be called away, so a launch then needs a second. */
    bool is_tied_up = queue->errand && queue->watcher == XS_WORKER && !crew->work.sleepers;
    bool starts_worker = needs_worker && crew->workers <= is_tied_up;
    if (starts_worker)
        crew->workers += start(queue, "xsched-worker", run_worker);
    else if (needs_worker || !is_scheduled(queue))
        xs_condition_wake(&crew->work);

    /* A new worker starts the pacer, which spares the launching thread that. */
    if (!crew->has_pacer && !starts_worker && needs_pacer(queue))
        crew->has_pacer = start(queue, "xsched-pacer", run_pacer);
    else if (queue->look_again_ns < crew->pacer_wakes_ns || !is_scheduled(queue))
        xs_engine_rouse(queue->engine);

    xs_condition_wake(&queue->progress);
    if (queue->awaited_serial &&
        (queue->setup.out_of_order || queue->launching >= queue->awaited_serial ||
         xs_oldest_held(queue) > queue->awaited_serial || !is_scheduled(queue))) {
        queue->awaited_serial = 0;
        xs_condition_wake(&queue->released);
    }
}

void xs_step(XsQueue *queue) {
    xs_decide(queue);
    close_if_done(queue);
    xs_announce(queue);
}

static void do_errand(XsQueue *queue) {
    XsGroup *group = queue->errand;
    queue->errand = NULL;
    group->hold->launch(queue, group);
}

void xs_sleep(XsQueue *queue, XsCondition *condition, uint64_t until_ns) {
    if (queue->errand && !queue->crew.workers) return do_errand(queue);
    xs_condition_wait(condition, &queue->lock, until_ns);
}

/* ---- The worker ---- */

static void sleep_for(XsQueue *queue, uint64_t ns) {
    xs_condition_wait(&queue->crew.work, &queue->lock, ns == XS_FOREVER ? ns : xs_now_ns() + ns);
}

static void doze(XsQueue *queue, uint64_t ns) {
    queue->crew.is_dozing = true;
    sleep_for(queue, ns);
    queue->crew.is_dozing = false;
}

void xs_sleep_between_polls(XsQueue *queue, XsGroup *group) {
    uint64_t step_ns = XS_MAX(group->ns, xs_engine_running_ns(queue->engine)) / 12;
    sleep_for(queue, XS_MIN(XS_MAX(step_ns, FASTEST_POLL_NS), SLOWEST_POLL_NS));
}

/* While a program goes on waiting for its own work, and so tells us of the end, we look ever more
 * rarely. If it stops, it holds others up for this long, once. */
static uint64_t trust_ns(XsQueue *queue) {
    uint64_t earned_ns = (xs_now_ns() - queue->crew.trusted_since_ns) / 16;
    return LONGEST_DOZE_NS + XS_MIN(earned_ns, LONGEST_TRUST_NS);
}

/* Gives the program time to do so. Returns whether it did nothing. */
static bool is_left_to_us(XsQueue *queue) {
    XsCrew *crew = &queue->crew;
    uint64_t serial = queue->serial, completed = queue->completed;
    if (crew->program_waited)
        doze(queue, trust_ns(queue) + xs_engine_in_flight_ns(queue->engine) * 5 / 4);
    else
        doze(queue, crew->doze_ns);
    crew->doze_ns = XS_MIN(2 * crew->doze_ns, LONGEST_DOZE_NS);
    if (queue->serial != serial || queue->completed != completed) return false;
    crew->program_waited = false;
    crew->trusted_since_ns = xs_now_ns();
    return may_watch(queue) && !queue->errand;
}

static void watch(XsQueue *queue) {
    if (may_leave_to_program(queue) && !is_left_to_us(queue)) return;
    queue->watcher = XS_WORKER;
    bool has_waited = queue->finish->await(queue);
    queue->watcher = XS_NOBODY;
    if (has_waited)
        xs_step(queue);
    else
        sleep_for(queue, XS_FOREVER);
}

/* Returns whether the worker is still needed. */
static bool rest(XsQueue *queue) {
    if (is_due_to_close(queue)) xs_step(queue);
    if (!is_scheduled(queue)) return false;
    if (has_work(queue) || queue->life == XS_RELEASED) {
        sleep_for(queue, has_work(queue) ? XS_FOREVER : LONGEST_DOZE_NS);
        return true;
    }
    uint64_t serial = queue->serial;
    queue->crew.doze_ns = FIRST_DOZE_NS;
    if (__atomic_add_fetch(&resting, 1, __ATOMIC_RELAXED) <= MOST_RESTING) {
        /* A program that has just waited is likely to launch again, and then need not wake us. */
        if (queue->crew.program_waited) doze(queue, trust_ns(queue));
        if (queue->serial == serial && queue->life == XS_OPEN) sleep_for(queue, REST_NS);
    }
    __atomic_sub_fetch(&resting, 1, __ATOMIC_RELAXED);
    return queue->serial != serial || queue->life == XS_RELEASED;
}

static void enter(XsQueue *queue) {
    lock(queue);
    if (queue->driver->thread_start && queue->life != XS_CLOSED)
        IN_DRIVER(queue, queue->driver->thread_start(queue->setup.native));
}

static void leave(XsQueue *queue) {
    xs_condition_wake(&queue->progress);
    unlock(queue);
    xs_queue_release(queue);
}

static void run_worker(void *argument) {
    XsQueue *queue = argument;
    enter(queue);
    xs_announce(queue);
    for (;;) {
        if (queue->errand)
            do_errand(queue);
        else if (queue->crew.workers == 1 && may_watch(queue))
            watch(queue);
        else if (queue->crew.workers > 1 || !rest(queue))
            break;
    }
    if (--queue->crew.workers) {
        xs_condition_wake(&queue->crew.work);
    } else {
        xs_engine_rest(queue->engine);
        xs_engine_rouse(queue->engine);
    }
    leave(queue);
}

/* ---- The pacer ---- */

static void run_pacer(void *argument) {
    XsQueue *queue = argument;
    XsCrew *crew = &queue->crew;
    enter(queue);
    for (;;) {
        while (queue->is_deciding || xs_is_mid_window(queue))
            xs_sleep(queue, &queue->progress, XS_FOREVER);
        xs_step(queue);
        if (!is_scheduled(queue) || !(crew->workers || needs_pacer(queue))) break;
        uint64_t until_ns = crew->pacer_wakes_ns = queue->look_again_ns;
        unlock(queue);
        xs_engine_wait(queue->engine, until_ns);
        lock(queue);
        crew->pacer_wakes_ns = 0;
    }
    crew->has_pacer = false;
    leave(queue);
}

static void forget_parent(void) { resting = 0; }

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
