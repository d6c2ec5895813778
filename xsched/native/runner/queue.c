/* A queue's life, and its commands on a driver without events: made at once, held, or awaited. */
#include "runner.h"

enum { MAX_HELD_CALLS = 1 << 16 };

/* ---- Submitting ---- */

static uint64_t submit(XsQueue *queue, XsCommand command) {
    if (!queue->unscheduled && !xs_engine_submit(queue->engine, command)) {
        queue->unscheduled = true;
        xs_engine_suspend(queue->engine, true); /* so that it holds nobody back */
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
    }
    queue->allowed += command.follows && queue->allowed == queue->submitted;
    return ++queue->submitted;
}

static uint64_t take_turn(XsQueue *queue, uint64_t number) {
    unlock(queue);
    xs_driver_depth++;
    return number;
}

uint64_t xs_queue_try_turn(XsQueue *queue, XsCommand command) {
    lock(queue);
    xs_runner_start(queue);
    if (queue->launched < queue->submitted || queue->deciding ||
        !(queue->unscheduled || xs_engine_would_launch(queue->engine, command))) {
        unlock(queue);
        return 0;
    }
    /* Should a rival arrive just now, this command still goes, as it would have a moment ago. */
    queue->launching = true;
    uint64_t number = submit(queue, command);
    xs_runner_decide(queue);
    return take_turn(queue, number);
}

uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command) {
    lock(queue);
    xs_runner_start(queue);
    XsCall place = {.number = submit(queue, command)};
    xs_calls_append(&queue->held, &place);
    xs_runner_decide(queue);
    while (!xs_runner_may_launch(queue, &place)) xs_runner_await(queue, XS_NO_TIMEOUT);
    xs_calls_pop(&queue->held);
    queue->launching = true;
    return take_turn(queue, place.number);
}

void xs_queue_end_turn(XsQueue *queue, XsOutcome outcome) {
    xs_driver_depth--;
    XS_LOCKED(&queue->lock);
    bool accepted = outcome.status == queue->driver.ok;
    if (accepted && queue->driver.fences && !queue->unscheduled) xs_fences_record(queue);
    xs_runner_launched(queue, outcome);
    if (accepted && queue->driver.one_at_a_time) xs_runner_complete(queue, queue->launched - 1);
    xs_runner_announce(queue);
}

void xs_queue_begin_call(XsQueue *queue) { XS_STORE(queue->in_call, true); }

void xs_queue_end_call(XsQueue *queue, XsOutcome outcome) {
    xs_driver_depth--;
    XS_STORE(queue->in_call, false);
    XS_LOCKED(&queue->lock);
    /* A call that failed says nothing of the commands before it. */
    bool is_idle = outcome.status == queue->driver.ok || queue->completed == queue->launched;
    xs_runner_launched(queue, outcome);
    xs_runner_complete(queue, is_idle ? queue->launched : 0);
}

static bool is_full(XsQueue *queue, XsCall *call) {
    return queue->submitted - queue->launched >= MAX_HELD_CALLS ||
           queue->bytes + call->bytes > XS_MAX_HELD_BYTES;
}

uint64_t xs_queue_hold(XsQueue *queue, XsCommand command, XsCall *call, const void *arguments) {
    uint64_t number = 0;
    lock(queue);
    xs_runner_start(queue);
    if (call && !call->incomplete) {
        /* A launch callback that submits cannot wait for its own queue to move. */
        while (is_full(queue, call) && !queue->unscheduled && !xs_driver_depth)
            xs_runner_await(queue, XS_NO_TIMEOUT);
        if (!queue->unscheduled) number = call->number = submit(queue, command);
    }
    if (number) {
        memcpy(call->arguments, arguments, call->size);
        queue->bytes += call->bytes;
        xs_calls_append(&queue->held, call);
        xs_runner_decide(queue);
    }
    unlock(queue);
    if (!number) xs_call_free(call);
    return number;
}

static void free_first(XsQueue *queue, XsCallList *list) {
    XsCall *call = xs_calls_pop(list);
    queue->bytes -= call->bytes;
    xs_call_free(call);
}

void xs_queue_drop(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    uint64_t last = XS_MAX(queue->allowed, queue->launched + queue->launching);
    bool awaited = false;
    for (XsCall *call = queue->held.first; call; call = call->next) awaited |= !call->run;
    if (queue->unscheduled || awaited || queue->events) return;
    for (uint64_t kept = xs_engine_drop(queue->engine); kept < last; kept++)
        xs_engine_submit(queue->engine, (XsCommand){0});
    XsCallList all = queue->held;
    queue->held = (XsCallList){0};
    while (all.first && all.first->number <= last)
        xs_calls_append(&queue->held, xs_calls_pop(&all));
    while (all.first) free_first(queue, &all);
    queue->submitted = last;
    xs_runner_announce(queue);
}

uint64_t xs_queue_review(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    while (queue->deciding && !xs_driver_depth) xs_runner_await(queue, XS_NO_TIMEOUT);
    xs_runner_decide(queue);
    return XS_MAX(queue->allowed, queue->launched);
}

/* ---- Waiting ---- */

uint64_t xs_queue_submitted(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    return queue->submitted;
}

