/* The C API of xsched: put a driver's queue under the scheduler, and steer it from the program.
 *
 * Build with `xsched config --cflags --libs`. Any thread may call any function. Errors are
 * returned: a handle that is stale, of another kind, or inherited through fork is NotFound.
 */
#ifndef XSCHED_H
#define XSCHED_H
#include <stdbool.h>
#include <stdint.h>
#pragma GCC visibility push(default)

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t XQueueHandle;
typedef uint64_t HwQueueHandle;
typedef uint64_t HwCommandHandle;

typedef enum {
    kXSchedSuccess = 0,
    kXSchedErrorHardware = 1, /* the driver failed */
    kXSchedErrorInvalidValue = 2,
    kXSchedErrorNotFound = 3,
    kXSchedErrorNotAllowed = 4, /* not in this state, or not from a callback */
    kXSchedErrorNotSupported = 5,
    kXSchedErrorNoServer = 6, /* the hint is kept for the next server */
    kXSchedErrorOutOfMemory = 7,
    kXSchedErrorDropped = 8 /* the command was dropped by XQueueResume, and never ran */
} XResult;

typedef enum {
    kPreemptLevelDefault = 0,    /* the best that the queue has, unless `xsched run` names one */
    kPreemptLevelBlock = 1,      /* a newcomer waits for the commands in flight */
    kPreemptLevelDeactivate = 2, /* for the piece now running */
    kPreemptLevelInterrupt = 3   /* for a context switch */
} XPreemptLevel;

typedef enum { kQueueStateIdle = 1, kQueueStateReady = 2 } XQueueState;

enum { kQueueCreateFlagNone = 0 };
enum {
    kQueueSuspendFlagNone = 0,
    kQueueSuspendFlagSyncHwQueue = 1 /* also wait for the commands in flight; Level 1 only */
};
enum {
    kQueueResumeFlagNone = 0,
    kQueueResumeFlagDropCommands = 1 /* forget the commands that are not yet launched */
};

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
/* Destroy its XQueue first. The driver's queue stays the caller's. */
XResult HwQueueDestroy(HwQueueHandle hwq);

/* ---- HwCommand ---- */

/* Hands the work to the driver without waiting for it. It may run on a thread of xsched's. */
typedef XResult (*LaunchCallback)(HwQueueHandle hwq, void *data);

/* `data` must stay valid until the command has ended. A command is submitted once. */
XResult HwCommandCreateCallback(HwCommandHandle *command, LaunchCallback launch, void *data);
/* Frees the handle. A submitted command still runs. */
XResult HwCommandDestroy(HwCommandHandle command);

/* ---- XQueue: a HwQueue under the scheduler ---- */

XResult XQueueCreate(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags);
/* Resumes the queue, and waits for its commands. */
XResult XQueueDestroy(XQueueHandle xq);
XResult XQueueGet(XQueueHandle *xq, HwQueueHandle hwq);
XResult XQueueSetPreemptLevel(XQueueHandle xq, XPreemptLevel level);
/* Bounds the commands in flight by count. With 0 and 0 they are bounded by time, as at first. */
XResult XQueueSetLaunchConfig(XQueueHandle xq, int64_t threshold, int64_t batch_size);
XResult XQueueSubmit(XQueueHandle xq, HwCommandHandle command);
/* Returns the command's own error, or else one of `synchronize` that nobody was told yet. */
XResult XQueueWait(XQueueHandle xq, HwCommandHandle command);
/* Returns the first error that nobody was told yet. */
XResult XQueueWaitAll(XQueueHandle xq);
XResult XQueueQuery(XQueueHandle xq, XQueueState *state);
XResult XQueueSuspend(XQueueHandle xq, int64_t flags);
XResult XQueueResume(XQueueHandle xq, int64_t flags);

/* ---- Hints. They return once the queue is ranked anew. ---- */

/* From -255 to 255, and larger wins; -256 never runs. */
XResult XHintPriority(XQueueHandle xq, int32_t priority);
/* The queue's share of its device, from 0 to 100. */
XResult XHintUtilization(XQueueHandle xq, int32_t utilization);
/* From 100 us to 10 s. */
XResult XHintTimeslice(XQueueHandle xq, int64_t timeslice_us);
/* Counted from when the queue becomes ready; up to an hour. */
XResult XHintDeadline(XQueueHandle xq, int64_t deadline_us);
/* How many of the earliest deadlines run together. */
XResult XHintKDeadline(XQueueHandle xq, int64_t k);
/* The queue has `lax_priority` until it has waited that long, and then `critical_priority`. */
XResult XHintLaxity(XQueueHandle xq, int64_t laxity_us, int32_t lax_priority,
                    int32_t critical_priority);

typedef enum {
    kSchedulerAppManaged = 1, /* nobody: the program suspends and resumes its queues */
    kSchedulerLocal = 2,      /* the server, among this process's queues alone */
    kSchedulerGlobal = 3      /* the server, among everyone's */
} XSchedulerType;

/* A policy's name, as `xsched policy` lists it, so that a plugin's policy can be named too. */
typedef const char *XPolicyType;
#define kPolicyUnknown ((XPolicyType)0)
#define kPolicyHighestPriorityFirst "HPF"
#define kPolicyHeterogeneousHighestPriorityFirst "HHPF"
#define kPolicyCPUHighestPriorityFirst "CHPF"
#define kPolicyUtilizationPartition "UP"
#define kPolicyProcessUtilizationPartition "PUP"
#define kPolicyStrictProcessUtilizationPartition "SPUP"
#define kPolicyKEarliestDeadlineFirst "KEDF"
#define kPolicyLaxity "LAX"
#define kPolicyActiveWindowFirst "AWF"
#define kPolicyCompletelyFairScheduler "CFS"
#define kPolicyMultiLevelFeedbackQueue "MLFQ"

/* Chooses who schedules this process's queues, present and future. Only kSchedulerLocal takes a
 * policy, and NULL is `default`. A name that the server lacks gives kXSchedErrorNotFound. */
XResult XHintSetScheduler(XSchedulerType scheduler, XPolicyType policy);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
#endif
