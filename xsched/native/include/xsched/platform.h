/* What a platform's xsched/NAME/hal.h is made of. XSched has no such header. */
#pragma once
#include "xsched/types.h"

#ifdef __cplusplus
extern "C" {
#endif
#include "xsched/card.h"

/* The one HwQueue of a driver's queue, which is made if there is none. `device` is the key that the
 * platform's shim would give it. `synchronize` waits for the queue, and returns 0 for success. */
XResult HwQueueOfNative(HwQueueHandle *hwq, const char *platform, const char *device, void *native,
                        int (*synchronize)(void *native));
/* The same, for a queue that has a HwQueue or that a shim schedules. Others are not found. */
XResult HwQueueFindNative(HwQueueHandle *hwq, const char *platform, void *native,
                          int (*synchronize)(void *native));

#ifdef __cplusplus
}
#endif
