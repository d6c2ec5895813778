/* Keeps a queue's lists of groups in step with its engine. */
#include "queue.h"

/* Bounds the harm when a kind of command suddenly takes far longer than it did. */
enum { MOST_IN_GROUP = 512 };

_Thread_local int xs_driver_depth, xs_callback_depth;
static _Thread_local int thread_priority = XS_NO_PRIORITY;

bool xs_inside_driver(void) { return xs_driver_depth; }

int xs_set_thread_priority(int priority) {
    int previous = thread_priority;
    thread_priority = priority;
    return previous;
}

XsCommand xs_sized_command(uint64_t kind, uint64_t units) {
    return (XsCommand){.key = kind * 67 + __builtin_clzll(units | 1), .units = units};
}

void xs_stop_scheduling(XsQueue *queue, const char *lack) {
    if (!is_scheduled(queue)) return;
    queue->life = XS_UNSCHEDULED;
    queue->newest = NULL;
    queue->has_news = true;
    xs_engine_suspend(queue->engine, true); /* so that it holds nobody back */
    if (lack) xs_fall_back(XS_FALLBACK_NO_RESOURCES, "%s, so a queue runs unscheduled", lack);
}

/* ---- Adding ---- */

void xs_group_move(XsGroupList *to, XsGroup *group, XsGroupState state) {
    group->state = state;
    group->previous = to->last;
    group->next = NULL;
    *(to->last ? &to->last->next : &to->first) = group;
    to->last = group;
    to->count++;
}

void xs_group_remove(XsGroupList *list, XsGroup *group) {
    *(group->previous ? &group->previous->next : &list->first) = group->next;
    *(group->next ? &group->next->previous : &list->last) = group->previous;
    list->count--;
}

XsGroup *xs_group_pop(XsGroupList *list) {
    XsGroup *group = list->first;
    xs_group_remove(list, group);
    return group;
}

XsGroup *xs_group_create(size_t size, const XsHold *hold, XsCommand command) {
    XS_KEEP_ERRNO;
    XsGroup *group = calloc(1, size);
    if (!group) return NULL;
    group->hold = hold;
    group->command = command;
    group->work = (XsSlice){&group->command, 1, true};
    group->priority = thread_priority;
    return group;
}

static uint64_t submit(XsQueue *queue, XsCommand command, int priority) {
    if (is_scheduled(queue) && !xs_engine_submit(queue->engine, command, priority))
        xs_stop_scheduling(queue, "out of memory");
    if (command.follows && queue->allowed == queue->submitted) queue->allowed++;
    return ++queue->submitted;
}

static void add_to_held(XsQueue *queue, XsGroup *group) {
    XsGroup *last;
    while ((last = TAILQ_LAST(&queue->elders, XsElders)) &&
           last->first_serial > group->first_serial)
        TAILQ_REMOVE(&queue->elders, last, among_elders);
    TAILQ_INSERT_TAIL(&queue->elders, group, among_elders);
    xs_group_move(&queue->held, group, XS_HELD);
}

void xs_group_admit(XsQueue *queue, XsGroup *group) {
    for (uint32_t i = 0; i < group->work.count; i++)
        group->last_number = submit(queue, group->work.commands[i], group->priority);
    add_to_held(queue, group);
}

void xs_release_next(XsQueue *queue) {
    XsGroup *group = xs_group_pop(&queue->held);
    if (group == TAILQ_FIRST(&queue->elders)) TAILQ_REMOVE(&queue->elders, group, among_elders);
    if (group == queue->last_waived) queue->last_waived = NULL;
    xs_group_move(&queue->in_flight, group, XS_IN_FLIGHT);
    if (group->hold->release) group->hold->release(queue, group);
}

void xs_group_add(XsQueue *queue, XsGroup *group) {
    group->first_serial = group->last_serial = ++queue->serial;
    queue->newest = group;
    if (!group->command.follows || group->admit) queue->offer.allowance_ns = 0;
    if (group->admit && queue->setup.out_of_order) xs_make_due(queue, group);
    if (group->admit) return xs_group_move(&queue->waiting, group, XS_WAITING);
    xs_group_admit(queue, group);
    /* It need not wait for the loop if it may go already, and nothing is ahead of it. */
    if (group->command.follows && group == queue->held.first && !queue->launching &&
        group->last_number <= queue->allowed)
        xs_release_next(queue);
}

