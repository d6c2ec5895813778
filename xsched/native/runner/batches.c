/* A batch from its gate to its end. */
#include "runner.h"

#define FIRST_DOZE_NS (60 * XS_US)
#define LONGEST_DOZE_NS (1 * XS_MS)
#define LONGEST_TRUST_NS (32 * XS_MS)
#define FASTEST_POLL_NS (50 * XS_US)

void xs_batch_count(XsQueue *queue, XsBatch *batch, XsCommand command) {
    /* With no memory for it in the engine, it just goes along with the command before it. */
    uint64_t number = xs_engine_submit(queue->engine, command);
    if (number) queue->submitted = number;
    if (!command.follows) batch->head = number;
    batch->call.number = queue->submitted;
    if (batch->opened) queue->launched = queue->submitted;
}

void xs_batch_seal(XsQueue *queue, bool flush) {
    XsBatch *batch = queue->newest;
    if (!batch || !(batch->joinable || (flush && !batch->flushed))) return;
    bool marks = batch->joinable;
    void *mark = NULL;
    batch->joinable = false;
    batch->in_call = batch->flushed = true;
    IN_DRIVER(queue, {
        if (marks) mark = queue->events->mark(queue->setup.native);
        if (queue->events->flush) queue->events->flush(queue->setup.native);
    });
    if (marks) batch->event = mark, batch->marked = true;
    batch->in_call = false;
}

bool xs_batch_has_ended(XsQueue *queue, XsBatch *batch) {
    if (batch->in_call || batch == queue->in_passes) return false;
    if (batch->call.number <= queue->completed) return true;
    if (!batch->event) return !batch->joinable; /* the driver refused it */
    XsEventState state;
    IN_DRIVER(queue, state = queue->events->state(batch->event));
    return state <= XS_EVENT_ENDED && !batch->in_call;
}

void xs_batch_free(XsQueue *queue, XsBatch *batch) {
    if (batch->event) xs_map_remove(&queue->by_event, batch->event);
    if (batch->event || batch->gate || batch->dependency_count)
        IN_DRIVER(queue, {
            if (batch->event) queue->events->release(batch->event);
            if (batch->gate) queue->events->release(batch->gate);
            for (size_t i = 0; i < batch->dependency_count; i++)
                queue->events->release(batch->dependencies[i]);
        });
    free(batch->dependencies);
    free(batch->passes);
    free(batch);
}

uint64_t xs_oldest_gated(XsQueue *queue) {
    uint64_t oldest = queue->in_passes ? queue->in_passes->serial : queue->serial + 1;
    if (queue->dependent.first) oldest = XS_MIN(oldest, first_of(queue->dependent)->serial);
    for (XsCall *call = queue->held.first; call; call = call->next) {
        oldest = XS_MIN(oldest, ((XsBatch *)call)->serial);
        if (!queue->setup.out_of_order) break;
    }
    return oldest;
}

void xs_batches_open(XsQueue *queue) {
    /* What follows a launch in passes would only wait in the driver, behind its exit. */
    for (XsBatch *batch; (batch = first_of(queue->held)) && !queue->in_passes;) {
        if (batch->head > queue->allowed) break;
        if (batch->gate) IN_DRIVER(queue, queue->events->open_gate(batch->gate, false));
        xs_calls_append(&queue->in_flight, xs_calls_pop(&queue->held));
        queue->launched = batch->call.number;
        batch->opened = true;
        if (!batch->passes) continue;
        queue->in_passes = batch;
        batch->passes->since_ns = xs_now_ns();
        xs_engine_preempt_from(queue->engine, 2);
        queue->undecided = true;
    }
    if (queue->awaited_serial &&
        (queue->setup.out_of_order || xs_oldest_gated(queue) > queue->awaited_serial)) {
        queue->awaited_serial = 0;
        pthread_cond_broadcast(&queue->opened);
    }
}

/* ---- Learning of the end, with no callback: those may come late, or under a lock ---- */

static void doze(XsQueue *queue, uint64_t ns) {
    queue->dozing = true;
    wait_until(queue, &queue->work, xs_now_ns() + ns);
    queue->dozing = false;
}

/* While a program goes on waiting for its own work, and so tells us of the end, we look ever more
 * rarely. If it stops, it holds others up for this long, once. */
static uint64_t trust_ns(XsQueue *queue) {
    uint64_t earned = (xs_now_ns() - queue->left_to_us_ns) / 16;
    return LONGEST_DOZE_NS + XS_MIN(earned, LONGEST_TRUST_NS);
}

