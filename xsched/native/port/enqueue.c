/* What happens around each call that gives a driver with events a command: it joins the newest
 * group, or starts one that goes at once, is gated, or blocks its caller. */
#include "enqueue.h"

#include "finish/finish.h"
#include "hold/hold.h"
#include "preempt/preempt.h"

/* A launch in slices is several commands, and more each time that it is preempted. It takes this
 * many serials, which is what the limit on gated commands counts. */
enum { SERIALS_OF_SLICES = 16, CAREFUL_MOST_GATED = 32 };

typedef enum {
    AT_ONCE,  /* nothing holds it: it goes when the command before it does */
    GATED,    /* behind a gate of its own */
    BLOCKED,  /* its caller waits for its turn */
    RANK_ONLY /* it can't wait for its own turn, so its caller waits for the queue's */
} Way;

static bool is_work(const XsLaunch *launch) { return launch->kind <= XS_TRANSFER; }

/* ---- The right to enqueue ---- */

static uint64_t most_gated(XsQueue *queue) {
    return (queue->setup.manners.most_gated ?: CAREFUL_MOST_GATED) + queue->events->extra_gated;
}

static bool is_full(XsQueue *queue) {
    return (queue->held.first || queue->waiting.first) &&
           queue->serial + 1 - xs_oldest_held(queue) >= most_gated(queue);
}

/* A gated command may cost its driver megabytes. So when there are too many, the older half are let
 * through, or waited for. */
static void make_room(XsQueue *queue) {
    XsEvents *events = queue->events;
    if (!queue->held.first && !queue->waiting.first) events->extra_gated = 0;
    if (!queue->setup.manners.takes_gates || !is_full(queue)) return;
    if (xs_may_block(queue, queue->waiting.first != NULL) &&
        !xs_block_until_opened(queue, queue->serial - most_gated(queue) / 2))
        events->extra_gated += most_gated(queue);
}

static bool start_enqueuing(XsQueue *queue) {
    XsEvents *events = queue->events;
    if (!is_scheduled(queue)) return false;
    make_room(queue);
    while (events->is_enqueuing) {
        if (xs_callback_depth) return false; /* that thread may need a lock of our caller's */
        xs_condition_wait(&events->enqueued, &queue->lock, XS_FOREVER);
    }
    return events->is_enqueuing = true;
}

/* ---- Choosing how to hold ---- */

static bool may_gate(const XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    const XsManners *manners = &queue->setup.manners;
    /* The caller of a transfer that blocks behind a gate would have had to wait here anyway. */
    return manners->takes_gates && (launch->kind != XS_TRANSFER || manners->transfers_return ||
                                    xs_engine_is_suspended(queue->engine));
}

/* Out of order, a held command may be one that the work in flight is waiting for. */
static bool could_hold_unseen(const XsLaunch *launch) {
    return may_gate(launch) && !launch->queue->setup.out_of_order;
}

static bool is_next(XsQueue *queue) {
    return !queue->held.first && !queue->launching &&
           (!queue->waiting.first || queue->setup.out_of_order);
}

static bool fits_behind_last_gate(const XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    return queue->held.first && could_hold_unseen(launch) && !launch->slices &&
           xs_engine_fits(queue->engine, launch->command);
}

static Way choose_way(const XsLaunch *launch, bool is_dependent) {
    XsQueue *queue = launch->queue;
    if (!is_work(launch) || (!is_dependent && fits_behind_last_gate(launch))) return AT_ONCE;
    bool is_bounded = xs_engine_is_bounded(queue->engine);
    if (may_gate(launch)) return is_dependent && !is_bounded && is_full(queue) ? AT_ONCE : GATED;
    if (xs_may_block(queue, is_dependent)) return BLOCKED;
    return is_dependent && is_bounded && xs_may_block(queue, false) ? RANK_ONLY : AT_ONCE;
}

/* ---- Beginning ---- */

static bool join(XsLaunch *launch, uint64_t ns) {
    XsGroup *group = xs_group_join(launch->queue, launch->command, ns);
    if (group) group->is_in_call = true;
    return (launch->group = event_group(group));
}

static bool is_plain(const XsLaunch *launch) {
    return launch->kind == XS_WORK && !launch->wait_count && !launch->wait_list &&
           !launch->queue->events->barrier && !launch->blocking && !launch->slices;
}

