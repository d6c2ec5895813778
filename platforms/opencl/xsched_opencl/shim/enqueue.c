/* What happens around each of the driver's enqueue calls. */
#include "queue.h"

XsCommand sized_command(uint64_t kind, uint64_t units) {
    return (XsCommand){kind * 67 + __builtin_clzll(units | 1), units, false};
}

uint64_t volume(const size_t *region) { return region ? region[0] * region[1] * region[2] : 1; }

static bool add_event(Events *events, cl_event event) {
    if (events->count == events->capacity) {
        size_t capacity = XS_MAX(4 * events->capacity, 4);
        cl_event *grown = realloc(events->events, capacity * sizeof *grown);
        if (!grown) return false;
        *events = (Events){grown, events->count, capacity};
    }
    events->events[events->count++] = event;
    next.clRetainEvent(event);
    return true;
}

void release_spent_events(Queue *queue) {
    if (pthread_mutex_trylock(&queue->enqueuing) != 0) return;
    cl_event spent[MAX_SPENT_EVENTS];
    size_t count = queue->spent_count;
    memcpy(spent, queue->spent, count * sizeof *spent);
    queue->spent_count = 0;
    pthread_mutex_unlock(&queue->enqueuing);
    for (size_t i = 0; i < count; i++) next.clReleaseEvent(spent[i]);
}

/* Adds the events that could keep a command from running when its turn comes. False if the list
 * is malformed: the driver must then see it as it is, to give the right error. */
static bool add_outside_events(Queue *queue, Events *events, cl_uint count, const cl_event *list) {
    if (!count != !list) return false;
    for (cl_uint i = 0; i < count; i++) {
        cl_command_queue owner;
        if (!list[i] || next.clGetEventInfo(list[i], CL_EVENT_COMMAND_QUEUE, sizeof owner, &owner,
                                            NULL) != CL_SUCCESS)
            return false;
        if ((owner == queue->handle && !queue->out_of_order) || has_ended(list[i])) continue;
        if (!add_event(events, list[i])) return false;
    }
    return true;
}

static void prune_fences(Queue *queue) {
    Events *fences = &queue->fences;
    while (fences->count && has_ended(fences->events[fences->count - 1]))
        next.clReleaseEvent(fences->events[--fences->count]);
}

static bool find_dependencies(Queue *queue, Events *found, cl_uint count, const cl_event *list) {
    prune_fences(queue);
    for (size_t i = 0; i < queue->fences.count; i++)
        if (!add_event(found, queue->fences.events[i])) return false;
    return add_outside_events(queue, found, count, list);
}

/* With the lock. A stray callback may still read `queue`, `waiting` and `due`, so they stay. */
static Batch *new_batch(Queue *queue) {
    Batch *batch = queue->spare;
    if (batch)
        queue->spare = batch->next;
    else if ((batch = calloc(1, sizeof *batch)))
        batch->queue = queue;
    if (batch) batch->gate = batch->watched = NULL, batch->sealed = false;
    return batch;
}

static void keep_spare(Queue *queue, Batch *batch) {
    batch->next = queue->spare;
    queue->spare = batch;
}

static bool needs_gate(Queue *queue, XsCommand command) {
    XS_STORE(queue->allowance_ns, 0);
    if (queue->out_of_order) return !xs_engine_would_launch(queue->engine, command);
    if (queue->first_waiting) return true;
    if (queue->first_held) return !xs_engine_fits(queue->engine, command);
    uint64_t allowance = xs_engine_allowance_ns(queue->engine, command);
    XS_STORE(queue->allowance_ns, allowance);
    return !allowance;
}

/* Asking the engine about each of a stream of tiny commands would slow it by a tenth. If this
 * undoes the pump's clearing, the pump clears it again when this command ends. */
static bool goes_on_allowance(Queue *queue, uint64_t ns) {
    uint64_t allowance = XS_LOAD(queue->allowance_ns);
    if (!ns || ns >= allowance) return false;
    XS_STORE(queue->allowance_ns, allowance - ns);
    return true;
}

