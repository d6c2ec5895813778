/* Puts a queue together from its parts, and ends it. */
#include "queue.h"

static XsEngine *create_engine(const XsQueueSetup *setup, const XsFinish *finish) {
    const XsDriver *driver = setup->driver;
    return xs_engine_create(&(XsEngineConfig){
        .platform = setup->platform,
        .device = *setup->device.text ? setup->device.text : setup->platform,
        .socket = setup->socket,
        .is_nested = setup->is_nested,
        .driver_priority = setup->driver_priority,
        .max_level = setup->max_level,
        .default_level = setup->default_level,
        .fixed_level = setup->fixed_level,
        .preempts_from = setup->level_2 == XS_PREEMPT_BY_DRIVER ? 2 : 3,
        .stops_anywhere = setup->level_3 == XS_PREEMPT_BY_PARKING,
        .varies_windows = setup->cuts_ahead,
        .depth = driver->waits_by_ticket ? 2 : finish->depth,
        .whole_windows = driver->launches_apart,
        .unbounded = driver->one_at_a_time,
    });
}

XsQueue *xs_queue_assemble(const XsQueueSetup *setup, const XsFinish *finish,
                           const XsPreempt *level_2, const XsPreempt *level_3) {
    XsQueue *queue = malloc(sizeof *queue);
    if (!queue) return NULL;
    *queue = (XsQueue){
        .setup = *setup,
        .driver = setup->driver,
        .finish = finish,
        .preempt = {level_2, level_3},
        .references = 1,
        .forks = xs_forks(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .elders = TAILQ_HEAD_INITIALIZER(queue->elders),
        .overtaking.due.groups = TAILQ_HEAD_INITIALIZER(queue->overtaking.due.groups),
        .overtaking.sweep_ns = XS_FOREVER,
        .look_again_ns = XS_FOREVER,
        .crew.trusted_since_ns = xs_now_ns(),
    };
    if (xs_outcomes_init(&queue->outcomes) && (queue->engine = create_engine(setup, finish))) {
        xs_follow_whereabouts(queue);
        return queue;
    }
    xs_outcomes_free(&queue->outcomes);
    free(queue);
    return NULL;
}

void xs_queue_retire(XsQueue *queue) {
    xs_hide(queue);
    XS_LOCKED(&queue->lock);
    if (queue->life == XS_OPEN) queue->life = XS_RELEASED;
    xs_step(queue);
}

void xs_queue_close(XsQueue *queue) {
    xs_queue_wait_ended(queue, XS_ALL, NULL);
    xs_queue_retire(queue);
    lock(queue);
    for (; queue->life == XS_RELEASED || queue->in_driver; xs_step(queue))
        xs_sleep(queue, &queue->progress, xs_now_ns() + XS_MS);
    queue->life = XS_CLOSED;
    unlock(queue);
    xs_unregister(queue);
}

void xs_queue_abandon(XsQueue *queue, uint64_t until_ns) {
    lock(queue);
    xs_stop_scheduling(queue, NULL);
    xs_step(queue);
    unlock(queue);
    xs_queue_wait_launched(queue, XS_ALL, NULL);
    XS_LOCKED(&queue->lock);
    while (queue->in_driver && xs_now_ns() < until_ns)
        xs_sleep(queue, &queue->progress, xs_now_ns() + XS_MS);
}
