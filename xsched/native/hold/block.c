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

/* NULL if the queue is not scheduled, or memory runs out. */
static XsGroup *add_group(XsQueue *queue, XsCommand command, bool keeps_order) {
    XsGroup *previous = queue->newest, *group = NULL;
    if (is_scheduled(queue))
        group = xs_group_create(sizeof(XsEventGroup), &xs_hold_by_blocking, command);
    if (!group) return NULL;
    group->ns = xs_engine_estimate_ns(queue->engine, command);
    if (keeps_order && queue->waiting.first) group->admit = admit_at_once;
    xs_group_add(queue, group);
    xs_seal_previous(queue, previous);
    return group;
}

static void go_unscheduled(XsQueue *queue, bool keeps_order) {
    xs_stop_scheduling(queue, "out of memory");
    xs_step(queue);
    while (queue->launching || queue->held.first || (keeps_order && queue->waiting.first))
        xs_sleep(queue, &queue->progress, XS_FOREVER);
    queue->launching = ++queue->serial;
}

static void await_turn(XsQueue *queue, XsCommand command, bool keeps_order) {
    XsGroup *group = add_group(queue, command, keeps_order);
    if (group)
        xs_block_until_turn(queue, group);
    else
        go_unscheduled(queue, keeps_order);
}

uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command) {
    XS_LOCKED(&queue->lock);
    await_turn(queue, command, true);
    xs_driver_depth++;
    return queue->launching;
}

/* The turn may have come meanwhile. Then the command ends unseen, so that it is not timed. */
static void withdraw(XsQueue *queue, XsGroup *group) {
    if (queue->launching_group != group) {
        xs_drop_held(queue);
        return xs_step(queue);
    }
    xs_note_number_ended(queue, group->last_number, false);
    xs_end_launch(queue, (XsOutcome){.status = queue->driver->ok});
}

bool xs_await_turn_while(XsQueue *queue, XsCommand command, bool (*goes_on)(void *), void *data) {
    XS_LOCKED(&queue->lock);
    XsGroup *group = add_group(queue, command, true);
    if (group)
        xs_step(queue);
    else
        go_unscheduled(queue, true);
    while (queue->launching_group != group) {
        unlock(queue);
        bool is_wanted = goes_on(data);
        lock(queue);
        if (!is_wanted) return withdraw(queue, group), false;
        if (queue->launching_group != group)
            xs_sleep_until_released(queue, group->first_serial, xs_now_ns() + XS_LOOK_NS);
    }
    xs_driver_depth++;
    return true;
}

void xs_block_for_rank(XsQueue *queue) {
    await_turn(queue, (XsCommand){0}, false);
    xs_end_launch(queue, (XsOutcome){.status = queue->driver->ok});
}