/* With an event of its own, a command can be looked for, and its end seen with no mark. */
static bool needs_event(const XsLaunch *launch, const XsEventGroup *group, bool goes_now) {
    const XsQueue *queue = launch->queue;
    return !queue->setup.manners.takes_marks || queue->setup.out_of_order || group->group.admit ||
           group->dependency_count || launch->slices || launch->blocking ||
           launch->kind == XS_TRANSFER || launch->kind == XS_OUTSIDE ||
           (launch->wanted && !goes_now);
}

static bool prepare(XsLaunch *launch, XsEventGroup *group, Way way) {
    if (way == GATED && !xs_add_gate(launch, group)) return false;
    return !launch->slices || xs_prepare_slices(launch->queue, group, launch->slices);
}

static void block(XsQueue *queue, XsGroup *group) {
    if (!group->admit) return xs_block_until_turn(queue, group);
    if (xs_block_until_opened(queue, group->first_serial) || group == queue->launching_group)
        return;
    group->hold = &xs_hold_by_gate; /* with no gate, since the driver is about to get it */
    group->command.follows = true;
}

/* The queue knows of the group before the driver does, so that its gate opens even if the call
 * turns out to block. False if the command is to go unscheduled. */
static bool start_group(XsLaunch *launch, XsEventGroup *own, uint64_t ns) {
    XsQueue *queue = launch->queue;
    XsGroup *group = &own->group;
    bool ok = true;
    if (launch->wait_count || launch->wait_list || queue->events->barrier)
        IN_DRIVER(queue,
                  ok = xs_find_dependencies(queue, own, launch->wait_count, launch->wait_list));
    if (!ok) return false; /* the driver must see the list as it is, to give the right error */
    bool is_dependent =
        (queue->waiting.first && !queue->setup.out_of_order) || !xs_admit_when_met(queue, group);
    if (is_dependent) group->admit = xs_admit_when_met;

    queue->offer.allowance_ns = 0;
    bool goes_now = !is_dependent && is_next(queue) &&
                    xs_may_launch(queue, launch->command, ns, !could_hold_unseen(launch));
    Way way = goes_now ? AT_ONCE : choose_way(launch, is_dependent);
    bool has_event = needs_event(launch, own, goes_now);
    if (way == AT_ONCE && !has_event && join(launch, ns)) return true;

    /* A driver may report nothing of one flush until all of it has run, gated commands too. But one
     * that runs its commands in the flush would never come back from one that waits for an event.
     */
    bool flushes = way != AT_ONCE && !(queue->setup.is_single_threaded && queue->waiting.first);
    xs_mark_group(queue, queue->newest, flushes);
    if (way == RANK_ONLY) xs_block_for_rank(queue);
    if (way == GATED || launch->slices) IN_DRIVER(queue, ok = prepare(launch, own, way));
    if (!ok) return false;

    launch->group = own;
    if (has_event) launch->event = &launch->made;
    if (way == BLOCKED) group->hold = &xs_hold_by_blocking;
    group->command.follows = way == AT_ONCE || way == RANK_ONLY;
    group->ns = ns ?: queue->offer.window_ns;
    group->is_open = !has_event;
    group->is_in_call = true;
    xs_group_add(queue, group);
    if (launch->slices) {
        queue->events->sliced_serial = group->first_serial;
        queue->serial = group->last_serial += SERIALS_OF_SLICES - 1;
        xs_expect_deferred_releases();
    }
    if (way == BLOCKED)
        block(queue, group);
    else if (group->state != XS_IN_FLIGHT)
        xs_step(queue);
    return true;
}

static void forget_unused(XsQueue *queue, XsGroup *group) {
    queue->finish->forget(queue, group);
    if (event_group(group)->gate) group->hold->forget(queue, group);
    free(group);
}

