/* A launch that may go at once, and is made on its caller's thread. */
#include "queue.h"

static const XsHold NOT_HELD = {0};

void xs_seal_previous(XsQueue *queue, XsGroup *previous) {
    if (!previous || !previous->is_open) return;
    previous->is_open = false;
    /* If another thread is launching it, that one sees that it is no longer open. */
    if (queue->finish->seal && !previous->is_in_call) queue->finish->seal(queue, previous);
}

static void begin_at_once(XsQueue *queue, XsCommand command, uint64_t ns) {
    XsGroup *previous = queue->newest, *group = xs_group_join(queue, command, ns);
    if (group) return xs_begin_launch(queue, group);
    /* Should a rival arrive just now, this command still goes, as it would have a moment ago. */
    command.follows = true;
    if (!(group = xs_group_create(sizeof *group, &NOT_HELD, command)))
        return xs_stop_scheduling(queue, "out of memory");
    group->ns = ns;
    group->is_untimed = !ns;
    group->is_open = true;
    xs_group_add(queue, group);
    xs_begin_launch(queue, group);
    xs_seal_previous(queue, previous);
}

uint64_t xs_queue_try_turn(XsQueue *queue, XsCommand command, bool could_hold) {
    uint64_t ns = xs_engine_estimate_ns(queue->engine, command);
    XS_LOCKED(&queue->lock);
    if (queue->launching || queue->held.first || queue->waiting.first) return 0;
    if (is_scheduled(queue)) {
        if (!xs_may_launch(queue, command, ns, !could_hold)) return 0;
        begin_at_once(queue, command, ns);
    }
    if (!queue->launching) {
        queue->launching = ++queue->serial;
        queue->newest = NULL;
    }
    xs_driver_depth++;
    return queue->launching;
}

void xs_end_launch(XsQueue *queue, XsOutcome outcome) {
    const XsDriver *driver = queue->driver;
    XsGroup *group = queue->launching_group;
    uint64_t serial = queue->launching;
    bool was_accepted = outcome.status == driver->ok;
    if (group && queue->finish->launched) queue->finish->launched(queue, group, was_accepted);
    if (driver->has_tickets) xs_tickets_add(&queue->outcomes, serial, outcome, driver->ok);
    if (was_accepted && driver->one_at_a_time) xs_note_serial_ended(queue, serial - 1);
    if (group) group->is_in_call = false;
    queue->launching = 0;
    queue->launching_group = NULL;
    /* A command that has only joined its group changes nothing that the loop would act on. */
    bool is_routine = group && group->is_open && serial > group->first_serial &&
                      group->last_number > queue->completed;
    if (is_routine) return xs_announce(queue);
    xs_step(queue);
    xs_spread_news();
}

void xs_queue_end_turn(XsQueue *queue, XsOutcome outcome) {
    xs_driver_depth--;
    XS_LOCKED(&queue->lock);
    xs_end_launch(queue, outcome);
}
