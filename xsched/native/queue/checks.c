/* What is true of a queue after each run of its loop. It is looked at only under XSCHED_CHECKS=1,
 * which the tests set: we never abort someone else's program. */
#include "queue.h"

#include <assert.h>

/* Far enough to find a fault, and short enough to keep a deep backlog linear. */
enum { MOST_CHECKED = 16 };

bool xs_checks_invariants;

__attribute__((constructor)) static void read_setting(void) {
    xs_checks_invariants = xs_setting("XSCHED_CHECKS", 0, 1, 0);
}

/* Returns the last number seen. */
static uint64_t check_list(XsQueue *queue, XsGroupList list, XsGroupState state, uint64_t number) {
    int count = 0;
    for (XsGroup *group = list.first; group && count++ < MOST_CHECKED; group = group->next) {
        /* 1. A group's state names its list. */
        assert(group->state == state && (group->next || group == list.last));
        /* 2. Its serials have been given out. */
        assert(0 < group->first_serial && group->first_serial <= group->last_serial &&
               group->last_serial <= queue->serial);
        /* 3. Only a waiting group lacks a number, and the lists are in the order of the numbers. */
        assert(state == XS_WAITING ? !group->last_number : group->last_number > number);
        number = XS_MAX(number, group->last_number);
        /* 4. No held group is older than the first of the elders, which is held too. */
        XsGroup *eldest = TAILQ_FIRST(&queue->elders);
        assert(eldest ? eldest->state == XS_HELD : !queue->held.first);
        assert(state != XS_HELD || eldest->first_serial <= group->first_serial);
    }
    return number;
}

void xs_check(XsQueue *queue) {
    check_list(queue, queue->waiting, XS_WAITING, 0);
    uint64_t number = check_list(queue, queue->ended, XS_ENDED, 0);
    number = check_list(queue, queue->in_flight, XS_IN_FLIGHT, number);
    check_list(queue, queue->held, XS_HELD, number);
    assert(!queue->last_waived || queue->last_waived->state == XS_HELD);
    /* 5. One launch is made at a time, of a group that is in flight. */
    XsGroup *launching = queue->launching_group;
    assert(!launching || (queue->launching && launching->state == XS_IN_FLIGHT));
    assert(!queue->errand || queue->errand == launching);
    /* 6. The newest group has the newest serial, and has not ended. */
    assert(!queue->newest ||
           (queue->newest->last_serial == queue->serial && queue->newest->state != XS_ENDED));
    /* 7. A queue that is not scheduled stops nothing. */
    if (!is_scheduled(queue)) return assert(queue->stop == XS_NOT_STOPPED);
    /* 8. Nothing is in flight without the engine's leave, and nothing else has ended. */
    assert(queue->completed <= queue->allowed && queue->allowed <= queue->submitted);
    assert(!queue->in_flight.first || queue->in_flight.last->last_number <= queue->allowed);
    assert(!queue->held.first || queue->held.first->last_number > queue->completed);
    /* 9. What has the engine's leave is held only behind a launch that is being made. */
    assert(!queue->held.first || queue->held.first->last_number > queue->allowed ||
           queue->launching);
    /* 10. Work is taken to stand still only if it was told to. */
    assert(!queue->is_halted || queue->stop != XS_NOT_STOPPED);
}
