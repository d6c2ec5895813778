/* Holds all of a process's queues on a device while its memory is away. See swap/swap.h. */
#include "queue.h"

/* Under xs_tables_lock. Unlike the registry, it has the queues that no shim looks up. */
static LIST_HEAD(, XsQueue) all;

static bool is_on(XsQueue *queue, const XsOwnAccount *account) {
    const XsQueueSetup *setup = &queue->setup;
    return queue->forks == xs_forks() && !setup->is_nested &&
           strcmp(*setup->device.text ? setup->device.text : setup->platform, account->device) == 0;
}

void xs_follow_whereabouts(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    LIST_INSERT_HEAD(&all, queue, neighbours);
    for (XsOwnAccount *account = xs_accounts_first(); account; account = account->next)
        if (account->where && is_on(queue, account))
            xs_engine_set_whereabouts(queue->engine, account->where, &account->news);
}

/* One that has lost its last reference is about to be freed. */
static bool try_retain(XsQueue *queue) {
    unsigned seen = XS_LOAD(queue->references);
    while (seen && !__atomic_compare_exchange_n(&queue->references, &seen, seen + 1, true,
                                                __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
    }
    return seen;
}

/* Releases `last`, and retains the next. */
static XsQueue *next_on(const XsOwnAccount *account, XsQueue *last) {
    pthread_mutex_lock(&xs_tables_lock);
    XsQueue *queue = last ? LIST_NEXT(last, neighbours) : LIST_FIRST(&all);
    while (queue && !(is_on(queue, account) && try_retain(queue)))
        queue = LIST_NEXT(queue, neighbours);
    pthread_mutex_unlock(&xs_tables_lock);
    if (last) xs_queue_release(last);
    return queue;
}

void xs_queues_set_whereabouts(XsOwnAccount *account, XsWhereabouts where) {
    pthread_mutex_lock(&xs_tables_lock);
    account->where = where;
    pthread_mutex_unlock(&xs_tables_lock);
    for (XsQueue *queue = NULL; (queue = next_on(account, queue));) {
        XS_LOCKED(&queue->lock);
        xs_engine_set_whereabouts(queue->engine, where, &account->news);
        queue->offer.allowance_ns = 0;
        if (has_work(queue)) xs_step(queue);
    }
}

XsActivity xs_queues_activity(XsOwnAccount *account) {
    XsActivity activity = {0};
    for (XsQueue *queue = NULL; (queue = next_on(account, queue));) {
        XS_LOCKED(&queue->lock);
        if (queue->life == XS_CLOSED) continue;
        /* We cannot tell when such a queue's work ends, so the memory is wanted for good. */
        bool is_unseen = !is_scheduled(queue);
        /* What has the engine's leave is as good as in flight. */
        bool has_in_flight = queue->launching || queue->completed < queue->allowed;
        activity.has_in_flight |= has_in_flight && !is_unseen;
        activity.is_stuck |= queue->is_stuck;
        activity.has_work |= is_unseen ? queue->serial > 0
                                       : queue->completed < queue->submitted &&
                                             !xs_engine_is_suspended(queue->engine);
        activity.serials += queue->serial;
    }
    return activity;
}