static bool begin_scheduled(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    uint64_t ns = xs_engine_estimate_ns(queue->engine, launch->command);
    XS_LOCKED(&queue->lock);
    if (!start_enqueuing(queue)) return false;
    if (is_within_offer(queue, ns) && is_plain(launch) && join(launch, ns)) {
        queue->offer.allowance_ns -= ns;
        return true;
    }
    XsLaunch asked = *launch;
    XsGroup *group = xs_group_create(sizeof(XsEventGroup), &xs_hold_by_gate, launch->command);
    if (!group || !start_group(launch, event_group(group), ns)) {
        xs_mark_group(queue, queue->newest, false);
        stop_enqueuing(queue);
        xs_step(queue);
        free(launch->long_list);
        *launch = asked;
    }
    if (group && event_group(group) != launch->group) forget_unused(queue, group);
    return launch->group;
}

/* A command that the queue does not hold. We still have to know of a barrier, and of work that
 * needs the driver's workers. */
static bool begin_unscheduled(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    bool is_barrier = launch->kind >= XS_BARRIER && queue->setup.out_of_order;
    bool needs_workers = is_work(launch) && queue->setup.workers;
    if (launch->slices || !(is_barrier || needs_workers)) return false;
    if (needs_workers) xs_begin_unscheduled_work();
    launch->event = &launch->made;
    return true;
}

bool xs_launch_begin(XsLaunch *launch) {
    XsQueue *queue = launch->queue;
    if (!queue) return false;
    launch->wanted = launch->event;
    /* Out of order, a marker may wait for any earlier command, so it has no place in a window. */
    bool is_ours = (!xs_driver_depth || queue->setup.is_nested) &&
                   (is_work(launch) || !queue->setup.out_of_order);
    if (!(is_ours && begin_scheduled(launch)) && !begin_unscheduled(launch)) return false;
    xs_driver_depth++;
    return true;
}

/* ---- Ending ---- */

static void set_barrier(XsQueue *queue, void *event) {
    XsEvents *events = queue->events;
    void *old = events->barrier;
    events->barrier = event;
    IN_DRIVER(queue, {
        events->calls->retain(event);
        if (old) events->calls->release(old);
    });
}

static void end_unscheduled(XsLaunch *launch, void *made) {
    XsQueue *queue = launch->queue;
    const XsEventCalls *calls = queue->events->calls;
    if (is_work(launch) && made) {
        calls->watch(made, xs_end_unscheduled_work);
    } else if (is_work(launch)) {
        xs_end_unscheduled_work();
    } else if (made && !xs_driver_depth) {
        XS_LOCKED(&queue->lock);
        if (start_enqueuing(queue)) {
            set_barrier(queue, made);
            stop_enqueuing(queue);
        }
    }
    if (made) calls->release(made);
}

static void end_scheduled(XsLaunch *launch, void *made, void *programs) {
    XsQueue *queue = launch->queue;
    XsGroup *group = &launch->group->group;
    XS_LOCKED(&queue->lock);
    if (made && launch->kind == XS_OUTSIDE)
        set_barrier(queue, made);
    else if (made)
        xs_map_put(&queue->events->groups, made, group);
    if (made) group->marker = made;
    if (launch->slices) xs_note_first_slice(launch->group);
    queue->events->last_event = programs;
    queue->short_launches += launch->is_whole_launch;
    stop_enqueuing(queue);
    if (group == queue->launching_group && !launch->slices)
        return xs_end_launch(queue, (XsOutcome){.status = queue->driver->ok});
    group->is_in_call = false;
    /* A command that has only joined its group changes nothing that the loop would act on. */
    if (group->is_open && group->last_serial > group->first_serial)
        xs_announce(queue);
    else
        xs_step(queue);
}

int64_t xs_launch_end(XsLaunch *launch, int64_t status) {
    XsQueue *queue = launch->queue;
    const XsEventCalls *calls = queue->events->calls;
    bool was_accepted = status == queue->driver->ok;
    void *made = was_accepted ? launch->made : NULL;
    xs_driver_depth--;
    if (launch->long_list) free(launch->long_list);
    if (made && launch->blocking) calls->retain(made);
    if (made && launch->wanted) calls->retain(*launch->wanted = made);
    if (launch->group)
        end_scheduled(launch, made,
                      made
                          ?: was_accepted && launch->wanted ? *launch->wanted
                                                            : NULL);
    else
        end_unscheduled(launch, made);
    if (!made || !launch->blocking) return status;
    status = xs_wait_for_event(queue, made);
    calls->release(made);
    return status;
}
