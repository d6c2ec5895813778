/* Holds a command inside the driver, behind an event that we set when its turn comes. */
#include "hold.h"

/* ---- Releases ----
 *
 * Some drivers forbid releasing an object while a command waits for a gate, and a launch in slices
 * needs its buffers for the next. The program cannot know of either, so each queue of the object's
 * context keeps the release until its earlier gates are open. */

typedef struct {
    void (*release)(void *object);
    void *object;
    unsigned holders; /* atomic */
} Release;

typedef struct XsDeferred {
    struct XsDeferred *next;
    uint64_t serial;
    Release *release;
} Deferred;

static bool may_defer;

void xs_expect_deferred_releases(void) { XS_STORE(may_defer, true); }
bool xs_may_defer_releases(void) { return XS_LOAD(may_defer); }

static void let_go(Release *release) {
    if (__atomic_sub_fetch(&release->holders, 1, __ATOMIC_ACQ_REL)) return;
    release->release(release->object);
    free(release);
}

static void make_due_releases(XsQueue *queue) {
    XsEvents *events = queue->events;
    uint64_t oldest = xs_oldest_held(queue);
    for (Deferred *item; (item = events->deferred) && item->serial < oldest; free(item)) {
        events->deferred = item->next;
        IN_DRIVER(queue, let_go(item->release));
    }
}

static void keep_release(XsQueue *queue, Release *release) {
    XS_LOCKED(&queue->lock);
    XsEvents *events = queue->events;
    const XsManners *manners = &queue->setup.manners;
    uint64_t serial = manners->releases_early ? events->sliced_serial : queue->serial;
    bool is_gated = manners->takes_gates && xs_oldest_held(queue) <= serial;
    Deferred *item = is_gated ? malloc(sizeof *item) : NULL;
    if (!item) return;
    *item = (Deferred){NULL, serial, release};
    __atomic_add_fetch(&release->holders, 1, __ATOMIC_RELAXED);
    *(events->deferred ? events->last_deferred : &events->deferred) = item;
    events->last_deferred = &item->next;
}

bool xs_defer_release(const XsPort *port, uint64_t context, void (*call)(void *), void *object) {
    Release *release = malloc(sizeof *release);
    if (!release) return false;
    *release = (Release){call, object, 1};
    EACH_QUEUE(queue, &port->driver, (XsNative){context, XS_ANY, 0}) keep_release(queue, release);
    bool is_kept = __atomic_sub_fetch(&release->holders, 1, __ATOMIC_ACQ_REL);
    if (!is_kept) free(release);
    return is_kept;
}

/* ---- Gates ---- */

bool xs_add_gate(XsLaunch *launch, XsEventGroup *group) {
    XsQueue *queue = launch->queue;
    uint32_t count = launch->wait_count;
    void **list = launch->short_list;
    if (count >= sizeof launch->short_list / sizeof *list)
        list = launch->long_list = malloc((count + 1ull) * sizeof *list);
    if (!list || !(group->gate = queue->events->calls->make_gate(queue->setup.native)))
        return false;
    if (count) memcpy(list, launch->wait_list, count * sizeof *list);
    list[count] = group->gate;
    launch->wait_list = list;
    launch->wait_count++;
    return true;
}

static void open_gate(XsQueue *queue, XsGroup *group) {
    void *gate = event_group(group)->gate;
    /* A launch in slices goes on until its last, and what follows would only wait in the driver. */
    if (event_group(group)->slices) {
        queue->launching = group->first_serial;
        queue->launching_group = group;
    }
    if (gate) IN_DRIVER(queue, queue->events->calls->open_gate(gate, false));
}

static void forget(XsQueue *queue, XsGroup *group) {
    void *gate = event_group(group)->gate;
    if (gate) IN_DRIVER(queue, queue->events->calls->release(gate));
    if (queue->events->deferred) make_due_releases(queue);
}

const XsHold xs_hold_by_gate = {.release = open_gate, .forget = forget};
