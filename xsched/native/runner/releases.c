/* Some drivers forbid releasing an object while a command waits for a gate, and a launch in passes
 * needs its buffers for the next. The program cannot know of either, so each queue of the object's
 * context keeps the release until its earlier gates are open. */
#include "runner.h"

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

static void let_go(Release *release) {
    if (__atomic_sub_fetch(&release->holders, 1, __ATOMIC_ACQ_REL)) return;
    release->release(release->object);
    free(release);
}

void xs_release_deferred(XsQueue *queue) {
    uint64_t oldest = xs_oldest_gated(queue);
    for (Deferred *item; (item = queue->deferred) && item->serial < oldest; free(item)) {
        queue->deferred = item->next;
        IN_DRIVER(queue, let_go(item->release));
    }
}

static void hold(XsQueue *queue, void *release) {
    XS_LOCKED(&queue->lock);
    uint64_t serial = queue->setup.manners.releases_early ? queue->passes_serial : queue->serial;
    Deferred *item = xs_oldest_gated(queue) <= serial ? malloc(sizeof *item) : NULL;
    if (!item) return;
    *item = (Deferred){NULL, serial, release};
    __atomic_add_fetch(&item->release->holders, 1, __ATOMIC_RELAXED);
    *(queue->deferred ? queue->last_deferred : &queue->deferred) = item;
    queue->last_deferred = &item->next;
}

bool xs_gates_defer(XsGatePort *port, uint64_t context, void (*call)(void *), void *object) {
    Release *release = malloc(sizeof *release);
    if (!release) return false;
    *release = (Release){call, object, 1};
    xs_port_visit(port->port, (XsNative){context, XS_ANY}, hold, release);
    bool is_held = __atomic_sub_fetch(&release->holders, 1, __ATOMIC_ACQ_REL);
    if (!is_held) free(release);
    return is_held;
}
