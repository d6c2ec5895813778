#include "xqueue.h"

#include "calls.h"
#include "host.h"
#include "late.h"
#include "tickets.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_HELD_CALLS = 1 << 16 };
#define HEAD_START_NS (60 * XS_US)
#define IDLE_US (3600 * 1000000ull)

struct XsQueue {
    XsEngine *engine;
    XsDriver driver;
    XsNative native;
    unsigned references;

    pthread_mutex_t lock;          /* never held across a call to the driver */
    pthread_cond_t progress, work; /* for the program's threads, and for the worker */
    uint64_t submitted, allowed, launched, completed;
    XsCallList held, in_flight; /* a driver may read the copies until the command ends */
    size_t bytes;
    XsTickets tickets;
    XsLateError refusal, failure;
    uint64_t refused;

    /* Each of these is done by one thread at a time. */
    bool launching, waiting, deciding;
    bool deactivated, interrupted;
    bool program_waited; /* for the last commands, and so it may well for the next */
    bool started, unscheduled, closing;
    int threads;
};

static _Thread_local int driver_depth;

bool xs_inside_driver(void) { return driver_depth; }
void xs_mark_inside_driver(bool inside) { driver_depth += inside ? 1 : -1; }

static void lock(XsQueue *queue) { pthread_mutex_lock(&queue->lock); }
static void unlock(XsQueue *queue) { pthread_mutex_unlock(&queue->lock); }

static int enter_driver(XsQueue *queue) {
    unlock(queue);
    driver_depth++;
    return errno;
}

static void leave_driver(XsQueue *queue, int saved_errno) {
    errno = saved_errno;
    driver_depth--;
    lock(queue);
}

static void wait_until(XsQueue *queue, pthread_cond_t *condition, uint64_t until_ns) {
    struct timespec until = xs_local_time(until_ns);
    pthread_cond_timedwait(condition, &queue->lock, &until);
}

/* False once the time is up. */
static bool await_progress(XsQueue *queue, uint64_t until_ns) {
    if (until_ns == XS_NO_TIMEOUT) return !pthread_cond_wait(&queue->progress, &queue->lock);
    if (until_ns <= xs_now_ns()) return false;
    wait_until(queue, &queue->progress, until_ns);
    return true;
}

static bool may_launch(XsQueue *queue, XsCall *call) {
    return call && call == queue->held.first && !queue->launching &&
           (call->number <= queue->allowed || queue->unscheduled);
}

static bool may_replay(XsQueue *queue) {
    return may_launch(queue, queue->held.first) && queue->held.first->run;
}

static bool may_wait(XsQueue *queue) {
    return queue->completed < queue->launched && !queue->waiting && !queue->unscheduled;
}

static void announce_progress(XsQueue *queue) {
    pthread_cond_broadcast(&queue->progress);
    if (may_replay(queue) || may_wait(queue)) pthread_cond_signal(&queue->work);
}

/* ---- The engine's actions ---- */

static void control(XsQueue *queue, XsActionKind kind) {
    if (kind == XS_DEACTIVATE || kind == XS_REACTIVATE) queue->deactivated = kind == XS_DEACTIVATE;
    if (kind == XS_INTERRUPT || kind == XS_RESTORE) queue->interrupted = kind == XS_INTERRUPT;
    int saved = enter_driver(queue);
    queue->driver.control(queue->native, kind);
    leave_driver(queue, saved);
}

/* If another thread is at it, that one asks the engine again before it stops. */
static void decide(XsQueue *queue) {
    if (queue->deciding) return;
    queue->deciding = true;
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
    queue->deciding = false;
    pthread_cond_broadcast(&queue->progress);
}

static void finish_launch(XsQueue *queue, XsOutcome outcome) {
    queue->launching = false;
    queue->launched++;
    if (!queue->driver.has_tickets) return;
    int saved = errno;
    xs_tickets_add(&queue->tickets, queue->launched, outcome, queue->driver.ok);
    errno = saved;
}