/* `submitted` falls when commands are dropped, so it is read each time round. */
bool xs_queue_wait_launched(XsQueue *queue, uint64_t number, uint64_t until_ns) {
    XS_LOCKED(&queue->lock);
    number = XS_MIN(number, queue->submitted);
    while (queue->launched < XS_MIN(number, queue->submitted))
        if (!xs_runner_await(queue, until_ns)) return false;
    return true;
}

bool xs_queue_wait_completed(XsQueue *queue, uint64_t number, uint64_t until_ns) {
    XS_LOCKED(&queue->lock);
    bool in_time = true;
    while (queue->events && in_time && !xs_runner_is_empty(queue))
        in_time = xs_runner_await(queue, until_ns);
    number = XS_MIN(number, queue->submitted);
    while (!queue->events && in_time &&
           queue->completed < (number = XS_MIN(number, queue->submitted))) {
        bool has_worker = !queue->unscheduled;
        if (queue->driver.fences && !has_worker) break; /* nobody else may ask after a fence */
        if (queue->launched >= number && !queue->waiting && until_ns == XS_NO_TIMEOUT &&
            !queue->driver.fences)
            xs_runner_wait_in_driver(queue, number);
        else if (queue->launched >= number && !has_worker && until_ns != XS_NO_TIMEOUT)
            break; /* the caller's own call to the driver will tell */
        else
            in_time = xs_runner_await(queue, until_ns);
    }
    queue->program_waited |= until_ns == XS_NO_TIMEOUT;
    return in_time;
}

void xs_queue_completed(XsQueue *queue, uint64_t number) {
    XS_LOCKED(&queue->lock);
    queue->program_waited |= queue->events && number && number == queue->submitted;
    xs_runner_complete(queue, XS_MIN(number, queue->launched));
}

XsOutcome xs_queue_outcome(XsQueue *queue, uint64_t number) {
    XS_LOCKED(&queue->lock);
    XsOutcome outcome = xs_tickets_find(&queue->tickets, number, queue->driver.ok).outcome;
    /* A ticket that was never given out stays one that the driver has not given out. */
    if (number > queue->launched && outcome.status != queue->driver.ok)
        outcome = (XsOutcome){queue->driver.ok, outcome.ticket + number - queue->launched};
    return outcome;
}

int64_t xs_queue_take_refusal(XsQueue *queue, uint64_t number) {
    XS_LOCKED(&queue->lock);
    bool due = queue->refused <= number;
    return due ? xs_late_take(&queue->refusal, &queue->driver) : queue->driver.ok;
}

int64_t xs_queue_take_failure(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    return xs_late_take(&queue->failure, &queue->driver);
}

/* ---- Life ---- */

XsQueue *xs_queue_create(const XsEngineConfig *config, const XsDriver *driver, XsNative native) {
    XS_KEEP_ERRNO;
    XsQueue *queue = calloc(1, sizeof *queue);
    if (queue && xs_tickets_init(&queue->tickets) && (queue->engine = xs_engine_create(config))) {
        queue->driver = *driver;
        queue->setup = (XsQueueSetup){native, .parks = config->stops_anywhere};
        queue->references = 1;
        queue->forks = xs_forks();
        queue->refusal.status = queue->failure.status = driver->ok;
        return queue; /* zeros make a mutex and its conditions */
    }
    if (queue) free(queue->tickets.runs);
    free(queue);
    return NULL;
}

XsEngine *xs_queue_engine(XsQueue *queue) { return queue->engine; }

void xs_queue_retain(XsQueue *queue) {
    __atomic_add_fetch(&queue->references, 1, __ATOMIC_RELAXED);
}

void xs_queue_release(XsQueue *queue) {
    if (__atomic_sub_fetch(&queue->references, 1, __ATOMIC_ACQ_REL)) return;
    xs_engine_destroy(queue->engine);
    while (queue->in_flight.first) free_first(queue, &queue->in_flight);
    xs_fences_free(queue, false);
    pthread_mutex_destroy(&queue->lock);
    free(queue->by_event.entries);
    free(queue->tickets.runs);
    free(queue);
}

/* Afterwards calls go straight to the driver, and no thread of ours is inside it. */
static void stop_scheduling(XsQueue *queue, uint64_t until_ns) {
    xs_runner_stop_scheduling(queue);
    while (queue->threads && xs_runner_await(queue, until_ns)) continue;
    while (queue->held.first) {
        if (xs_runner_may_launch(queue, queue->held.first) && queue->held.first->run)
            xs_runner_replay(queue);
        else if (!xs_runner_await(queue, until_ns))
            break;
    }
}

void xs_queue_close(XsQueue *queue) {
    xs_queue_wait_completed(queue, XS_ALL, XS_NO_TIMEOUT);
    XS_LOCKED(&queue->lock);
    stop_scheduling(queue, XS_NO_TIMEOUT);
}

void xs_queue_abandon(XsQueue *queue, uint64_t until_ns) {
    if (queue->events) return; /* the driver has its commands, and an exit handler may want them */
    XS_LOCKED(&queue->lock);
    queue->abandoned = true;
    stop_scheduling(queue, until_ns);
}