static bool add_gate(Enqueue *enqueue) {
    cl_uint count = enqueue->wait_count;
    cl_event *list = enqueue->short_list;
    if (count >= sizeof enqueue->short_list / sizeof *list)
        list = enqueue->long_list = malloc((count + 1ull) * sizeof *list);
    if (!list || !(list[count] = next.clCreateUserEvent(enqueue->queue->context, NULL)))
        return false;
    /* A driver may report nothing of one flush until all of it has run, gated commands too. */
    next.clFlush(enqueue->queue->handle);
    if (count) memcpy(list, enqueue->wait_list, count * sizeof *list);
    XS_STORE(enqueue->queue->allowance_ns, 0);
    enqueue->batch->gate = list[count];
    enqueue->batch->gate_epoch = gate_closed();
    enqueue->wait_list = list;
    enqueue->wait_count++;
    return true;
}

static void abandon(Enqueue *enqueue) {
    Queue *queue = enqueue->queue;
    Batch *batch = enqueue->batch;
    if (!batch) {
        pthread_mutex_unlock(&queue->enqueuing);
        return;
    }
    if (batch->gate) {
        next.clSetUserEventStatus(batch->gate, CL_COMPLETE);
        next.clReleaseEvent(batch->gate);
        gate_opened(batch->gate_epoch);
    }
    release_events(&batch->dependencies);
    pthread_mutex_lock(&queue->lock);
    keep_spare(queue, batch);
    pthread_mutex_unlock(&queue->lock);
    pthread_mutex_unlock(&queue->enqueuing);
}

static bool prepare_batch(Enqueue *enqueue) {
    Queue *queue = enqueue->queue;
    pthread_mutex_lock(&queue->lock);
    if (!queue->monitored) start_monitor(queue);
    Batch *batch = enqueue->batch = queue->monitored ? new_batch(queue) : NULL;
    bool gated = batch && needs_gate(queue, enqueue->command);
    pthread_mutex_unlock(&queue->lock);
    return batch &&
           find_dependencies(queue, &batch->dependencies, enqueue->wait_count,
                             enqueue->wait_list) &&
           (!(gated || batch->dependencies.count) || add_gate(enqueue));
}

bool begin_enqueue(Enqueue *enqueue, Queue *queue, XsCommand command, uint64_t estimate_ns,
                   cl_uint wait_count, const cl_event *wait_list) {
    if (!queue) return false;
    enqueue->queue = queue;
    enqueue->command = command;
    enqueue->batch = NULL;
    enqueue->is_short_launch = false;
    enqueue->wait_count = wait_count;
    enqueue->wait_list = wait_list;
    enqueue->event = NULL;
    enqueue->long_list = NULL;
    pthread_mutex_lock(&queue->enqueuing);
    bool is_free = !wait_count && !queue->fences.count && goes_on_allowance(queue, estimate_ns);
    if (!is_free && !prepare_batch(enqueue)) {
        free(enqueue->long_list);
        abandon(enqueue);
        return false;
    }
    xs_mark_inside_driver(true);
    return true;
}

static bool must_wait(Queue *queue, Batch *batch) {
    return batch->dependencies.count ||
           (batch->gate && queue->first_waiting && !queue->out_of_order);
}

/* With the lock. Returns an event that we no longer need, if any. */
static cl_event record(Queue *queue, Batch *batch, XsCommand command, cl_event event,
                       bool *must_pump) {
    /* One without a gate is running already, or will be when the batch before it is. */
    command.follows = !batch || !batch->gate;
    Batch *last = queue->first ? queue->last : NULL;
    if (command.follows && last && !last->sealed && !queue->out_of_order) {
        cl_event replaced = last->last;
        last->last = event;
        last->through = xs_engine_submit(queue->engine, command);
        if (batch) keep_spare(queue, batch);
        return replaced == last->first ? NULL : replaced;
    }
    if (!batch && !(batch = new_batch(queue))) return event;
    batch->first = batch->last = event;
    if (must_wait(queue, batch)) {
        batch->command = command;
        batch->priority = xs_set_thread_priority(XS_NO_PRIORITY);
        xs_set_thread_priority(batch->priority);
        append_waiting(queue, batch);
        *must_pump = batch->due;
    } else {
        batch->head = batch->through = xs_engine_submit(queue->engine, command);
        /* Otherwise a callback, or the monitor, is already due to look at this queue. */
        *must_pump = !last || (batch->gate && !queue->first_held);
        append_batch(queue, batch, batch->gate || queue->first_held);
    }
    return NULL;
}