static void replay_next(XsQueue *queue) {
    XsCall *call = xs_calls_pop(&queue->held);
    queue->launching = true;
    int saved = enter_driver(queue);
    XsOutcome outcome = call->run(call->arguments);
    leave_driver(queue, saved);
    finish_launch(queue, outcome);
    xs_calls_append(&queue->in_flight, call);
    if (xs_late_keep(&queue->refusal, &queue->driver, outcome.status))
        queue->refused = call->number;
    announce_progress(queue);
}

static void free_first(XsQueue *queue, XsCallList *list) {
    XsCall *call = xs_calls_pop(list);
    queue->bytes -= call->bytes;
    xs_call_free(call);
}

static void complete(XsQueue *queue, uint64_t through) {
    if (through > queue->completed) {
        queue->completed = through;
        xs_engine_completed(queue->engine, through);
        while (queue->in_flight.first && queue->in_flight.first->number <= through)
            free_first(queue, &queue->in_flight);
        decide(queue);
    }
    announce_progress(queue);
}

static void wait_in_driver(XsQueue *queue, uint64_t through) {
    XsDriver *driver = &queue->driver;
    if (!driver->waits_by_ticket) through = queue->launched;
    XsTicketRun run = xs_tickets_find(&queue->tickets, through, driver->ok);
    if (run.accepted || !driver->waits_by_ticket) {
        queue->waiting = true;
        int saved = enter_driver(queue);
        int64_t status = driver->wait(queue->native, run.outcome.ticket);
        leave_driver(queue, saved);
        queue->waiting = false;
        if (driver->wait_clears_error) xs_late_keep(&queue->failure, driver, status);
    }
    complete(queue, through);
}

/* ---- The two threads ---- */

static void *leave_thread(XsQueue *queue) {
    queue->threads--;
    pthread_cond_broadcast(&queue->progress);
    unlock(queue);
    xs_queue_release(queue);
    return NULL;
}

/* If the program gets to the driver's wait first, it needs no wake-up from the worker. */
static void give_head_start(XsQueue *queue) {
    queue->program_waited = false;
    wait_until(queue, &queue->work, xs_now_ns() + HEAD_START_NS);
}

static void *run_worker(void *argument) {
    XsQueue *queue = argument;
    lock(queue);
    while (!queue->closing) {
        if (may_replay(queue))
            replay_next(queue);
        else if (may_wait(queue) && queue->program_waited)
            give_head_start(queue);
        else if (may_wait(queue)) /* for half, so that the device has the rest while we refill */
            wait_in_driver(queue, (queue->completed + queue->launched + 1) / 2);
        else
            pthread_cond_wait(&queue->work, &queue->lock);
    }
    return leave_thread(queue);
}

/* It never launches: a launch may block until the queue is reactivated, which is its own job. */
static void *run_pacer(void *argument) {
    XsQueue *queue = argument;
    lock(queue);
    while (!queue->closing && !queue->unscheduled) {
        unlock(queue);
        xs_engine_wait(queue->engine, IDLE_US);
        lock(queue);
        while (queue->deciding) await_progress(queue, XS_NO_TIMEOUT);
        decide(queue);
        announce_progress(queue);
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
    xs_warn("cannot start a thread, so a queue runs unscheduled");
}

/* ---- Submitting ---- */

static void start(XsQueue *queue) {
    if (queue->started) return;
    queue->started = true;
    start_thread(queue, "xsched-worker", run_worker);
    start_thread(queue, "xsched-pacer", run_pacer);
}

static uint64_t submit(XsQueue *queue, XsCommand command) {
    if (!queue->unscheduled && !xs_engine_submit(queue->engine, command)) {
        queue->unscheduled = true;
        xs_engine_suspend(queue->engine, true); /* so that it holds nobody back */
        xs_warn("out of memory, so a queue runs unscheduled");
    }
    return ++queue->submitted;
}

static uint64_t take_turn(XsQueue *queue, uint64_t number) {
    unlock(queue);
    driver_depth++;
    return number;
}

uint64_t xs_queue_try_turn(XsQueue *queue, XsCommand command) {
    lock(queue);
    start(queue);
    if (queue->launched < queue->submitted || queue->deciding ||
        !(queue->unscheduled || xs_engine_would_launch(queue->engine, command))) {
        unlock(queue);
        return 0;
    }
    /* Should a rival arrive just now, this command still goes, as it would have a moment ago. */
    queue->launching = true;
    uint64_t number = submit(queue, command);
    decide(queue);
    return take_turn(queue, number);
}

uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command) {
    lock(queue);
    start(queue);
    XsCall place = {.number = submit(queue, command)};
    xs_calls_append(&queue->held, &place);
    decide(queue);
    announce_progress(queue);
    while (!may_launch(queue, &place)) await_progress(queue, XS_NO_TIMEOUT);
    xs_calls_pop(&queue->held);
    queue->launching = true;
    return take_turn(queue, place.number);
}

