/* The table from which a queue's parts are chosen. */
#include "finish/finish.h"
#include "hold/hold.h"
#include "preempt/preempt.h"

static const XsFinish *const FINISHES[] = {
    [XS_FINISH_BY_WAIT] = &xs_finish_by_wait,
    [XS_FINISH_BY_MARKER] = &xs_finish_by_marker,
    [XS_FINISH_BY_EVENT] = &xs_finish_by_event,
    [XS_FINISH_BY_RETURN] = &xs_finish_by_return,
};

static const XsPreempt *const PREEMPTS[] = {
    [XS_PREEMPT_NEVER] = &(const XsPreempt){0},
    [XS_PREEMPT_BY_DRIVER] = &xs_preempt_by_driver,
    [XS_PREEMPT_IN_SLICES] = &xs_preempt_in_slices,
    [XS_PREEMPT_BY_PARKING] = &xs_preempt_by_parking,
};

XsQueue *xs_queue_create(const XsQueueSetup *setup) {
    XS_KEEP_ERRNO;
    const XsEventCalls *calls = setup->driver->events;
    XsEvents *events = calls ? malloc(sizeof *events) : NULL;
    if (calls && !events) return NULL;
    XsQueue *queue = xs_queue_assemble(setup, FINISHES[setup->driver->finish],
                                       PREEMPTS[setup->level_2], PREEMPTS[setup->level_3]);
    if (!queue) return free(events), NULL;
    if (!calls) return queue;
    *events = (XsEvents){.calls = calls, .programs_references = 1};
    queue->events = events;
    XsManners *manners = &queue->setup.manners;
    /* Only our threads can open a gate, or mark a group that the program has left open. */
    manners->takes_gates &= !setup->is_single_threaded;
    manners->takes_marks &= calls->mark && !setup->is_single_threaded;
    if (manners->takes_gates && !manners->releases_early) xs_expect_deferred_releases();
    return queue;
}
