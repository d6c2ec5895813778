/* Commands that wait for events. Until those end, such a command holds nobody back. */
#include "hold.h"

#define POLL_NS (1 * XS_MS)

bool xs_find_dependencies(XsQueue *queue, XsEventGroup *group, uint32_t count, void *const *list) {
    XsEvents *events = queue->events;
    const XsEventCalls *calls = events->calls;
    if (!count != !list) return false;
    if (events->barrier && calls->state(events->barrier) <= XS_EVENT_ENDED) {
        calls->release(events->barrier);
        events->barrier = NULL;
    }
    for (uint64_t i = 0; i < (uint64_t)count + !!events->barrier; i++) {
        void *event = i < count ? list[i] : events->barrier;
        uint64_t owner = !event ? XS_ANY : calls->owner ? calls->owner(event) : 0;
        if (owner == XS_ANY) return false;
        if (i < count && owner == queue->setup.native.queue && !queue->setup.out_of_order) continue;
        if (calls->state(event) == XS_EVENT_ENDED) continue;
        if (!group->dependencies) group->dependencies = malloc((count + 1ull) * sizeof event);
        if (!group->dependencies) return false;
        calls->retain(group->dependencies[group->dependency_count++] = event);
    }
    return true;
}

static bool gets_callbacks(XsQueue *queue) {
    const XsEventCalls *calls = queue->events->calls;
    return (calls->report || calls->watch) && !queue->setup.is_single_threaded;
}

static void note_some_end(void) { xs_event_ended(NULL); }

/* Without the lock. Sees that the event will end, and that we hear of it. */
static void watch(XsQueue *queue, void *event) {
    const XsEventCalls *calls = queue->events->calls;
    if (queue->setup.is_single_threaded) return;
    uint64_t owner = calls->owner ? calls->owner(event) : 0;
    if (owner == queue->setup.native.queue && calls->flush) calls->flush(queue->setup.native);
    if (calls->report)
        calls->report(event);
    else if (calls->watch)
        calls->watch(event, note_some_end);
    XsQueue *other = owner ? xs_find(queue->driver, (XsNative){XS_ANY, owner, 0}) : NULL;
    if (!other) return;
    xs_engine_waits_for(queue->engine, other->engine);
    xs_queue_release(other);
}

static bool is_met(XsQueue *queue, XsEventGroup *group, void *event) {
    const XsEventCalls *calls = queue->events->calls;
    XsGroup *earlier = xs_map_get(&queue->events->groups, event);
    /* A command that the engine has already will be let through first. */
    if (earlier && earlier->state != XS_WAITING) return true;
    void *own = group->group.marker;
    /* One callback serves all who wait for the event. PoCL takes longer over each further one. */
    bool is_new = !earlier && event != group->group.needs && !xs_has_file_for(queue, event);
    bool is_over;
    group->group.needs = event;
    xs_await_news(queue);
    IN_DRIVER(queue, {
        /* A command fails with any one of its dependencies. */
        is_over =
            calls->state(event) <= XS_EVENT_ENDED || (own && calls->state(own) == XS_EVENT_FAILED);
        if (!is_over && is_new) watch(queue, event);
    });
    return is_over;
}

XsGroup *xs_admit_when_met(XsQueue *queue, XsGroup *group) {
    XsEventGroup *own = event_group(group);
    if (!is_scheduled(queue) || queue->events->is_forsaken) return group;
    while (own->dependencies_met < own->dependency_count &&
           is_met(queue, own, own->dependencies[own->dependencies_met]))
        own->dependencies_met++;
    if (own->dependencies_met == own->dependency_count) return group;
    /* A failed event may never be called back, so all are looked at now and then anyway. */
    xs_look_at_all_within(queue, gets_callbacks(queue) ? 200 * POLL_NS : POLL_NS);
    return NULL;
}