void xs_queue_end_turn(XsQueue *queue, XsOutcome outcome) {
    driver_depth--;
    lock(queue);
    finish_launch(queue, outcome);
    announce_progress(queue);
    unlock(queue);
}

static bool is_full(XsQueue *queue, XsCall *call) {
    return queue->submitted - queue->launched >= MAX_HELD_CALLS ||
           queue->bytes + call->bytes > XS_MAX_HELD_BYTES;
}

uint64_t xs_queue_hold(XsQueue *queue, XsCommand command, XsCall *call, const void *arguments) {
    uint64_t number = 0;
    lock(queue);
    start(queue);
    if (call && !call->incomplete) {
        /* A launch callback that submits cannot wait for its own queue to move. */
        while (is_full(queue, call) && !queue->unscheduled && !driver_depth)
            await_progress(queue, XS_NO_TIMEOUT);
        if (!queue->unscheduled) number = call->number = submit(queue, command);
    }
    if (number) {
        memcpy(call->arguments, arguments, call->size);
        queue->bytes += call->bytes;
        xs_calls_append(&queue->held, call);
        decide(queue);
        announce_progress(queue);
    }
    unlock(queue);
    if (!number) xs_call_free(call);
    return number;
}

void xs_queue_drop(XsQueue *queue) {
    lock(queue);
    uint64_t last = XS_MAX(queue->allowed, queue->launched + queue->launching);
    bool awaited = false;
    for (XsCall *call = queue->held.first; call; call = call->next) awaited |= !call->run;
    if (!queue->unscheduled && !awaited) {
        for (uint64_t kept = xs_engine_drop(queue->engine); kept < last; kept++)
            xs_engine_submit(queue->engine, (XsCommand){0});
        XsCallList all = queue->held;
        queue->held = (XsCallList){0};
        while (all.first && all.first->number <= last)
            xs_calls_append(&queue->held, xs_calls_pop(&all));
        while (all.first) free_first(queue, &all);
        queue->submitted = last;
        announce_progress(queue);
    }
    unlock(queue);
}

uint64_t xs_queue_review(XsQueue *queue) {
    lock(queue);
    while (queue->deciding && !driver_depth) await_progress(queue, XS_NO_TIMEOUT);
    decide(queue);
    announce_progress(queue);
    uint64_t through = XS_MAX(queue->allowed, queue->launched);
    unlock(queue);
    return through;
}

/* ---- Waiting ---- */

uint64_t xs_queue_submitted(XsQueue *queue) {
    lock(queue);
    uint64_t submitted = queue->submitted;
    unlock(queue);
    return submitted;
}

/* `submitted` falls when commands are dropped, so it is read each time round. */
static bool wait_launched(XsQueue *queue, uint64_t number, uint64_t until_ns) {
    number = XS_MIN(number, queue->submitted);
    while (queue->launched < XS_MIN(number, queue->submitted))
        if (!await_progress(queue, until_ns)) return false;
    return true;
}

bool xs_queue_wait_launched(XsQueue *queue, uint64_t number, uint64_t until_ns) {
    lock(queue);
    bool reached = wait_launched(queue, number, until_ns);
    unlock(queue);
    return reached;
}

bool xs_queue_wait_completed(XsQueue *queue, uint64_t number, uint64_t until_ns) {
    lock(queue);
    bool in_time = true;
    number = XS_MIN(number, queue->submitted);
    while (in_time && queue->completed < (number = XS_MIN(number, queue->submitted))) {
        bool has_worker = !queue->unscheduled;
        if (queue->launched >= number && !queue->waiting && until_ns == XS_NO_TIMEOUT)
            wait_in_driver(queue, number);
        else if (queue->launched >= number && !has_worker && until_ns != XS_NO_TIMEOUT)
            break; /* the caller's own call to the driver will tell */
        else
            in_time = await_progress(queue, until_ns);
    }
    queue->program_waited |= until_ns == XS_NO_TIMEOUT;
    unlock(queue);
    return in_time;
}

