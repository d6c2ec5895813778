/* Drives the engine for one queue. One thread pumps at a time; another that comes, or a callback
 * that re-enters, leaves a note and returns. The lock is dropped around every call to the driver.
 */
#include "queue.h"

/* A launched command that the driver has not taken up by now waits for something that we can't see.
 */
#define STUCK_NS (100 * XS_MS)

static void lock(Queue *queue) { pthread_mutex_lock(&queue->lock); }
static void unlock(Queue *queue) { pthread_mutex_unlock(&queue->lock); }

static cl_int status_of(cl_event event) {
    cl_int status = CL_COMPLETE;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status;
}

bool has_ended(cl_event event) { return status_of(event) <= CL_COMPLETE; }

void release_events(Events *events) {
    for (size_t i = 0; i < events->count; i++) next.clReleaseEvent(events->events[i]);
    free(events->events);
    *events = (Events){0};
}

void append_batch(Queue *queue, Batch *batch, bool held) {
    batch->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
    if (held && !queue->first_held) queue->first_held = batch;
}

/* ---- Commands that wait for events ---- */

static void mark_due(Queue *queue, Batch *batch) {
    if (!batch || !batch->waiting || batch->due) return;
    if (!queue->out_of_order && batch != queue->first_waiting) return;
    batch->due = true;
    batch->next_due = NULL;
    *(queue->first_due ? &queue->last_due->next_due : &queue->first_due) = batch;
    queue->last_due = batch;
}

void append_waiting(Queue *queue, Batch *batch) {
    batch->waiting = true;
    batch->next = NULL;
    batch->previous = queue->last_waiting;
    *(batch->previous ? &batch->previous->next : &queue->first_waiting) = batch;
    queue->last_waiting = batch;
    mark_due(queue, batch);
}

static void CL_CALLBACK dependency_ended(cl_event event, cl_int status, void *argument) {
    (void)event, (void)status;
    Batch *batch = argument;
    lock(batch->queue);
    mark_due(batch->queue, batch);
    unlock(batch->queue);
    pump(batch->queue);
}

/* Without the lock. If the batch must wait on, arranges to hear of it. */
static bool could_run(Queue *queue, Batch *batch) {
    Events *pending = &batch->dependencies;
    while (pending->count && has_ended(pending->events[pending->count - 1]))
        next.clReleaseEvent(pending->events[--pending->count]);
    if (!pending->count) return true;
    cl_event event = pending->events[pending->count - 1];
    cl_command_queue owner = NULL;
    next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof owner, &owner, NULL);
    if (owner != queue->handle && (owner || !queue->out_of_order)) {
        lend_rank(queue, owner);
        queue->lending = true;
    }
    if (event != batch->watched)
        next.clSetEventCallback(event, CL_COMPLETE, dependency_ended, batch);
    batch->watched = event;
    return false;
}

static void admit_due(Queue *queue) {
    for (Batch *batch; (batch = queue->first_due);) {
        queue->first_due = batch->next_due;
        batch->due = false;
        unlock(queue);
        bool ready = !batch->waiting || could_run(queue, batch);
        lock(queue);
        if (!ready || !batch->waiting) continue;
        batch->waiting = false;
        *(batch->previous ? &batch->previous->next : &queue->first_waiting) = batch->next;
        *(batch->next ? &batch->next->previous : &queue->last_waiting) = batch->previous;
        int own_priority = xs_set_thread_priority(batch->priority);
        batch->head = batch->through = xs_engine_submit(queue->engine, batch->command);
        xs_set_thread_priority(own_priority);
        append_batch(queue, batch, true);
        mark_due(queue, queue->first_waiting);
    }
    if (queue->lending && !queue->first_waiting) {
        xs_engine_waits_for(queue->engine, NULL);
        queue->lending = false;
    }
}

/* ---- Commands in flight ---- */

static void CL_CALLBACK batch_ended(cl_event event, cl_int status, void *queue) {
    (void)event, (void)status;
    pump(queue);
}

