/* XSched's hints. A priority, time or count that is out of range becomes the nearest in range. */
#pragma once
#include "xsched/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Who schedules this process's queues. Only kSchedulerLocal takes a policy. */
XResult XHintSetScheduler(XSchedulerType scheduler, XPolicyType policy)
    XSCHED_RENAMED(XHintSetScheduler);

/* ---- For one queue ---- */

XResult XHintPriority(XQueueHandle xq, Priority priority);
/* The queue's share of its device, in percent. */
XResult XHintUtilization(XQueueHandle xq, Utilization share);
/* Counted from when the queue becomes ready. */
XResult XHintDeadline(XQueueHandle xq, Deadline deadline_us);
/* The queue has the `lax` priority until it has waited that long, and then the `critical` one. */
XResult XHintLaxity(XQueueHandle xq, Laxity laxity_us, Priority lax, Priority critical);

/* ---- For every queue of this process, present and future ---- */

XResult XHintTimeslice(Timeslice timeslice_us) XSCHED_RENAMED(XHintTimeslice);
/* How many of the earliest deadlines run together. */
XResult XHintKDeadline(size_t k) XSCHED_RENAMED(XHintKDeadline);

#ifdef __cplusplus
}
#endif
