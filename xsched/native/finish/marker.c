/* Learns of an end from a marker of ours, such as an event or a fence, for a driver in which our
 * thread may not wait for the queue. Only a launching thread records one, and only a worker asks
 * after it.
 *
 * A marker costs about as much as a launch, so a queue that nothing can outrank records one for
 * many commands. Those after its last marker are presumed to take their estimated time, unless the
 * program tells us sooner. */
#include "finish.h"

/* Beside another job, the presumed part is kept this short, since that job may be waiting. */
#define UNMARKED_IN_COMPANY_NS (200 * XS_US)
/* Each marker takes a place in the driver's queue, which blocks the program when it is full: for
 * good, if the first command waits for a later call. So past this many, they are spaced out. */
enum { MANY_MARKERS = 32, SPACING = 64 };

typedef struct Marker {
    struct Marker *next;
    uint64_t handle;
} Marker;

typedef struct XsMarkers {
    Marker *spare, **last_spare; /* the oldest first, as the likeliest to be fit for use again */
    Marker *lent;                /* records whose handles xs_queue_take_marker has given out */
    unsigned recorded;
    uint64_t last_serial; /* that a marker follows */
} Markers;

/* ---- The pool ---- */

static void keep_spare(XsQueue *queue, Marker *marker) {
    Markers *markers = queue->markers;
    marker->next = NULL;
    *(markers->spare ? markers->last_spare : &markers->spare) = marker;
    markers->last_spare = &marker->next;
}

static Marker *take(XsQueue *queue) {
    const XsMarkerCalls *calls = queue->driver->markers;
    XS_KEEP_ERRNO;
    if (!queue->markers && !(queue->markers = calloc(1, sizeof(Markers)))) return NULL;
    Marker *marker = queue->markers->spare;
    bool is_fit = marker;
    if (marker) queue->markers->spare = marker->next;
    if (marker && calls->reset)
        IN_DRIVER(queue, is_fit = calls->reset(queue->setup.native, marker->handle));
    if (is_fit) return marker;
    if (marker) keep_spare(queue, marker);
    if (!(marker = malloc(sizeof *marker))) return NULL;
    IN_DRIVER(queue, is_fit = calls->create(queue->setup.native, &marker->handle));
    return is_fit ? marker : (free(marker), NULL);
}

static void give(XsQueue *queue, XsGroup *group, Marker *marker) {
    if (!group) return keep_spare(queue, marker);
    group->marker = marker;
    queue->markers->recorded++;
    queue->markers->last_serial = group->last_serial;
}

uint64_t xs_queue_take_marker(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    Marker *marker = take(queue);
    if (!marker) return 0;
    marker->next = queue->markers->lent;
    queue->markers->lent = marker;
    return marker->handle;
}

void xs_queue_use_marker(XsQueue *queue, uint64_t handle, bool is_recorded) {
    if (!handle) return;
    XS_LOCKED(&queue->lock);
    Marker *marker = queue->markers->lent;
    queue->markers->lent = marker->next;
    marker->handle = handle;
    give(queue, is_recorded ? queue->launching_group : NULL, marker);
}

static void forget(XsQueue *queue, XsGroup *group) {
    if (!group->marker) return;
    queue->markers->recorded--;
    keep_spare(queue, group->marker);
}

static void destroy_all(XsQueue *queue) {
    Markers *markers = queue->markers;
    for (Marker *marker; markers && (marker = markers->spare); free(marker)) {
        markers->spare = marker->next;
        IN_DRIVER(queue, queue->driver->markers->destroy(queue->setup.native, marker->handle));
    }
    free(markers);
    queue->markers = NULL;
}

/* ---- Recording ---- */

static bool is_too_soon(XsQueue *queue, XsGroup *group) {
    Markers *markers = queue->markers;
    return markers && markers->recorded >= MANY_MARKERS &&
           group->last_serial < markers->last_serial + SPACING;
}

static void record(XsQueue *queue, XsGroup *group) {
    const XsMarkerCalls *calls = queue->driver->markers;
    if (!calls->record || !is_scheduled(queue) || is_too_soon(queue, group)) return;
    bool is_recorded = false, was_in_call = group->is_in_call;
    group->is_in_call = true;
    Marker *marker = take(queue);
    if (marker) IN_DRIVER(queue, is_recorded = calls->record(queue->setup.native, marker->handle));
    if (marker) give(queue, is_recorded ? group : NULL, marker);
    group->is_in_call = was_in_call;
}

static bool may_stay_open(XsQueue *queue, XsGroup *group) {
    if (!queue->driver->markers->record) return false;
    switch (queue->offer.company) {
    case XS_ALONE:
        return group->is_untimed ? is_too_soon(queue, group) : group->ns < queue->offer.window_ns;
    case XS_UNCONTESTED: return !group->is_untimed && group->ns < UNMARKED_IN_COMPANY_NS;
    default: return false;
    }
}

static void launched(XsQueue *queue, XsGroup *group, bool was_accepted) {
    group->is_open = group->is_open && may_stay_open(queue, group);
    bool is_empty = !was_accepted && group->first_serial == group->last_serial;
    bool has_ended = group->last_number <= queue->completed;
    if (is_empty) group->ns = 0;
    if (!group->is_open && !is_empty && !has_ended) record(queue, group);
}

/* ---- Waiting ---- */

static XsGroup *first_marked(XsGroup *group) {
    while (group && !group->marker) group = group->next;
    return group;
}

static XsMarkerState ask(XsQueue *queue, XsGroup *group, bool may_wait) {
    const XsMarkerCalls *calls = queue->driver->markers;
    uint64_t handle = ((Marker *)group->marker)->handle;
    XsMarkerState state = XS_MARKER_AHEAD;
    queue->awaited = group;
    IN_DRIVER(queue, {
        if (may_wait && calls->wait)
            state = calls->wait(queue->setup.native, handle);
        else if (calls->is_passed && calls->is_passed(queue->setup.native, handle))
            state = XS_MARKER_PASSED;
    });
    queue->awaited = NULL;
    return state;
}

static bool presume(XsQueue *queue, XsGroup *head) {
    if (head->is_in_call) return false;
    uint64_t ran_ns = xs_engine_running_ns(queue->engine);
    if (queue->driver->markers->record && ran_ns < head->ns)
        xs_condition_wait(&queue->crew.work, &queue->lock, xs_now_ns() + head->ns - ran_ns);
    else
        xs_note_number_ended(queue, head->last_number, false);
    return true;
}

static bool await(XsQueue *queue) {
    XsGroup *group = first_marked(queue->in_flight.first);
    if (!group) return presume(queue, queue->in_flight.first);
    if (group->last_number <= queue->completed) return !queue->is_deciding && !group->is_in_call;
    XsMarkerState state = ask(queue, group, true);
    if (group->last_number <= queue->completed) return true;
    xs_set_stuck(queue, state == XS_MARKER_STUCK);
    if (state != XS_MARKER_PASSED) {
        if (!queue->driver->markers->wait) xs_sleep_between_polls(queue, group);
        return true;
    }
    /* If we are late, later groups have ended too, and the time must be shared among them. */
    uint64_t number = group->last_number;
    while (group->state == XS_IN_FLIGHT && (group = first_marked(group->next)) &&
           ask(queue, group, false) == XS_MARKER_PASSED)
        number = group->last_number;
    xs_note_number_ended(queue, number, true);
    return true;
}

const XsFinish xs_finish_by_marker = {
    .launched = launched,
    .seal = record,
    .await = await,
    .forget = forget,
    .close = destroy_all,
    .depth = 2,
};
