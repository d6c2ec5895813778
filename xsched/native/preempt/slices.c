/* Level 2 on a driver with events. A launch goes to the device over its whole range, and each
 * work-group leaves if it finds that it is not to run now. A later slice runs those that left. */
#include "preempt.h"

/* Looking costs each work-group so much that it is only worth it for long ones, or a long launch.
 */
#define SHORTEST_GROUP_NS (1 * XS_US)
#define ALWAYS_WORTH_NS (10 * XS_MS)
#define SHORTEST_LAUNCH_NS (800 * XS_US)
/* Where work-groups may wait for each other, a slice that has not ended after so long may have one
 * that waits for one that left. The next slice is then started beside it. */
#define RESCUE_NS (100 * XS_MS)

typedef struct XsSliceState {
    void *running[XS_MAX_SLICES_AT_ONCE], *last_ended;
    unsigned running_count, begun_count;
    bool is_final; /* the latest began after the others had ended, and will leave nothing */
    bool is_stopped, has_failed;
    uint64_t since_ns; /* of the latest start or stop; 0 until the first slice is in flight */
    uint64_t drain_ns; /* how long a stop took */
} State;

const char *xs_why_no_slices(XsQueue *queue, XsCommand command, uint64_t rounds, bool always) {
    uint64_t ns = xs_engine_estimate_ns(queue->engine, command);
    if (!always && ns && ns < SHORTEST_LAUNCH_NS) return "";
    if (xs_callback_depth || (xs_driver_depth && !queue->setup.is_nested)) return "";
    if (queue->setup.max_level == 1) return "";
    XsOutlook outlook = xs_engine_outlook(queue->engine);
    bool would_help = outlook.level < 3 && (queue->setup.is_nested || outlook.is_contested);
    if (!always && !would_help) return "";
    if (rounds < 2) return ns && !always ? "too few work-groups" : "";
    if (!always && ns && ns < ALWAYS_WORTH_NS && ns / rounds < SHORTEST_GROUP_NS) return "";
    if (outlook.level == 1) return ns ? XS_ASK_FOR_LEVEL_2 : "";
    /* If the driver keeps order after all, it would wait for the other, which waits for its end. */
    XS_LOCKED(&queue->lock);
    bool overtakes = queue->setup.out_of_order && queue->waiting.first;
    return overtakes ? "it overtakes a command that waits for an event" : NULL;
}

bool xs_prepare_slices(XsQueue *queue, XsEventGroup *group, XsSlices *slices) {
    if (!(group->slicing = calloc(1, sizeof *group->slicing))) return false;
    *group->slicing = (State){.begun_count = 1, .is_final = !slices->leaves_some};
    group->slices = slices;
    return (slices->exit = queue->events->calls->make_gate(queue->setup.native));
}

void xs_note_first_slice(XsEventGroup *group) {
    group->slicing->running[0] = group->slices->first;
    group->slicing->running_count = group->slices->first != NULL;
}

static void forget_ended(XsQueue *queue, XsEventGroup *group, uint64_t now) {
    const XsEventCalls *calls = queue->events->calls;
    State *state = group->slicing;
    for (unsigned i = state->running_count; i--;) {
        void *event = state->running[i];
        if (event == queue->events->awaited_event) continue; /* that worker runs the loop next */
        XsEventState seen;
        IN_DRIVER(queue, {
            seen = calls->state(event);
            if (seen <= XS_EVENT_ENDED && state->last_ended) calls->release(state->last_ended);
        });
        if (seen > XS_EVENT_ENDED) continue;
        state->has_failed |= seen == XS_EVENT_FAILED;
        state->last_ended = event;
        state->running[i] = state->running[--state->running_count];
        state->running[state->running_count] = NULL;
        if (state->is_stopped) state->drain_ns = XS_MIN(now - state->since_ns, RESCUE_NS);
        group->slices->last_ns = now - state->since_ns;
    }
}