XsGroup *xs_group_join(XsQueue *queue, XsCommand command, uint64_t ns) {
    XsGroup *group = queue->newest;
    if (!group || !group->is_open || group->last_serial - group->first_serial >= MOST_IN_GROUP ||
        (group->state == XS_IN_FLIGHT && group->ns + ns > queue->offer.window_ns))
        return NULL;
    command.follows = true;
    group->last_number = submit(queue, command, thread_priority);
    group->last_serial = ++queue->serial;
    group->ns += ns;
    group->is_untimed |= !ns;
    return group;
}

void xs_drop_held(XsQueue *queue) {
    xs_engine_drop(queue->engine);
    queue->submitted = queue->allowed;
    XsGroupList all = queue->held;
    queue->held = (XsGroupList){0};
    TAILQ_INIT(&queue->elders);
    queue->last_waived = NULL;
    while (all.first && all.first->last_number <= queue->allowed)
        add_to_held(queue, xs_group_pop(&all));
    if (all.first) queue->newest = NULL;
    for (XsGroup *group; all.first; free(group)) {
        group = xs_group_pop(&all);
        if (group->hold->forget) group->hold->forget(queue, group);
    }
}

void xs_begin_launch(XsQueue *queue, XsGroup *group) {
    queue->launching = group->last_serial;
    queue->launching_group = group;
    group->is_in_call = true;
}

/* Asking the engine about each of a stream of tiny commands would slow it by a tenth. */
bool xs_may_launch(XsQueue *queue, XsCommand command, uint64_t ns, bool overfills) {
    if (is_within_offer(queue, ns)) {
        queue->offer.allowance_ns -= ns;
        return true;
    }
    queue->offer = xs_engine_offer(queue->engine, command, overfills);
    return queue->offer.allowance_ns;
}

/* ---- Asking ---- */

uint64_t xs_oldest_held(XsQueue *queue) {
    uint64_t oldest = queue->launching ? queue->launching : queue->serial + 1;
    if (queue->waiting.first) oldest = XS_MIN(oldest, queue->waiting.first->first_serial);
    if (queue->held.first) oldest = XS_MIN(oldest, TAILQ_FIRST(&queue->elders)->first_serial);
    return oldest;
}

/* Where a group has several serials, each is one of the engine's commands. */
uint64_t xs_oldest_unfinished(XsQueue *queue) {
    XsGroup *group = queue->in_flight.first;
    while (group && group->last_number <= queue->completed) group = group->next;
    if (!group) return xs_oldest_held(queue);
    uint64_t later = group->last_number - queue->completed - 1;
    uint64_t serial = group->last_serial - XS_MIN(later, group->last_serial - group->first_serial);
    return XS_MIN(serial, xs_oldest_held(queue));
}

/* ---- Ends ---- */

void xs_set_stuck(XsQueue *queue, bool is_stuck) {
    if (is_stuck != queue->is_stuck)
        xs_engine_set_blocked(queue->engine, is_stuck || queue->is_aside);
    queue->is_stuck = is_stuck;
}

void xs_note_number_ended(XsQueue *queue, uint64_t number, bool was_seen) {
    if (number <= queue->completed) return;
    queue->completed = number;
    queue->offer.allowance_ns = 0;
    xs_engine_completed(queue->engine, number, was_seen && !queue->is_stuck);
    xs_set_stuck(queue, false);
    if (queue->short_launches) xs_engine_count_short_launches(queue->engine, queue->short_launches);
    queue->short_launches = 0;
}

void xs_note_serial_ended(XsQueue *queue, uint64_t serial) {
    if (queue->launching) serial = XS_MIN(serial, queue->launching - 1);
    uint64_t number = 0;
    for (XsGroup *group = queue->in_flight.first; group && group->first_serial <= serial;
         group = group->next) {
        uint64_t later = group->last_serial - XS_MIN(serial, group->last_serial);
        number = group->last_number - XS_MIN(later, group->last_number);
    }
    xs_note_number_ended(queue, number, true);
}