void xs_queue_completed(XsQueue *queue, uint64_t number) {
    lock(queue);
    complete(queue, XS_MIN(number, queue->launched));
    unlock(queue);
}

XsOutcome xs_queue_outcome(XsQueue *queue, uint64_t number) {
    lock(queue);
    XsOutcome outcome = xs_tickets_find(&queue->tickets, number, queue->driver.ok).outcome;
    /* A ticket that was never given out stays one that the driver has not given out. */
    if (number > queue->launched && outcome.status != queue->driver.ok)
        outcome = (XsOutcome){queue->driver.ok, outcome.ticket + number - queue->launched};
    unlock(queue);
    return outcome;
}

int64_t xs_queue_take_refusal(XsQueue *queue, uint64_t number) {
    lock(queue);
    bool due = queue->refused <= number;
    int64_t status = due ? xs_late_take(&queue->refusal, &queue->driver) : queue->driver.ok;
    unlock(queue);
    return status;
}

int64_t xs_queue_take_failure(XsQueue *queue) {
    lock(queue);
    int64_t status = xs_late_take(&queue->failure, &queue->driver);
    unlock(queue);
    return status;
}

/* ---- Life ---- */

XsQueue *xs_queue_create(const XsEngineConfig *config, const XsDriver *driver, XsNative native) {
    int saved = errno;
    XsQueue *queue = calloc(1, sizeof *queue);
    if (queue && xs_tickets_init(&queue->tickets) && (queue->engine = xs_engine_create(config))) {
        queue->driver = *driver;
        queue->native = native;
        queue->references = 1;
        queue->refusal.status = queue->failure.status = driver->ok;
        pthread_condattr_t monotonic;
        pthread_condattr_init(&monotonic);
        pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
        pthread_mutex_init(&queue->lock, NULL);
        pthread_cond_init(&queue->progress, &monotonic);
        pthread_cond_init(&queue->work, &monotonic);
    } else if (queue) {
        free(queue->tickets.runs);
        free(queue);
        queue = NULL;
    }
    errno = saved;
    return queue;
}

XsEngine *xs_queue_engine(XsQueue *queue) { return queue->engine; }

void xs_queue_retain(XsQueue *queue) {
    __atomic_add_fetch(&queue->references, 1, __ATOMIC_RELAXED);
}

void xs_queue_release(XsQueue *queue) {
    if (__atomic_sub_fetch(&queue->references, 1, __ATOMIC_ACQ_REL)) return;
    xs_engine_destroy(queue->engine);
    while (queue->in_flight.first) free_first(queue, &queue->in_flight);
    pthread_mutex_destroy(&queue->lock);
    pthread_cond_destroy(&queue->progress);
    pthread_cond_destroy(&queue->work);
    free(queue->tickets.runs);
    free(queue);
}

/* Afterwards calls go straight to the driver, and no thread of ours is inside it. */
static void stop_scheduling(XsQueue *queue, uint64_t until_ns) {
    queue->unscheduled = queue->closing = true;
    decide(queue);
    xs_engine_rouse(queue->engine);
    pthread_cond_signal(&queue->work);
    pthread_cond_broadcast(&queue->progress);
    while (queue->threads && await_progress(queue, until_ns)) continue;
    while (queue->held.first) {
        if (may_replay(queue))
            replay_next(queue);
        else if (!await_progress(queue, until_ns))
            break;
    }
}

void xs_queue_close(XsQueue *queue) {
    xs_queue_wait_completed(queue, XS_ALL, XS_NO_TIMEOUT);
    lock(queue);
    stop_scheduling(queue, XS_NO_TIMEOUT);
    unlock(queue);
}

void xs_queue_abandon(XsQueue *queue, uint64_t until_ns) {
    lock(queue);
    stop_scheduling(queue, until_ns);
    unlock(queue);
}
