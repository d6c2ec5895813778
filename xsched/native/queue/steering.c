/* What a program or a platform may tell a queue, and ask of it. */
#include "queue.h"

bool xs_queue_suspend(XsQueue *queue, bool suspended) {
    /* Such a queue could be held only by blocking a thread, perhaps the one that is to resume it.
     */
    if (suspended && queue->events && !queue->setup.manners.takes_gates) return false;
    XS_LOCKED(&queue->lock);
    if (!is_scheduled(queue)) return !suspended;
    xs_engine_suspend(queue->engine, suspended);
    queue->offer.allowance_ns = 0;
    /* The caller counts on the stop having been made, so it can't be left to another thread. */
    bool may_wait = !xs_driver_depth || queue->setup.is_nested;
    while (suspended && may_wait && (queue->is_deciding || xs_is_mid_window(queue)))
        xs_sleep(queue, &queue->progress, XS_FOREVER);
    xs_step(queue);
    return true;
}

int xs_queue_set_level(XsQueue *queue, int level) {
    return xs_engine_set_level(queue->engine, level);
}

void xs_queue_set_limits(XsQueue *queue, uint32_t threshold, uint32_t window_size) {
    XS_LOCKED(&queue->lock);
    queue->offer.allowance_ns = 0;
    xs_engine_set_limits(queue->engine, threshold, window_size);
}

bool xs_queue_hint(XsQueue *queue, XsHint hint, int64_t value) {
    return xs_engine_hint(queue->engine, hint, value);
}

void xs_queue_stand_aside(XsQueue *queue, bool aside) {
    XS_LOCKED(&queue->lock);
    queue->is_aside = aside;
    xs_engine_set_blocked(queue->engine, aside || queue->is_stuck);
}

XsOutlook xs_queue_outlook(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    if (is_scheduled(queue)) return xs_engine_outlook(queue->engine);
    return (XsOutlook){.level = 1, .window_ns = XS_FOREVER / 4};
}

int xs_queue_level(XsQueue *queue) { return xs_engine_level(queue->engine); }
uint64_t xs_queue_id(XsQueue *queue) { return xs_engine_id(queue->engine); }
void *xs_queue_data(XsQueue *queue) { return queue->setup.data; }
void xs_queue_note_frame(XsQueue *queue) { xs_engine_note_frame(queue->engine); }
void xs_queue_expect_work(XsQueue *queue) { xs_engine_expect_work(queue->engine); }

uint64_t xs_queue_estimate_ns(XsQueue *queue, XsCommand command) {
    return xs_engine_estimate_ns(queue->engine, command);
}

void xs_queue_count_launch(XsQueue *queue, const char *why_whole) {
    xs_engine_count_launch(queue->engine, why_whole);
}
