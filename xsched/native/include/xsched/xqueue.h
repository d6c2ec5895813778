/* XSched's calls on queues and commands. A HwQueue comes from a platform's xsched/NAME/hal.h. */
#pragma once
#include "xsched/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- HwQueue ---- */

/* Runs the command's callback now, on this thread, and ends its handle. */
XResult HwQueueLaunch(HwQueueHandle hwq, HwCommandHandle command);
/* The driver's own wait for its queue. */
XResult HwQueueSynchronize(HwQueueHandle hwq);
/* Destroy its XQueue first. The driver's queue stays the caller's. */
XResult HwQueueDestroy(HwQueueHandle hwq);

/* ---- HwCommand ---- */

XResult HwCommandCreateCallback(HwCommandHandle *command, LaunchCallback launch, void *data);
/* Only a command that is neither launched nor submitted needs this. A submitted one still runs. */
XResult HwCommandDestroy(HwCommandHandle command);

/* ---- XQueue ---- */

/* A HwQueue that has an XQueue keeps it. A level that it lacks becomes its best, with a warning. */
XResult XQueueCreate(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags);
/* A queue that a shim schedules has an XQueue without XQueueCreate. */
XResult XQueueGet(XQueueHandle *xq, HwQueueHandle hwq);
/* Resumes the queue, and waits for its commands. */
XResult XQueueDestroy(XQueueHandle xq);
XResult XQueueSetPreemptLevel(XQueueHandle xq, XPreemptLevel level);
/* The most commands in flight, and in one batch. One that is not positive stays as it was. */
XResult XQueueSetLaunchConfig(XQueueHandle xq, int64_t threshold, int64_t batch_size);
/* Takes over the command, whose handle is then good only for XQueueWait. */
XResult XQueueSubmit(XQueueHandle xq, HwCommandHandle command);
/* May also wait for later commands. Returns the error of the command's callback, or else one of the
 * driver's wait that nobody was told yet. */
XResult XQueueWait(XQueueHandle xq, HwCommandHandle command);
/* Returns the first error, of a callback or of the driver's wait, that nobody was told yet. */
XResult XQueueWaitAll(XQueueHandle xq);
XResult XQueueQuery(XQueueHandle xq, XQueueState *state);
/* Given a flag that the queue cannot honour, each of these two acts without it, and returns
 * kXSchedErrorNotSupported. So does a suspension that cannot be made at all, and that does nothing.
 */
XResult XQueueSuspend(XQueueHandle xq, int64_t flags);
XResult XQueueResume(XQueueHandle xq, int64_t flags);
/* The commands that the queue has been given, by XQueueSubmit or through a shim. */
XResult XQueueProfileHwCommandCount(XQueueHandle xq, int64_t *count);

#ifdef __cplusplus
}
#endif
