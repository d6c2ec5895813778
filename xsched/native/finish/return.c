/* A call that runs to completion has ended when it returns. Its caller tells us, so this needs no
 * thread of ours. Such a call may also be made on a queue that finishes in another way. */
#include "finish.h"

void xs_queue_begin_call(XsQueue *queue) {
    XS_STORE(queue->is_in_call, true);
    if (queue->setup.max_level == 1) return;
    XS_LOCKED(&queue->lock);
    xs_step(queue); /* which starts the pacer, in case the call must be stopped */
}

void xs_queue_end_call(XsQueue *queue, XsOutcome outcome) {
    xs_driver_depth--;
    XS_STORE(queue->is_in_call, false);
    XS_LOCKED(&queue->lock);
    XsGroup *group = queue->launching_group;
    /* A call that failed says nothing of the commands before it. */
    if (group &&
        (outcome.status == queue->driver->ok || queue->completed + 1 == group->last_number))
        xs_note_number_ended(queue, group->last_number, true);
    xs_end_launch(queue, outcome);
}

const XsFinish xs_finish_by_return = {.depth = 1};
