/* Commands that wait for events. Until those end, such a command holds nobody back. */
#include "runner.h"

#include <limits.h>

/* A retirement elsewhere most likely frees the oldest, and the list may be very long. */
enum { LOOKS_PER_NUDGE = 64 };

static XsQueue *listed; /* those that have dependent batches */
static uint64_t news;   /* atomic: counts the times that a dependency may have ended */

static void tell(int looks) {
    __atomic_add_fetch(&news, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&listed, __ATOMIC_SEQ_CST)) return;
    XS_LOCKED(&xs_tables_lock);
    for (XsQueue *queue = listed; queue; queue = queue->next_dependent) {
        if (queue->forks != xs_forks()) continue;
        __atomic_fetch_or(&queue->dependency_news, looks, __ATOMIC_SEQ_CST);
        xs_engine_rouse(queue->engine);
    }
}

void xs_event_ended(void) { tell(INT_MAX); }
void xs_nudge_dependents(void) { tell(LOOKS_PER_NUDGE); }

static void set_listed(XsQueue *queue, bool is_listed) {
    XS_LOCKED(&xs_tables_lock);
    XsQueue **link = &listed;
    while (*link && *link != queue) link = &(*link)->next_dependent;
    if (is_listed) queue->next_dependent = NULL;
    __atomic_store_n(link, is_listed ? queue : queue->next_dependent, __ATOMIC_SEQ_CST);
}

bool xs_find_dependencies(XsQueue *queue, XsBatch *batch, uint32_t count, void *const *list) {
    const XsEventCalls *events = queue->events;
    if (!count != !list) return false;
    if (queue->fence && events->state(queue->fence) <= XS_EVENT_ENDED) {
        events->release(queue->fence);
        queue->fence = NULL;
    }
    for (uint64_t i = 0; i < (uint64_t)count + !!queue->fence; i++) {
        void *event = i < count ? list[i] : queue->fence;
        uint64_t owner = !event ? XS_ANY : events->owner ? events->owner(event) : 0;
        if (owner == XS_ANY) return false;
        if (i < count && owner == queue->setup.native.queue && !queue->setup.out_of_order) continue;
        XsEventState state = events->state(event);
        if (state == XS_EVENT_ENDED) continue;
        if (!batch->dependencies) batch->dependencies = malloc((count + 1ull) * sizeof event);
        if (!batch->dependencies) return false;
        events->retain(batch->dependencies[batch->dependency_count++] = event);
    }
    return true;
}

/* A command that the engine already has will be let through first, so there is no need to wait. */
static bool comes_first(XsQueue *queue, void *event) {
    XsBatch *other = xs_map_get(&queue->by_event, event);
    return other && !other->waiting;
}

static void lend_rank(XsQueue *borrower, void *lender) {
    xs_engine_waits_for(((XsQueue *)lender)->engine, borrower->engine);
}

static void watch(XsQueue *queue, void *event) {
    const XsEventCalls *events = queue->events;
    uint64_t owner = events->owner ? events->owner(event) : 0;
    if (owner == queue->setup.native.queue && events->flush) events->flush(queue->setup.native);
    if (events->watch) events->watch(event, xs_event_ended);
    if (owner) xs_port_visit(queue->port->port, (XsNative){XS_ANY, owner}, lend_rank, queue);
}

static bool could_run(XsQueue *queue, XsBatch *batch) {
    for (; batch->dependency_count; batch->dependency_count--) {
        void *event = batch->dependencies[batch->dependency_count - 1];
        void *own = batch->event;
        bool is_ours = xs_map_get(&queue->by_event, event), is_over = comes_first(queue, event);
        IN_DRIVER(queue, {
            /* A command fails with any one of its dependencies. */
            is_over = is_over || queue->events->state(event) <= XS_EVENT_ENDED ||
                      (own && queue->events->state(own) == XS_EVENT_FAILED);
            if (is_over) queue->events->release(event);
            if (!is_over && !is_ours && event != batch->watched) watch(queue, event);
        });
        batch->watched = event;
        if (!is_over) return false;
    }
    return true;
}

bool xs_is_dependent(XsQueue *queue, XsBatch *batch) {
    batch->news_seen = __atomic_load_n(&news, __ATOMIC_SEQ_CST);
    return (queue->dependent.first && !queue->setup.out_of_order) || !could_run(queue, batch);
}

void xs_add_dependent(XsQueue *queue, XsBatch *batch) {
    batch->waiting = true;
    batch->priority = xs_set_thread_priority(XS_NO_PRIORITY);
    xs_set_thread_priority(batch->priority);
    if (!queue->dependent.first) set_listed(queue, true);
    xs_calls_append(&queue->dependent, &batch->call);
    if (batch->news_seen != __atomic_load_n(&news, __ATOMIC_SEQ_CST))
        __atomic_fetch_or(&queue->dependency_news, INT_MAX, __ATOMIC_SEQ_CST);
}

static void admit(XsQueue *queue, XsBatch *batch, XsCall *before) {
    XsCallList *list = &queue->dependent;
    *(before ? &before->next : &list->first) = batch->call.next;
    if (list->last == &batch->call) list->last = before;
    if (!list->first) set_listed(queue, false);
    if (!list->first) xs_engine_waits_for(queue->engine, NULL);
    batch->waiting = false;
    __atomic_add_fetch(&news, 1, __ATOMIC_SEQ_CST);
    int own_priority = xs_set_thread_priority(batch->priority);
    xs_calls_append(&queue->held, &batch->call);
    xs_batch_count(queue, batch, batch->command);
    xs_set_thread_priority(own_priority);
}

void xs_admit_dependents(XsQueue *queue) {
    int looks = __atomic_exchange_n(&queue->dependency_news, 0, __ATOMIC_SEQ_CST);
    /* A failed event may never be called back, so the oldest is looked at every time. */
    XsCall *before = NULL;
    for (XsCall *call; (call = before ? before->next : queue->dependent.first);) {
        if (could_run(queue, (XsBatch *)call)) {
            admit(queue, (XsBatch *)call, before);
            looks = XS_MAX(looks, LOOKS_PER_NUDGE);
        } else if (queue->setup.out_of_order && looks-- > 0) {
            before = call;
        } else {
            break;
        }
    }
    if (!queue->events->watch && queue->dependent.first) look_again_by(queue, xs_now_ns() + XS_MS);
}