/* Returns the batches that have ended, and watches the first that has not. */
static Batch *retire(Queue *queue) {
    Batch *ended = NULL;
    for (Batch *batch; (batch = queue->first) != queue->first_held;) {
        bool is_new = !batch->sealed;
        batch->sealed = true;
        unlock(queue);
        bool over = has_ended(batch->last);
        if (is_new && !over) {
            next.clFlush(queue->handle); /* the program may never do so */
            next.clSetEventCallback(batch->last, CL_COMPLETE, batch_ended, queue);
        }
        lock(queue);
        if (is_new) queue->head_since_ns = 0;
        if (!over) break;
        queue->first = batch->next;
        batch->next = ended;
        ended = batch;
    }
    if (!ended) return NULL;
    XS_STORE(queue->allowance_ns, 0);
    xs_engine_completed(queue->engine, ended->through);
    uint64_t short_launches = XS_LOAD(queue->short_launches);
    xs_engine_count_short_launches(queue->engine, short_launches - queue->short_launches_told);
    queue->short_launches_told = short_launches;
    if (queue->blocked) xs_engine_set_blocked(queue->engine, queue->blocked = false);
    return ended;
}

static void discard(Queue *queue, Batch *ended) {
    if (!ended) return;
    unlock(queue);
    Batch *batch = ended;
    for (;; batch = batch->next) {
        if (batch->first != batch->last) next.clReleaseEvent(batch->first);
        next.clReleaseEvent(batch->last);
        if (batch->gate) next.clReleaseEvent(batch->gate);
        release_events(&batch->dependencies);
        if (!batch->next) break;
    }
    lock(queue);
    batch->next = queue->spare;
    queue->spare = ended;
}

static void set_activity(Queue *queue, bool in_flight) {
    Activity now = !in_flight ? QUEUE_IDLE : queue->interrupted ? QUEUE_INTERRUPTED : QUEUE_RUNNING;
    if (now == queue->activity) return;
    if (queue->device.is_cpu)
        note_activity(queue->activity, now);
    else if (now == QUEUE_RUNNING)
        xs_engine_rouse(queue->engine); /* the monitor polls while there is work in flight */
    queue->activity = now;
}

static void open_gates(Queue *queue, uint64_t through) {
    /* A batch may have gained followers since the engine answered, so it is known by its head. */
    for (Batch *batch; (batch = queue->first_held) && (batch->head <= through || !batch->gate);) {
        queue->first_held = batch->next;
        queue->pump_again = true; /* to watch it */
        if (!batch->gate) continue;
        unlock(queue);
        next.clSetUserEventStatus(batch->gate, CL_COMPLETE);
        gate_opened(batch->gate_epoch);
        lock(queue);
    }
}

static void act(Queue *queue) {
    for (XsAction action; (action = xs_engine_next_action(queue->engine)).kind != XS_NOTHING;) {
        if (action.kind == XS_INTERRUPT) queue->interrupted = true;
        if (action.kind == XS_RESTORE) queue->interrupted = false;
        if (action.kind == XS_LAUNCH) open_gates(queue, action.through);
    }
    set_activity(queue, queue->first != queue->first_held);
}

static void check_stuck(Queue *queue) {
    Batch *head = queue->first;
    uint64_t now = xs_now_ns();
    if (!queue->head_since_ns) queue->head_since_ns = now;
    if (head == queue->first_held || now - queue->head_since_ns < STUCK_NS) return;
    unlock(queue);
    bool stuck = status_of(head->first) == CL_QUEUED;
    lock(queue);
    xs_engine_set_blocked(queue->engine, queue->blocked = stuck);
}

static void run_pump(Queue *queue, bool polling) {
    lock(queue);
    if (polling)
        for (Batch *batch = queue->first_waiting; batch;
             batch = queue->out_of_order ? batch->next : NULL)
            mark_due(queue, batch);
    queue->pump_again = true;
    if (!queue->pumping && !queue->closed && queue->engine) {
        queue->pumping = true;
        if (polling) check_stuck(queue);
        while (queue->pump_again) {
            queue->pump_again = false;
            Batch *ended = retire(queue);
            admit_due(queue);
            act(queue);
            discard(queue, ended);
        }
        queue->pumping = false;
    }
    unlock(queue);
}

void pump_here(Queue *queue) { run_pump(queue, false); }

/* Rusticl calls back under the event's lock, so there only the monitor may ask about events. */
void pump(Queue *queue) {
    if (!queue->device.is_rusticl) return pump_here(queue);
    lock(queue);
    if (!queue->closed && queue->engine) xs_engine_rouse(queue->engine);
    unlock(queue);
}

void poll_queue(Queue *queue) { run_pump(queue, true); }
