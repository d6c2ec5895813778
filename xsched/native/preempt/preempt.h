/* The ways to stop work that is in flight. port/parts.c chooses one for each of Levels 2 and 3. */
#pragma once
#include "queue/events.h"

extern const XsPreempt xs_preempt_by_driver, xs_preempt_in_slices, xs_preempt_by_parking;

/* slices.c. Without the lock. Readies a group to run as these slices, and makes their exit. */
bool xs_prepare_slices(XsQueue *queue, XsEventGroup *group, XsSlices *slices);
/* With it. The driver has been given the first. */
void xs_note_first_slice(XsEventGroup *group);

/* parking.c. These bracket a command that no queue knows of. It needs its driver's workers, so
 * nothing is parked meanwhile. The second is safe in a driver's callback. */
void xs_begin_unscheduled_work(void);
void xs_end_unscheduled_work(void);