/* A program that has just waited is likely to launch again, and then need not wake us. */
static void rest(XsQueue *queue) {
    uint64_t seen = queue->serial;
    queue->doze_ns = FIRST_DOZE_NS;
    if (queue->program_waited) doze(queue, trust_ns(queue));
    if (queue->serial == seen && !queue->in_flight.first && !queue->closing)
        pthread_cond_wait(&queue->work, &queue->lock);
}

/* With nothing behind the batch, the program may add to it, or wait for it and tell us itself. */
static bool is_left_to_us(XsQueue *queue) {
    uint64_t seen = queue->serial, completed = queue->completed;
    if (queue->program_waited)
        doze(queue, trust_ns(queue) + xs_engine_in_flight_ns(queue->engine) * 5 / 4);
    else
        doze(queue, queue->doze_ns);
    queue->doze_ns = XS_MIN(2 * queue->doze_ns, LONGEST_DOZE_NS);
    if (queue->serial != seen || queue->completed != completed || queue->enqueuing) return false;
    queue->program_waited = false;
    queue->left_to_us_ns = xs_now_ns();
    return queue->in_flight.first;
}

/* Retains an event of a batch in flight. Only the deciding thread frees one, so we act as it. */
static XsEventState borrow(XsQueue *queue, void *event) {
    XsEventState state;
    queue->deciding = true;
    IN_DRIVER(queue, queue->events->retain(event), state = queue->events->state(event));
    queue->deciding = false;
    if (queue->undecided) xs_runner_decide(queue);
    pthread_cond_broadcast(&queue->progress);
    return state;
}

void xs_batches_watch(XsQueue *queue) {
    XsBatch *head = first_of(queue->in_flight);
    if (!head) return rest(queue);
    if (head == queue->newest && !head->passes && !is_left_to_us(queue)) return;
    head = first_of(queue->in_flight);
    if (head->joinable && !queue->enqueuing) {
        queue->enqueuing = true;
        xs_batch_seal(queue, true);
        queue->enqueuing = false;
        pthread_cond_broadcast(&queue->enqueued);
    }
    if (queue->deciding) return (void)xs_runner_await(queue, XS_NO_TIMEOUT);
    /* Whoever is in the driver for it, or restarts its passes, wakes us. */
    void *event = head == queue->in_passes ? head->passes->running[0] : head->event;
    if (head->in_call || head->joinable || (head == queue->in_passes && !event))
        return (void)pthread_cond_wait(&queue->work, &queue->lock);

    bool flushes = !head->flushed && queue->events->flush,
         surely_ends = head->marked || head->passes;
    head->flushed = queue->waiting = true;
    XsEventState state = event ? borrow(queue, event) : XS_EVENT_ENDED;
    /* A wait for a command that has not begun might never return. */
    bool polls = !queue->setup.manners.waits_sleep || (state == XS_EVENT_QUEUED && !surely_ends);
    IN_DRIVER(queue, {
        if (flushes) queue->events->flush(queue->setup.native);
        if (state > XS_EVENT_ENDED && !polls) queue->events->wait(event);
        if (event) queue->events->release(event);
    });
    queue->waiting = false;
    pthread_cond_broadcast(&queue->progress);
    if (state > XS_EVENT_ENDED && polls && queue->in_flight.first)
        doze(queue, XS_MAX(xs_engine_in_flight_ns(queue->engine) / 8, FASTEST_POLL_NS));
    if (queue->closing) return;
    xs_runner_decide(queue);
    xs_close_if_released(queue);
}

/* A command that the driver has not begun since the last look waits for something that we can't
 * see, perhaps a gate that we would open after it. It is let go, so that it holds nobody up. */
void xs_batches_drop_stuck(XsQueue *queue) {
    XsBatch *head = first_of(queue->in_flight);
    bool is_same = head && head->serial == queue->head_seen;
    queue->head_seen = head && !queue->deactivated ? head->serial : 0;
    if (!is_same || queue->deciding || queue->deactivated || !head->event || head->marked ||
        head->passes || head->in_call)
        return;
    void *event = head->event;
    uint64_t number = head->call.number;
    bool is_stuck = borrow(queue, event) == XS_EVENT_QUEUED;
    IN_DRIVER(queue, queue->events->release(event));
    if (is_stuck) xs_runner_complete(queue, number);
}
