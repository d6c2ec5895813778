/* The one loop between the engine and a driver. Any thread runs it when it has news. */
#include "queue.h"

/* Work that runs for this long without an end may be waiting for what we hold, in a way that we
 * cannot see, such as a flag in shared memory. Few real kernels are longer. */
#define STALLED_NS (10000 * XS_MS)
#define STALL_LOOK_NS (500 * XS_MS)

static void retire(XsQueue *queue) {
    uint64_t number = 0;
    for (XsGroup *group; (group = queue->in_flight.first) && !group->is_in_call;) {
        bool has_ended = group->last_number <= queue->completed ||
                         (queue->finish->has_ended && queue->finish->has_ended(queue, group));
        if (!has_ended || group->is_in_call) break;
        if (group == queue->newest) queue->newest = NULL;
        number = group->last_number;
        xs_group_move(&queue->ended, xs_group_pop(&queue->in_flight), XS_ENDED);
    }
    xs_note_number_ended(queue, number, true);
}

/* Returns whether the group, or a slice of it, was admitted. */
static bool look_at(XsQueue *queue, XsGroup *group) {
    XsGroup *ready = group->admit(queue, group);
    if (ready == group) xs_group_remove(&queue->waiting, group);
    if (ready) xs_group_admit(queue, ready);
    if (queue->setup.out_of_order) xs_refile(queue, group);
    return ready;
}

static void admit(XsQueue *queue) {
    while (queue->waiting.first && look_at(queue, queue->waiting.first)) continue;
    /* The look at the oldest has asked for news, so whatever ends after this runs the loop. */
    if (queue->setup.out_of_order) xs_find_due(queue);
    for (XsGroup *group; (group = TAILQ_FIRST(&queue->overtaking.due.groups));)
        look_at(queue, group);
    if (!queue->waiting.first) xs_engine_waits_for(queue->engine, NULL);
}

/* Bounding the work in flight is for the sake of a rival. The program would notice it if a caller
 * is blocked by it, or if a held command could have overtaken. So then it is given up, where there
 * is no rival, or where the work in flight may be waiting for what we hold. */
static void waive_room_if_noticed(XsQueue *queue) {
    uint64_t noticed = queue->setup.out_of_order ? queue->serial : XS_LOAD(queue->hurried);
    if (!queue->held.first || queue->held.first->first_serial > noticed) return;
    if (!queue->is_stuck && xs_engine_is_bounded(queue->engine) &&
        xs_engine_running_ns(queue->engine) < STALLED_NS)
        return look_again_by(queue, xs_now_ns() + STALL_LOOK_NS);
    XsGroup *last = queue->last_waived ?: queue->held.first;
    while (last->next && last->next->first_serial <= noticed) last = last->next;
    queue->last_waived = last;
    xs_engine_waive_room(queue->engine, last->last_number);
}

static void lose_patience(XsQueue *queue) {
    uint64_t patience_ns = queue->driver->patience_ms * XS_MS, now = xs_now_ns();
    if (now >= queue->patience_ends_ns) {
        xs_engine_let_overdue_go(queue->engine, patience_ns);
        queue->patience_ends_ns = now + patience_ns / 2;
    }
    look_again_by(queue, queue->patience_ends_ns);
}

static void control(XsQueue *queue, XsControl control) {
    static const XsStop AFTER[] = {
        [XS_DEACTIVATE] = XS_DEACTIVATED,
        [XS_REACTIVATE] = XS_NOT_STOPPED,
        [XS_INTERRUPT] = XS_INTERRUPTED,
        [XS_RESTORE] = XS_DEACTIVATED,
    };
    const XsPreempt *part = queue->preempt[control == XS_INTERRUPT || control == XS_RESTORE];
    queue->stop = AFTER[control];
    queue->offer.allowance_ns = 0;
    if (part->control) part->control(queue, control);
}

static bool may_go(XsQueue *queue, XsGroup *group) {
    return group && (group->last_number <= queue->allowed || !is_scheduled(queue));
}

bool xs_is_mid_window(XsQueue *queue) {
    return queue->driver->launches_apart && (queue->launching || may_go(queue, queue->held.first));
}

static void act(XsQueue *queue) {
    while (is_scheduled(queue) && !xs_is_mid_window(queue)) {
        XsAction action = xs_engine_next_action(queue->engine);
        queue->allowed = action.through;
        if (action.kind == XS_DO_NOTHING) return;
        if (action.kind == XS_DO_CONTROL) control(queue, action.control);
    }
    if (is_scheduled(queue)) return;
    if (queue->stop == XS_INTERRUPTED) control(queue, XS_RESTORE);
    if (queue->stop == XS_DEACTIVATED) control(queue, XS_REACTIVATE);
}

static void follow(XsQueue *queue) {
    bool is_halted = false;
    for (int i = 0; i < 2; i++)
        if (queue->preempt[i]->follow) is_halted |= queue->preempt[i]->follow(queue);
    is_halted = is_halted && queue->in_flight.first;
    if (is_halted != queue->is_halted) xs_engine_set_halted(queue->engine, is_halted);
    queue->is_halted = is_halted;
}

void xs_discard(XsQueue *queue) {
    if (queue->setup.is_single_threaded && xs_on_own_thread()) return;
    while (queue->ended.first && queue->ended.first != queue->awaited) {
        XsGroup *group = xs_group_pop(&queue->ended);
        if (queue->finish->forget) queue->finish->forget(queue, group);
        if (group->hold->forget) group->hold->forget(queue, group);
        free(group);
    }
}

void xs_decide(XsQueue *queue) {
    queue->has_news = true;
    if (queue->is_deciding || queue->life == XS_CLOSED) return;
    queue->is_deciding = true;
    while (queue->has_news) {
        queue->has_news = false;
        queue->look_again_ns = XS_FOREVER;
        XsGroup *oldest = queue->in_flight.first;
        retire(queue);
        bool has_retired = oldest != queue->in_flight.first;
        if (queue->waiting.first) admit(queue);
        waive_room_if_noticed(queue);
        if (queue->driver->patience_ms && queue->in_flight.first) lose_patience(queue);
        act(queue);
        while (!queue->launching && may_go(queue, queue->held.first)) xs_release_next(queue);
        follow(queue);
        /* These come last, since the device may have been waiting for its next command. */
        if (has_retired) xs_spread_news();
        xs_discard(queue);
    }
    queue->is_deciding = false;
    if (xs_checks_invariants) xs_check(queue);
}