cl_int end_enqueue(Enqueue *enqueue, cl_int status, cl_bool blocking, cl_event *event) {
    Queue *queue = enqueue->queue;
    xs_mark_inside_driver(false);
    if (enqueue->long_list) free(enqueue->long_list);
    if (status != CL_SUCCESS || !enqueue->event) {
        abandon(enqueue);
        return status;
    }
    if (event || blocking) next.clRetainEvent(enqueue->event);
    if (event) *event = enqueue->event;
    if (!queue->out_of_order && queue->fences.events) release_events(&queue->fences);

    XS_STORE(queue->short_launches, queue->short_launches + enqueue->is_short_launch);

    bool must_pump = false;
    pthread_mutex_lock(&queue->lock);
    cl_event unneeded = record(queue, enqueue->batch, enqueue->command, enqueue->event, &must_pump);
    pthread_mutex_unlock(&queue->lock);
    if (unneeded && queue->spent_count == MAX_SPENT_EVENTS)
        next.clReleaseEvent(unneeded); /* another thread is about to release the rest */
    else if (unneeded)
        queue->spent[queue->spent_count++] = unneeded;
    bool must_release = blocking || queue->spent_count == MAX_SPENT_EVENTS;
    pthread_mutex_unlock(&queue->enqueuing);
    if (must_pump) pump(queue);
    if (must_release) release_spent_events(queue);

    if (!blocking) return CL_SUCCESS;
    status = next.clWaitForEvents(1, &enqueue->event);
    pump(queue);
    if (!event) next.clReleaseEvent(enqueue->event);
    return status;
}

/* ---- Markers and barriers ----
 * They never get a gate: with a wait list they would stop waiting for all earlier commands. We
 * only note what they make later commands wait for. */

static void note_fence(cl_command_queue handle, bool is_barrier, cl_uint count,
                       const cl_event *list) {
    Queue *queue = find_queue(handle);
    if (!queue || (queue->out_of_order && !is_barrier)) return;
    pthread_mutex_lock(&queue->enqueuing);
    cl_event all_earlier = NULL;
    if (queue->out_of_order && !count && next.clEnqueueMarker(handle, &all_earlier) == CL_SUCCESS) {
        release_events(&queue->fences);
        add_event(&queue->fences, all_earlier);
        next.clReleaseEvent(all_earlier);
        next.clFlush(handle);
    }
    prune_fences(queue);
    add_outside_events(queue, &queue->fences, count, list);
    pthread_mutex_unlock(&queue->enqueuing);
}

cl_int XEnqueueMarkerWithWaitList(cl_command_queue handle, cl_uint count, const cl_event *list,
                                  cl_event *event) {
    cl_event made;
    cl_int status = next.clEnqueueMarkerWithWaitList(handle, count, list, event ? &made : NULL);
    if (status == CL_SUCCESS) note_fence(handle, false, count, list);
    if (status == CL_SUCCESS && event) *event = made; /* last, for it may point into the list */
    return status;
}

cl_int XEnqueueBarrierWithWaitList(cl_command_queue handle, cl_uint count, const cl_event *list,
                                   cl_event *event) {
    cl_event made;
    cl_int status = next.clEnqueueBarrierWithWaitList(handle, count, list, event ? &made : NULL);
    if (status == CL_SUCCESS) note_fence(handle, true, count, list);
    if (status == CL_SUCCESS && event) *event = made;
    return status;
}

cl_int XEnqueueBarrier(cl_command_queue handle) {
    cl_int status = next.clEnqueueBarrier(handle);
    if (status == CL_SUCCESS) note_fence(handle, true, 0, NULL);
    return status;
}

cl_int XEnqueueWaitForEvents(cl_command_queue handle, cl_uint count, const cl_event *list) {
    cl_int status = next.clEnqueueWaitForEvents(handle, count, list);
    if (status == CL_SUCCESS) note_fence(handle, true, count, list);
    return status;
}
