/* Wakes the queues that wait for something outside themselves, such as another queue's command. */
#include "queue.h"

#include <limits.h>
#include <xsched/shim/events.h>

static XsQueue *listeners; /* under xs_tables_lock, and read without it to see if there are any */
static uint64_t count;

void xs_await_news(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    if (queue->awaits_news) return;
    queue->awaits_news = true;
    queue->next_for_news = listeners;
    __atomic_store_n(&listeners, queue, __ATOMIC_SEQ_CST);
}

uint64_t xs_news_count(void) { return __atomic_load_n(&count, __ATOMIC_SEQ_CST); }

void xs_spread_news(int looks) {
    if (!__atomic_load_n(&listeners, __ATOMIC_SEQ_CST)) return;
    XS_LOCKED(&xs_tables_lock);
    for (XsQueue *queue = listeners; queue; queue = queue->next_for_news) {
        queue->awaits_news = false;
        __atomic_fetch_or(&queue->looks, looks, __ATOMIC_SEQ_CST);
        if (queue->forks == xs_forks()) xs_engine_rouse(queue->engine);
    }
    __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST);
    XS_STORE(listeners, NULL);
}

void xs_event_ended(void) { xs_spread_news(INT_MAX); }

void xs_forget_news(XsQueue *queue) {
    XS_LOCKED(&xs_tables_lock);
    if (!queue->awaits_news) return;
    XsQueue **link = &listeners;
    while (*link != queue) link = &(*link)->next_for_news;
    XS_STORE(*link, queue->next_for_news);
}
