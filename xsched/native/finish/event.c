/* Learns of an end from the driver's events: a command's own, or a mark behind a group. It uses no
 * callback, since those may come late, or under one of the driver's locks. */
#include "finish.h"

/* A driver that has been flushed begins a command long before this, if it can. */
#define NEVER_BEGUN_NS (100 * XS_MS)

void xs_mark_group(XsQueue *queue, XsGroup *group, bool flushes) {
    const XsEventCalls *calls = queue->events->calls;
    XsEventGroup *own = event_group(group);
    if (!group || !(group->is_open || (flushes && !own->is_flushed))) return;
    bool marks = group->is_open;
    void *mark = NULL;
    group->is_open = false;
    group->is_in_call = own->is_flushed = true;
    IN_DRIVER(queue, {
        if (marks) mark = calls->mark(queue->setup.native);
        if (calls->flush) calls->flush(queue->setup.native);
    });
    if (marks) group->marker = mark;
    own->is_marked |= marks;
    group->is_in_call = false;
}

static void seal(XsQueue *queue, XsGroup *group) {
    group->is_open = true;
    xs_mark_group(queue, group, false);
}

static bool has_ended(XsQueue *queue, XsGroup *group) {
    if (group == queue->launching_group) return false;
    if (queue->events->is_forsaken) return true;
    if (!group->marker) return !group->is_open;                      /* the driver refused it */
    if (group->marker == queue->events->awaited_event) return false; /* that worker will tell us */
    XsEventState state;
    IN_DRIVER(queue, state = queue->events->calls->state(group->marker));
    return state <= XS_EVENT_ENDED;
}

/* A command that the driver does not begin waits for something that we can't see, perhaps a gate
 * that we would open after it. It is let go, so that it holds nobody up. */
static bool let_go_if_never_begun(XsQueue *queue, XsGroup *head) {
    XsEvents *events = queue->events;
    uint64_t now = xs_now_ns();
    if (queue->stop != XS_NOT_STOPPED || head->first_serial > events->queued_through) {
        events->queued_since_ns = now;
        events->queued_through = queue->serial;
    }
    if (now < events->queued_since_ns + NEVER_BEGUN_NS) return false;
    xs_note_number_ended(queue, head->last_number, false);
    return true;
}

static bool await(XsQueue *queue) {
    XsEvents *events = queue->events;
    const XsEventCalls *calls = events->calls;
    XsGroup *head = queue->in_flight.first;
    XsEventGroup *own = event_group(head);
    if (head->is_open && !events->is_enqueuing) {
        events->is_enqueuing = true;
        xs_mark_group(queue, head, true);
        stop_enqueuing(queue);
    }
    bool is_slicing = head == queue->launching_group;
    void *event = is_slicing ? own->slice_event : head->marker;
    /* Whoever is in the driver for it, or restarts its slices, or is about to retire it, wakes us.
     */
    if (head->is_in_call || head->is_open || (is_slicing && !event) || queue->is_deciding)
        return false;
    if (!event) return true;

    bool may_call = !queue->setup.is_single_threaded;
    bool flushes = may_call && !own->is_flushed && calls->flush;
    /* A wait for a command that has not begun might never return. */
    bool surely_ends = own->is_marked || own->slicing, polls;
    XsEventState state;
    own->is_flushed |= may_call;
    queue->awaited = head;
    events->awaited_event = event;
    IN_DRIVER(queue, {
        if (flushes) calls->flush(queue->setup.native);
        state = calls->state(event);
        polls = !may_call || !queue->setup.manners.waits_sleep ||
                (state == XS_EVENT_QUEUED && !surely_ends);
        if (state > XS_EVENT_ENDED && !polls) calls->wait(event);
    });
    queue->awaited = events->awaited_event = NULL;
    if (state != XS_EVENT_QUEUED) events->queued_through = 0;
    if (state <= XS_EVENT_ENDED || !polls || head->state != XS_IN_FLIGHT) return true;
    if (state == XS_EVENT_BEGUN || surely_ends || !let_go_if_never_begun(queue, head))
        xs_sleep_between_polls(queue, head);
    return true;
}

static void forget(XsQueue *queue, XsGroup *group) {
    const XsEventCalls *calls = queue->events->calls;
    XsEventGroup *own = event_group(group);
    if (group->marker) xs_map_remove(&queue->events->groups, group->marker);
    if (group->marker || own->dependency_count)
        IN_DRIVER(queue, {
            if (group->marker) calls->release(group->marker);
            for (size_t i = 0; i < own->dependency_count; i++) calls->release(own->dependencies[i]);
        });
    free(own->dependencies);
    free(own->slicing);
}

static void close_queue(XsQueue *queue) {
    XsEvents *events = queue->events;
    free(events->groups.entries);
    events->groups = (XsMap){0};
    IN_DRIVER(queue, {
        if (events->barrier) events->calls->release(events->barrier);
        if (events->owes_release) events->calls->release_queue(queue->setup.native);
    });
}

const XsFinish xs_finish_by_event = {
    .seal = seal,
    .has_ended = has_ended,
    .await = await,
    .forget = forget,
    .close = close_queue,
    .depth = 2, /* the device has one window while we hear of the other, and open the next */
};
