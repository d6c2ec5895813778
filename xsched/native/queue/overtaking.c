/* Finds the waiting groups of an out-of-order queue that may be able to go before the oldest.
 *
 * There may be far too many to look at each time. So each is filed under the event that it waits
 * for, and becomes *due* for a look when that ends. Where we can't tell which event has ended, all
 * become due, which is a *sweep*. */
#include "queue.h"

/* A look takes about a tenth of this, so sweeps on a timer take little of a core. */
#define SWEEP_NS_PER_GROUP (2 * XS_US)

static void unfile(XsQueue *queue, XsGroup *group) {
    XsGroupFile *file = group->file;
    if (!file) return;
    TAILQ_REMOVE(&file->groups, group, in_file);
    group->file = NULL;
    if (!file->event || !TAILQ_EMPTY(&file->groups)) return;
    xs_map_remove(&queue->overtaking.files, file->event);
    free(file);
}

static void move_to(XsQueue *queue, XsGroup *group, XsGroupFile *file) {
    if (group->file == file) return;
    unfile(queue, group);
    if ((group->file = file)) TAILQ_INSERT_TAIL(&file->groups, group, in_file);
}

/* NULL if memory runs out. Then only a sweep finds the group. */
static XsGroupFile *file_for(XsQueue *queue, const void *event) {
    XsGroupFile *file = xs_map_get(&queue->overtaking.files, event);
    if (file || !(file = malloc(sizeof *file))) return file;
    *file = (XsGroupFile){TAILQ_HEAD_INITIALIZER(file->groups), event};
    if (xs_map_put(&queue->overtaking.files, event, file)) return file;
    free(file);
    return NULL;
}

void xs_make_due(XsQueue *queue, XsGroup *group) { move_to(queue, group, &queue->overtaking.due); }

static void make_file_due(XsQueue *queue, const void *event) {
    for (XsGroupFile *file; (file = xs_map_get(&queue->overtaking.files, event));)
        xs_make_due(queue, TAILQ_FIRST(&file->groups));
}

static void sweep(XsQueue *queue) {
    for (XsGroup *group = queue->waiting.first; group; group = group->next)
        xs_make_due(queue, group);
    queue->overtaking.sweep_ns = XS_FOREVER;
}

void xs_refile(XsQueue *queue, XsGroup *group) {
    bool is_waiting = group->state == XS_WAITING;
    move_to(queue, group, is_waiting && group->needs ? file_for(queue, group->needs) : NULL);
    if (!is_waiting && group->marker) make_file_due(queue, group->marker);
}

bool xs_has_file_for(XsQueue *queue, const void *event) {
    return xs_map_get(&queue->overtaking.files, event);
}

void xs_look_at_all_within(XsQueue *queue, uint64_t ns) {
    uint64_t now = xs_now_ns(), *sweep_ns = &queue->overtaking.sweep_ns;
    if (!queue->setup.out_of_order) return look_again_by(queue, now + ns);
    *sweep_ns = XS_MIN(*sweep_ns, now + XS_MAX(ns, queue->waiting.count * SWEEP_NS_PER_GROUP));
    look_again_by(queue, *sweep_ns);
}

void xs_find_due(XsQueue *queue) {
    bool sweeps = xs_now_ns() >= queue->overtaking.sweep_ns;
    for (const void *event; xs_next_ended_event(&queue->overtaking.ends_seen, &event);) {
        if (event) make_file_due(queue, event);
        sweeps |= !event;
    }
    if (sweeps) sweep(queue);
}
