/* The one loop between the engine and a driver, and the two threads that keep it turning. */
#include "runner.h"

#define HEAD_START_NS (60 * XS_US)
#define STUCK_NS (100 * XS_MS)
#define IDLE_NS (3600 * 1000 * XS_MS)

_Thread_local int xs_driver_depth;

bool xs_inside_driver(void) { return xs_driver_depth; }
void xs_mark_inside_driver(bool inside) { xs_driver_depth += inside ? 1 : -1; }

bool xs_runner_await(XsQueue *queue, uint64_t until_ns) {
    if (until_ns == XS_NO_TIMEOUT) return !pthread_cond_wait(&queue->progress, &queue->lock);
    if (until_ns <= xs_now_ns()) return false;
    wait_until(queue, &queue->progress, until_ns);
    return true;
}

bool xs_runner_is_empty(XsQueue *queue) {
    return !queue->in_flight.first && !queue->held.first && !queue->dependent.first;
}

bool xs_runner_may_launch(XsQueue *queue, XsCall *call) {
    return call && call == queue->held.first && !queue->launching &&
           (call->number <= queue->allowed || queue->unscheduled);
}

static bool may_replay(XsQueue *queue) {
    return xs_runner_may_launch(queue, queue->held.first) && queue->held.first->run;
}

static bool may_wait(XsQueue *queue) {
    return queue->completed < queue->launched && !queue->waiting && !queue->unscheduled;
}

/* A worker that dozes looks again by itself, which is soon enough for a batch with none behind. */
static bool needs_worker(XsQueue *queue) {
    if (!queue->events) return may_replay(queue) || may_wait(queue);
    XsBatch *head = first_of(queue->in_flight);
    return head && (!queue->dozing || head != queue->newest || head->passes);
}

void xs_runner_announce(XsQueue *queue) {
    pthread_cond_broadcast(&queue->progress);
    if (needs_worker(queue)) pthread_cond_signal(&queue->work);
}

/* ---- Retire, admit, act ---- */

static void note_completed(XsQueue *queue, uint64_t through) {
    if (through <= queue->completed) return;
    queue->completed = through;
    queue->allowance_ns = queue->extra_gated = 0;
    xs_engine_completed(queue->engine, through);
    if (queue->whole_launches) xs_engine_count_short_launches(queue->engine, queue->whole_launches);
    queue->whole_launches = 0;
}

/* Returns what has ended. It is freed last, as the device may be waiting for its next command. */
static XsCallList retire(XsQueue *queue) {
    XsCallList ended = {0};
    uint64_t through = 0;
    for (XsCall *call; (call = queue->in_flight.first);) {
        if (queue->events ? !xs_batch_has_ended(queue, (XsBatch *)call)
                          : call->number > queue->completed)
            break;
        through = call->number;
        if ((XsBatch *)call == queue->newest) queue->newest = NULL;
        queue->bytes -= call->bytes;
        xs_calls_append(&ended, xs_calls_pop(&queue->in_flight));
    }
    note_completed(queue, through);
    return ended;
}

static void control(XsQueue *queue, XsActionKind kind) {
    if (kind == XS_DEACTIVATE || kind == XS_REACTIVATE) queue->deactivated = kind == XS_DEACTIVATE;
    if (kind == XS_INTERRUPT || kind == XS_RESTORE) queue->interrupted = kind == XS_INTERRUPT;
    queue->allowance_ns = 0;
    if (queue->driver.control) IN_DRIVER(queue, queue->driver.control(queue->setup.native, kind));
}

static void note_activity(XsQueue *queue) {
    bool is_idle = queue->events ? !queue->in_flight.first : queue->completed >= queue->allowed;
    XsActivity now = queue->interrupted ? XS_TO_BE_PARKED : XS_ON_WORKERS;
    if (is_idle) now = XS_NOTHING_IN_FLIGHT;
    if (now != queue->activity) xs_note_activity(queue->activity, now);
    queue->activity = now;
}

static void act(XsQueue *queue) {
    while (!queue->unscheduled) {
        XsAction action = xs_engine_next_action(queue->engine);
        if (action.kind == XS_NOTHING) break;
        if (action.kind != XS_LAUNCH) {
            control(queue, action.kind);
            continue;
        }
        /* See xs_queue_try_turn: a command may have ended before the engine allowed it. */
        if (queue->completed > queue->allowed) xs_engine_completed(queue->engine, queue->completed);
        queue->allowed = action.through;
    }
    if (queue->unscheduled && queue->interrupted) control(queue, XS_RESTORE);
    if (queue->unscheduled && queue->deactivated) control(queue, XS_REACTIVATE);
    if (queue->in_passes) xs_passes_advance(queue);
    if (queue->events) xs_batches_open(queue);
    if (queue->setup.parks) note_activity(queue);
}

static void discard(XsQueue *queue, XsCallList ended) {
    if (ended.first && queue->events) xs_nudge_dependents();
    while (ended.first) {
        XsCall *call = xs_calls_pop(&ended);
        if (queue->events)
            xs_batch_free(queue, (XsBatch *)call);
        else
            xs_call_free(call);
    }
}

void xs_runner_decide(XsQueue *queue) {
    queue->undecided = true;
    if (queue->deciding) return;
    queue->deciding = true;
    while (queue->undecided) {
        queue->undecided = false;
        queue->look_again_ns = XS_FOREVER;
        XsCallList ended = retire(queue);
        if (queue->dependent.first) xs_admit_dependents(queue);
        act(queue);
        discard(queue, ended);
        if (queue->deferred) xs_release_deferred(queue);
    }
    queue->deciding = false;
    if (queue->look_again_ns < queue->pacer_wakes_ns) xs_engine_rouse(queue->engine);
    xs_runner_announce(queue);
}