static void start_slice(XsQueue *queue, XsEventGroup *group, uint64_t now) {
    State *state = group->slicing;
    void *event;
    IN_DRIVER(queue, event = group->slices->launch(group->slices, state->begun_count));
    state->is_final = !state->running_count && !group->slices->leaves_some;
    state->has_failed |= !event;
    if (event) state->running[state->running_count++] = event;
    state->begun_count++;
    state->is_stopped = false;
    state->since_ns = now;
    queue->has_news = true;
}

static void stop_slices(XsQueue *queue, XsEventGroup *group, uint64_t now) {
    State *state = group->slicing;
    IN_DRIVER(queue, group->slices->stop(group->slices, state->begun_count - 1));
    state->is_final = false;
    state->is_stopped = true;
    state->since_ns = now;
}

static void open_exit(XsQueue *queue, XsEventGroup *group) {
    const XsEventCalls *calls = queue->events->calls;
    State *state = group->slicing;
    void *exit = group->slices->exit;
    /* If the first slice failed, the driver has failed what waits for it. */
    bool fails = state->has_failed && state->begun_count > 1;
    if (fails)
        xs_fall_back(XS_FALLBACK_FAILED_PASS, "the driver failed the rest of a stopped launch");
    xs_engine_preempt_from(queue->engine, 3);
    IN_DRIVER(queue, {
        group->slices->finish(group->slices, state->last_ended);
        calls->open_gate(exit, fails);
        calls->release(exit);
    });
    group->slices = NULL;
    queue->launching = 0;
    queue->launching_group = NULL;
    queue->has_news = true;
}

/* Later slices are on other queues, so none may start while the first waits for earlier work. */
static bool has_begun(XsQueue *queue, State *state) {
    XsEventState seen = XS_EVENT_ENDED;
    if (!state->last_ended) IN_DRIVER(queue, seen = queue->events->calls->state(state->running[0]));
    return seen <= XS_EVENT_BEGUN;
}

/* Returns when to look again. */
static uint64_t rescue_if_due(XsQueue *queue, XsEventGroup *group, uint64_t now) {
    State *state = group->slicing;
    if (!group->slices->may_wait || state->running_count == XS_MAX_SLICES_AT_ONCE)
        return XS_FOREVER;
    uint64_t due_ns = state->since_ns + (RESCUE_NS << (state->running_count - 1));
    if (now < due_ns) return due_ns;
    if (has_begun(queue, state)) start_slice(queue, group, now);
    return now + RESCUE_NS;
}

static bool follow(XsQueue *queue) {
    XsEventGroup *group = event_group(queue->launching_group);
    if (!group || !group->slices || group->group.is_in_call) return false;
    State *state = group->slicing;
    uint64_t now = xs_now_ns(), due_ns = XS_FOREVER;
    if (!state->since_ns) {
        state->since_ns = now;
        xs_engine_preempt_from(queue->engine, 2);
        queue->has_news = true;
    }
    group->slice_event = NULL;
    forget_ended(queue, group, now);
    if (!state->running_count && (state->is_final || state->has_failed || !state->last_ended))
        return open_exit(queue, group), false;

    bool is_wanted = queue->stop == XS_NOT_STOPPED;
    if (!is_wanted && state->running_count && !state->is_stopped) {
        /* Each slice visits every work-group, so one that is stopped at once may get nothing done.
         */
        due_ns = state->since_ns + XS_MIN(2 * state->drain_ns, RESCUE_NS);
        if (now >= due_ns) stop_slices(queue, group, now);
    } else if (is_wanted && !state->running_count) {
        start_slice(queue, group, now);
    } else if (is_wanted && !state->is_final) {
        due_ns = rescue_if_due(queue, group, now);
    }
    if (due_ns > now) look_again_by(queue, due_ns);
    group->slice_event = state->running[0];
    return !is_wanted && !state->running_count;
}

const XsPreempt xs_preempt_in_slices = {.follow = follow};
