/* What happens around each call that gives a driver with events a command. */
#include "runner.h"

/* A launch in passes is several commands, and more each time that it is preempted. */
enum { WEIGHT_OF_PASSES = 16, CAREFUL_MOST_GATED = 32 };

XsCommand xs_sized_command(uint64_t kind, uint64_t units) {
    return (XsCommand){.key = kind * 67 + __builtin_clzll(units | 1), .units = units};
}

static bool is_work(const XsLaunch *launch) { return launch->kind <= XS_TRANSFER; }

/* Back-pressure, and then the right to enqueue. */
static bool take_place(XsQueue *queue) {
    xs_runner_start(queue);
    if (queue->unscheduled) return false;
    if (queue->held.first || queue->dependent.first) {
        uint64_t most = queue->setup.manners.most_gated ?: CAREFUL_MOST_GATED;
        bool is_full = queue->serial + 1 - xs_oldest_gated(queue) >= most + queue->extra_gated;
        if (is_full && xs_may_block(queue, false) &&
            !xs_block_until_opened(queue, queue->serial - most / 2))
            queue->extra_gated += most + queue->extra_gated;
    }
    while (queue->enqueuing) {
        if (xs_callback_depth) return false; /* that thread may need a lock of our caller's */
        pthread_cond_wait(&queue->enqueued, &queue->lock);
    }
    return queue->enqueuing = true;
}

static void leave_place(XsQueue *queue) {
    queue->enqueuing = false;
    pthread_cond_broadcast(&queue->enqueued);
}

static bool join(XsLaunch *launch, uint64_t ns) {
    XsQueue *queue = launch->queue;
    XsBatch *batch = queue->newest;
    if (!batch || !batch->joinable || (batch->opened && batch->ns + ns > queue->window_ns))
        return false;
    launch->command.follows = true;
    xs_batch_count(queue, batch, launch->command);
    queue->serial++;
    batch->ns += ns;
    batch->in_call = true;
    return (launch->batch = batch);
}

/* Asking the engine about each of a stream of tiny commands would slow it by a tenth. */
static bool joins_on_allowance(XsLaunch *launch, uint64_t ns) {
    XsQueue *queue = launch->queue;
    if (!ns || ns >= queue->allowance_ns || launch->wait_count || launch->wait_list ||
        queue->fence || launch->kind != XS_WORK || launch->blocking || launch->passes ||
        !join(launch, ns))
        return false;
    queue->allowance_ns -= ns;
    return true;
}

static bool add_gate(XsLaunch *launch, XsBatch *batch) {
    uint32_t count = launch->wait_count;
    void **list = launch->short_list;
    if (count >= sizeof launch->short_list / sizeof *list)
        list = launch->long_list = malloc((count + 1ull) * sizeof *list);
    if (!list || !(batch->gate = launch->queue->events->make_gate(launch->queue->setup.native)))
        return false;
    if (count) memcpy(list, launch->wait_list, count * sizeof *list);
    list[count] = batch->gate;
    launch->wait_list = list;
    launch->wait_count++;
    return true;
}

static bool prepare(XsLaunch *launch, XsBatch *batch, bool gated) {
    if (gated && !add_gate(launch, batch)) return false;
    if (!launch->passes) return true;
    if (!(batch->passes = calloc(1, sizeof *batch->passes))) return false;
    *batch->passes = (XsPassState){launch->passes, .begun = 1, .whole = !launch->passes->forced};
    return (launch->passes->exit = launch->queue->events->make_gate(launch->queue->setup.native));
}

/* The runner knows of the batch before the driver does, so that its gate opens even if the call
 * turns out to block. False if the command is to go unscheduled. */
static bool schedule(XsLaunch *launch, XsBatch *batch, uint64_t ns) {
    XsQueue *queue = launch->queue;
    const XsManners *manners = &queue->setup.manners;
    bool ok = true, in_order = !queue->setup.out_of_order;
    if (launch->wait_count || launch->wait_list || queue->fence)
        IN_DRIVER(queue,
                  ok = xs_find_dependencies(queue, batch, launch->wait_count, launch->wait_list));
    if (!ok) return false; /* the driver must see the list as it is, to give the right error */
    bool has_dependencies = batch->dependency_count, dependent = xs_is_dependent(queue, batch);
    bool call_may_block = launch->kind == XS_TRANSFER && !manners->transfers_return;
    bool may_gate = manners->takes_gates && !call_may_block;

    bool is_first = !dependent && !queue->held.first && !queue->in_passes;
    queue->allowance_ns = is_first ? xs_engine_allowance_ns(queue->engine, launch->command) : 0;
    bool is_free = queue->allowance_ns;
    if (is_free) queue->window_ns = xs_engine_window_ns(queue->engine);
    bool follows = is_free || !is_work(launch) ||
                   (!dependent && queue->held.first && in_order && may_gate && !launch->passes &&
                    xs_engine_fits(queue->engine, launch->command));
    bool takes_turn = !follows && !may_gate;
    if (takes_turn && call_may_block && !xs_may_block(queue, dependent)) return false;

    /* With an event of its own, a command can be looked for, and its end seen with no mark. */
    bool has_event = !manners->takes_marks || !in_order || dependent || has_dependencies ||
                     launch->passes || launch->blocking || launch->kind == XS_TRANSFER ||
                     launch->kind == XS_OUTSIDE || (launch->wanted && !is_free);
    if (follows && !has_event && join(launch, ns)) return true;

    /* A driver may report nothing of one flush until all of it has run, gated commands too. */
    xs_batch_seal(queue, !follows);
    if ((!follows && may_gate) || launch->passes)
        IN_DRIVER(queue, ok = prepare(launch, batch, !follows && may_gate));
    if (!ok) return false;
    launch->batch = queue->newest = batch;
    launch->command.follows = follows;
    if (has_event) launch->event = &launch->made;
    batch->command = launch->command;
    batch->serial = queue->serial + 1;
    if (launch->passes)
        queue->passes_serial = batch->serial, XS_STORE(queue->port->defers_releases, true);
    queue->serial += launch->passes ? WEIGHT_OF_PASSES : 1;
    batch->ns = ns ?: queue->window_ns;
    batch->joinable = !has_event;
    batch->in_call = true;
    if (dependent) {
        xs_add_dependent(queue, batch);
    } else {
        xs_calls_append(&queue->held, &batch->call);
        xs_batch_count(queue, batch, launch->command);
    }
    xs_runner_decide(queue);
    if (takes_turn && !queue->extra_gated && xs_may_block(queue, false))
        queue->extra_gated = !xs_block_until_opened(queue, batch->serial);
    return true;
}