void xs_runner_complete(XsQueue *queue, uint64_t through) {
    note_completed(queue, through);
    xs_runner_decide(queue);
    xs_runner_announce(queue);
}

/* ---- A driver without events ---- */

void xs_runner_launched(XsQueue *queue, XsOutcome outcome) {
    queue->launching = false;
    queue->launched++;
    if (!queue->driver.has_tickets) return;
    XS_KEEP_ERRNO;
    xs_tickets_add(&queue->tickets, queue->launched, outcome, queue->driver.ok);
}

void xs_runner_replay(XsQueue *queue) {
    XsCall *call = xs_calls_pop(&queue->held);
    XsOutcome outcome;
    queue->launching = true;
    IN_DRIVER(queue, outcome = call->run(call->arguments));
    xs_runner_launched(queue, outcome);
    xs_calls_append(&queue->in_flight, call);
    if (xs_late_keep(&queue->refusal, &queue->driver, outcome.status))
        queue->refused = call->number;
    xs_runner_announce(queue);
}

void xs_runner_wait_in_driver(XsQueue *queue, uint64_t through) {
    XsDriver *driver = &queue->driver;
    if (driver->fences) return xs_fences_await(queue, through);
    if (!driver->waits_by_ticket) through = queue->launched;
    XsTicketRun run = xs_tickets_find(&queue->tickets, through, driver->ok);
    if (run.accepted || !driver->waits_by_ticket) {
        int64_t status;
        queue->waiting = true;
        IN_DRIVER(queue, status = driver->wait(queue->setup.native, run.outcome.ticket));
        queue->waiting = false;
        if (driver->wait_clears_error) xs_late_keep(&queue->failure, driver, status);
    }
    xs_runner_complete(queue, through);
}

/* If the program gets to the driver's wait first, it needs no wake-up from the worker. */
static void give_head_start(XsQueue *queue) {
    queue->program_waited = false;
    wait_until(queue, &queue->work, xs_now_ns() + HEAD_START_NS);
}

/* ---- The two threads ---- */

static void enter_thread(XsQueue *queue) {
    lock(queue);
    if (queue->driver.thread_start)
        IN_DRIVER(queue, queue->driver.thread_start(queue->setup.native));
}

static void *leave_thread(XsQueue *queue) {
    queue->threads--;
    pthread_cond_broadcast(&queue->progress);
    unlock(queue);
    xs_queue_release(queue);
    return NULL;
}

/* It makes the calls that may block. */
static void *run_worker(void *argument) {
    XsQueue *queue = argument;
    enter_thread(queue);
    while (!queue->closing) {
        if (queue->events)
            xs_batches_watch(queue);
        else if (may_replay(queue))
            xs_runner_replay(queue);
        else if (may_wait(queue) && queue->program_waited)
            give_head_start(queue);
        else if (may_wait(queue)) /* for half, so that the device has the rest while we refill */
            xs_runner_wait_in_driver(queue, (queue->completed + queue->launched + 1) / 2);
        else if (queue->retired)
            xs_runner_stop_scheduling(queue);
        else
            pthread_cond_wait(&queue->work, &queue->lock);
    }
    if (!queue->abandoned) xs_fences_free(queue, true);
    if (queue->retired) IN_DRIVER(queue, xs_port_forget(queue));
    return leave_thread(queue);
}

/* It never launches: a launch may block until the queue is reactivated, which is its own job. */
static void *run_pacer(void *argument) {
    XsQueue *queue = argument;
    uint64_t patience_ns = queue->driver.patience_ms * XS_MS;
    enter_thread(queue);
    for (uint64_t tick_ns = 0; !queue->closing && !queue->unscheduled;) {
        uint64_t now = xs_now_ns();
        if (now >= tick_ns) {
            tick_ns = now + (queue->events ? STUCK_NS : patience_ns ? patience_ns / 2 : IDLE_NS);
            if (patience_ns) xs_engine_let_overdue_go(queue->engine, patience_ns);
            if (queue->events) xs_batches_drop_stuck(queue);
        }
        while (queue->deciding) xs_runner_await(queue, XS_NO_TIMEOUT);
        if (queue->closing) break;
        xs_runner_decide(queue);
        if (queue->events) xs_close_if_released(queue);
        uint64_t until_ns = queue->pacer_wakes_ns = XS_MIN(tick_ns, queue->look_again_ns);
        unlock(queue);
        now = xs_now_ns();
        xs_engine_wait(queue->engine, until_ns > now ? (until_ns - now) / XS_US + 1 : 0);
        lock(queue);
        queue->pacer_wakes_ns = 0;
    }
    return leave_thread(queue);
}

static void start_thread(XsQueue *queue, const char *name, void *(*run)(void *)) {
    if (queue->unscheduled) return;
    xs_queue_retain(queue);
    if (xs_start_thread(name, run, queue)) {
        queue->threads++;
        return;
    }
    xs_queue_release(queue);
    queue->unscheduled = true;
    xs_fall_back(XS_FALLBACK_NO_RESOURCES, "cannot start a thread, so a queue runs unscheduled");
}

void xs_runner_stop_scheduling(XsQueue *queue) {
    queue->unscheduled = queue->closing = true;
    xs_runner_decide(queue);
    xs_engine_rouse(queue->engine);
    pthread_cond_signal(&queue->work);
    pthread_cond_broadcast(&queue->progress);
}

void xs_runner_start(XsQueue *queue) {
    if (queue->started) return;
    queue->started = true;
    start_thread(queue, "xsched-worker", run_worker);
    start_thread(queue, "xsched-pacer", run_pacer);
}
