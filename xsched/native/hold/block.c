/* Holds a command by blocking its caller. */
#include "hold.h"

const XsHold xs_hold_by_blocking = {.release = xs_begin_launch};

void xs_block_until_turn(XsQueue *queue, XsGroup *group) {
    xs_hurry(queue, group->first_serial);
    xs_step(queue);
    while (queue->launching_group != group)
        xs_sleep_until_released(queue, group->first_serial, XS_FOREVER);
}

static XsGroup *admit_at_once(XsQueue *queue, XsGroup *group) { return group; }

static void await_turn(XsQueue *queue, XsCommand command, bool keeps_order) {
    XsGroup *previous = queue->newest, *group = NULL;
    if (is_scheduled(queue))
        group = xs_group_create(sizeof(XsEventGroup), &xs_hold_by_blocking, command);
    if (group) {
        group->ns = xs_engine_estimate_ns(queue->engine, command);
        if (keeps_order && queue->waiting.first) group->admit = admit_at_once;
        xs_group_add(queue, group);
        xs_seal_previous(queue, previous);
        return xs_block_until_turn(queue, group);
    }
    xs_stop_scheduling(queue, "out of memory");
    xs_step(queue);
    while (queue->launching || queue->held.first || (keeps_order && queue->waiting.first))
        xs_sleep(queue, &queue->progress, XS_FOREVER);
    queue->launching = ++queue->serial;
}

uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command) {
    XS_LOCKED(&queue->lock);
    await_turn(queue, command, true);
    xs_driver_depth++;
    return queue->launching;
}

void xs_block_for_rank(XsQueue *queue) {
    await_turn(queue, (XsCommand){0}, false);
    xs_end_launch(queue, (XsOutcome){.status = queue->driver->ok});
}
