/* The ways to learn that work has ended. port/parts.c chooses one for each queue. */
#pragma once
#include "queue/events.h"

extern const XsFinish xs_finish_by_wait, xs_finish_by_marker, xs_finish_by_event,
    xs_finish_by_return;

/* event.c. Gives an open group its mark, so that its end can be seen, and perhaps has the driver
 * start on it. The caller has the queue's lock, and the right to enqueue. */
void xs_mark_group(XsQueue *queue, XsGroup *group, bool flushes);
