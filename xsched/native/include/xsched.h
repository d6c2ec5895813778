/* The C API: put a driver's queue under the scheduler, and steer it from the program. It is
 * XSched's interface, which is in the headers of xsched/, and the few calls below.
 *
 * Build with `xsched config --cflags --libs`. Any thread may call any function. Errors are
 * returned: a handle that is stale, of another kind, or inherited through fork is NotFound.
 */
#ifndef XSCHED_H
#define XSCHED_H
#include "xsched/xsched.h"

#ifdef __cplusplus
extern "C" {
#endif

const char *XResultString(XResult result);

/* ---- HwQueue: a driver's in-order queue ---- */

/* Each callback gets the `data` given to HwQueueCreate. The last four are called while another
 * thread is in `synchronize`, and commands may be launched meanwhile too. */
typedef struct {
    uint32_t size;        /* sizeof(HwQueueCallbacks) */
    const char *platform; /* the name that `xsched list` shows */
    const char *device;   /* the same in every process that uses the device */
    XResult (*synchronize)(void *data);
    XResult (*deactivate)(void *data); /* with reactivate, Level 2; may be NULL */
    XResult (*reactivate)(void *data);
    XResult (*interrupt)(void *data); /* with restore, Level 3; may be NULL */
    XResult (*restore)(void *data);
} HwQueueCallbacks;

XResult HwQueueCreate(HwQueueHandle *hwq, const HwQueueCallbacks *callbacks, void *data);
/* A Level 1 HwQueue from a driver's own queue and the function, returning 0, that waits for it.
 * If `xsched run` already schedules that queue, its XQueue steers that same one. */
XResult HwQueueCreateNative(HwQueueHandle *hwq, const char *platform, const char *device,
                            void *native_queue, int (*synchronize)(void *native_queue));
/* The `data` or the native queue. */
XResult HwQueueGetNative(HwQueueHandle hwq, void **native);

/* ---- XQueue ---- */

/* Undoes XQueueSetLaunchConfig: the commands in flight are bounded by measured time, as at first.
 */
XResult XQueueResetLaunchConfig(XQueueHandle xq);

/* Like XHintSetScheduler with kSchedulerLocal, for any policy that `xsched policy` lists, such as a
 * plugin's. A name that the server lacks gives kXSchedErrorNotFound. */
XResult XHintSetLocalPolicy(const char *name);

/* ---- Calls whose meaning in version 0.1 was another. They must not compile. ---- */

#ifndef __cplusplus /* where a string is no XPolicyType in any case */
#define XHintSetScheduler(scheduler, policy)                                                       \
    (XHintSetScheduler)(scheduler, (XPolicyType)((policy) | 0 /* see XHintSetLocalPolicy */))
#endif

void xsched_zeros_change_nothing(void)
    __attribute__((error("0 and 0 now change nothing: call XQueueResetLaunchConfig")));
#define XSCHED_IS_ZERO(value) (__builtin_constant_p(value) && (value) == 0)
#define XQueueSetLaunchConfig(xq, threshold, batch_size)                                           \
    (XSCHED_IS_ZERO(threshold) && XSCHED_IS_ZERO(batch_size) ? xsched_zeros_change_nothing()       \
                                                             : (void)0,                            \
     (XQueueSetLaunchConfig)(xq, threshold, batch_size))

#ifdef __cplusplus
}
#endif
#endif