static void left_workers(void) { xs_note_activity(XS_ON_WORKERS, XS_NOTHING_IN_FLIGHT); }

/* A command that the runner does not hold. It needs the workers, whoever else is to be parked. */
static bool begin_unscheduled(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    bool is_fence = launch->kind >= XS_BARRIER && queue->setup.out_of_order;
    if (launch->passes || !(is_fence || (is_work(launch) && queue->setup.parks))) return false;
    if (!is_fence) xs_note_activity(XS_NOTHING_IN_FLIGHT, XS_ON_WORKERS);
    launch->event = &launch->made;
    return true;
}

static bool begin_scheduled(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    uint64_t ns = xs_engine_estimate_ns(queue->engine, launch->command);
    XS_LOCKED(&queue->lock);
    if (take_place(queue) && !joins_on_allowance(launch, ns)) {
        XsLaunch asked = *launch;
        XsBatch *batch = calloc(1, sizeof *batch);
        if (!batch || !schedule(launch, batch, ns)) {
            xs_batch_seal(queue, false);
            leave_place(queue);
            xs_runner_decide(queue);
            free(launch->long_list);
            *launch = asked;
        }
        if (batch && batch != launch->batch) xs_batch_free(queue, batch);
    }
    return launch->batch;
}

bool xs_launch_begin(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    if (!queue) return false;
    launch->wanted = launch->event;
    /* Out of order, a marker may wait for any earlier command, so it has no place in a window. */
    bool is_ours =
        (!xs_driver_depth || queue->setup.alone) && (is_work(launch) || !queue->setup.out_of_order);
    if (!(is_ours && begin_scheduled(launch)) && !begin_unscheduled(launch)) return false;
    xs_driver_depth++;
    return true;
}

/* With the right to enqueue, which guards the fence. */
static void set_fence(XsQueue *queue, void *event) {
    void *old = queue->fence;
    queue->fence = event;
    IN_DRIVER(queue, {
        queue->events->retain(event);
        if (old) queue->events->release(old);
    });
}

static void end_unscheduled(XsLaunch *launch, void *made) {
    XsQueue *queue = launch->queue;
    if (is_work(launch)) {
        if (made) queue->events->watch(made, left_workers);
        if (!made) left_workers();
    } else if (made) {
        lock(queue);
        if (!xs_driver_depth && take_place(queue)) set_fence(queue, made), leave_place(queue);
        unlock(queue);
    }
    if (made) queue->events->release(made);
}

static void end_scheduled(XsLaunch *launch, void *made, void *programs) {
    XsQueue *queue = launch->queue;
    XsBatch *batch = launch->batch;
    XS_LOCKED(&queue->lock);
    if (made && launch->kind == XS_OUTSIDE)
        set_fence(queue, made);
    else if (made)
        xs_map_put(&queue->by_event, made, batch);
    if (made) batch->event = made;
    if (batch->passes) batch->passes->count = !!(batch->passes->running[0] = launch->passes->first);
    queue->last_event = programs;
    queue->whole_launches += launch->is_whole_launch;
    batch->in_call = false;
    leave_place(queue);
    if (!batch->joinable)
        xs_runner_decide(queue);
    else if (!queue->dozing && !queue->waiting)
        pthread_cond_signal(&queue->work);
}

int64_t xs_launch_end(XsLaunch *launch, int64_t status) {
    XsQueue *queue = launch->queue;
    bool accepted = status == queue->driver.ok;
    void *made = accepted ? launch->made : NULL;
    xs_driver_depth--;
    if (launch->long_list) free(launch->long_list);
    if (made && launch->blocking) queue->events->retain(made);
    if (made && launch->wanted) queue->events->retain(*launch->wanted = made);
    if (launch->batch)
        end_scheduled(launch, made, made ?: accepted && launch->wanted ? *launch->wanted : NULL);
    else
        end_unscheduled(launch, made);
    if (!made || !launch->blocking) return status;
    status = xs_wait_for_event(queue, made);
    queue->events->release(made);
    return status;
}
