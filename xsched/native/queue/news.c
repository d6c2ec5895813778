/* Wakes the queues that wait for something outside themselves, such as another queue's command. */
#include "queue.h"

#include <xsched/shim/events.h>

static XsQueue *listeners; /* under xs_tables_lock, and read without it to see if there are any */

/* The events that have ended of late, under xs_tables_lock. They are only compared, never used. */
enum { LOGGED = 1024 };
static const void *ended[LOGGED];
static uint64_t ends;

void xs_await_news(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    if (queue->awaits_news) return;
    queue->awaits_news = true;
    queue->next_for_news = listeners;
    __atomic_store_n(&listeners, queue, __ATOMIC_SEQ_CST);
}

void xs_spread_news(void) {
    if (!__atomic_load_n(&listeners, __ATOMIC_SEQ_CST)) return;
    XS_LOCKED(&xs_tables_lock);
    for (XsQueue *queue = listeners; queue; queue = queue->next_for_news) {
        queue->awaits_news = false;
        if (queue->forks == xs_forks()) xs_engine_rouse(queue->engine);
    }
    XS_STORE(listeners, NULL);
}

void xs_event_ended(const void *event) {
    XS_LOCKED(&xs_tables_lock);
    ended[ends++ % LOGGED] = event;
    xs_spread_news();
}

bool xs_next_ended_event(uint64_t *place, const void **event) {
    XS_LOCKED(&xs_tables_lock);
    if (*place == ends) return false;
    bool has_missed_some = ends - *place > LOGGED;
    *event = has_missed_some ? NULL : ended[*place % LOGGED];
    *place = has_missed_some ? ends : *place + 1;
    return true;
}

void xs_forget_news(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    if (!queue->awaits_news) return;
    XsQueue **link = &listeners;
    while (*link != queue) link = &(*link)->next_for_news;
    XS_STORE(*link, queue->next_for_news);
}
