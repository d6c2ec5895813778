/* What the parts share on a driver with events. Its commands go to the driver at once, held or not,
 * so a second flag keeps their order. */
#pragma once
#include "queue.h"

#include <xsched/shim/events.h>

typedef struct XsEventGroup {
    XsGroup group; /* its marker is the event of its one command, or a mark of ours */
    void *gate;
    bool is_marked, is_flushed;

    void **dependencies; /* retained events that it may have to wait for */
    size_t dependency_count, dependencies_met;

    XsSlices *slices;
    struct XsSliceState *slicing;
    void *slice_event; /* of a slice that is running */
} XsEventGroup;

typedef struct XsEvents {
    const XsEventCalls *calls;
    bool is_enqueuing; /* a thread has the right to call the driver's enqueue functions */
    XsCondition enqueued;
    XsMap groups;           /* by their events */
    void *barrier;          /* later commands wait for this; guarded by `is_enqueuing` */
    void *last_event;       /* the program's, of the newest command; not retained */
    uint64_t extra_gated;   /* allowed past the driver's limit */
    uint64_t sliced_serial; /* of the newest launch in slices */

    /* A worker is using it, and runs the loop next. Nobody else asks about it: a driver wakes that
     * worker under the event's lock, and on a CPU device may then lose its core for milliseconds.
     * Whoever waited for that lock could stop no work. */
    void *awaited_event;

    /* Since when the oldest command in flight has not begun, and the newest serial then. */
    uint64_t queued_since_ns, queued_through;
    struct XsDeferred *deferred, **last_deferred;

    unsigned programs_references;
    bool owes_release; /* we are to make the program's last release */
    bool is_forsaken;  /* its work counts as ended, since we could not ask after it */
} XsEvents;

static inline XsEventGroup *event_group(XsGroup *group) { return (XsEventGroup *)group; }

static inline void stop_enqueuing(XsQueue *queue) {
    queue->events->is_enqueuing = false;
    xs_condition_wake(&queue->events->enqueued);
}
