/* XSched's types and constants, with its values. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* A program that was built for version 0.1, where these functions took other arguments, must fail
 * to load rather than pass the wrong ones. */
#define XSCHED_RENAMED(name) __asm__(#name "_2")

typedef uint64_t XQueueHandle, HwQueueHandle, HwCommandHandle;

typedef enum {
    kXSchedSuccess,
    kXSchedErrorHardware, /* the driver failed */
    kXSchedErrorInvalidValue,
    kXSchedErrorNotFound,
    kXSchedErrorNotAllowed, /* not in this state, or not from a callback */
    kXSchedErrorNotSupported,
    kXSchedErrorBadResponse,  /* no server answered; the hint is kept for the next one */
    kXSchedErrorUnknown = 999 /* memory ran out, as a rule */
} XResult;

/* Hands the work to the driver without waiting for it. It may run on a thread of xsched's. */
typedef XResult (*LaunchCallback)(HwQueueHandle hwq, void *data);

/* ---- Queues ---- */

typedef enum {
    kPreemptLevelUnknown,
    kPreemptLevelBlock,      /* a newcomer waits for the commands in flight */
    kPreemptLevelDeactivate, /* for the piece now running */
    kPreemptLevelInterrupt,  /* for a context switch */
    kPreemptLevelMax,
    kPreemptLevelDefault = 256 /* not XSched's: for XQueueCreate, what `xsched run` would use */
} XPreemptLevel;

typedef enum { kQueueStateUnknown, kQueueStateIdle, kQueueStateReady } XQueueState;

typedef enum {
    kQueueCreateFlagMaskAll = -1,
    kQueueCreateFlagNone,
    kQueueCreateFlagBlockingSubmit /* not supported */
} XQueueCreateFlag;

typedef enum {
    kQueueSuspendFlagMaskAll = -1,
    kQueueSuspendFlagNone,
    kQueueSuspendFlagSyncHwQueue = 1 << 0, /* afterwards, wait for the commands in flight */
    kQueueSuspendFlagWaitAll = 1 << 1,     /* first wait for those submitted so far */
    kQueueSuspendFlagWaitIdle = 1 << 2     /* first wait until the queue has none */
} XQueueSuspendFlag;

typedef enum {
    kQueueResumeFlagMaskAll = -1,
    kQueueResumeFlagNone,
    kQueueResumeFlagDropCommands /* forget the commands that are not yet launched */
} XQueueResumeFlag;

/* ---- Hints. Times are in microseconds. ---- */

typedef enum {
    kSchedulerUnknown,
    kSchedulerAppManaged, /* nobody: the program suspends and resumes its queues */
    kSchedulerLocal,      /* the server, among this process's queues alone */
    kSchedulerGlobal,     /* the server, among everyone's */
    kSchedulerMax
} XSchedulerType;

typedef enum {
    kPolicyUnknown,
    kPolicyHighestPriorityFirst,
    kPolicyHeterogeneousHighestPriorityFirst,
    kPolicyCPUHighestPriorityFirst,
    kPolicyUtilizationPartition,
    kPolicyProcessUtilizationPartition,
    kPolicyStrictProcessUtilizationPartition,
    kPolicyKEarliestDeadlineFirst,
    kPolicyLaxity,
    kPolicyActiveWindowFirst,
    kPolicyCompletelyFairScheduler,
    kPolicyMultiLevelFeedbackQueue,
    kPolicyMax
} XPolicyType;

typedef int32_t Priority, Utilization;
typedef int64_t Timeslice, Laxity, Deadline;

#define PRIORITY_DEFAULT 0
#define PRIORITY_MAX 255
#define PRIORITY_MIN (-255)
#define PRIORITY_NO_EXECUTE (-256)
#define UTILIZATION_DEFAULT 100
#define UTILIZATION_MAX 100
#define UTILIZATION_MIN 0
#define TIMESLICE_DEFAULT 5000
#define TIMESLICE_MAX 10000000
#define TIMESLICE_MIN 100
#define TIMESLICE_UNLIMITED UINT64_MAX
#define NO_DEADLINE (-1)
#define NO_LAXITY (-1)

/* ---- No function takes or returns these. They are here for the programs that name them. ---- */

typedef uint64_t XDevice;
typedef uint32_t XDeviceId;

typedef enum {
    kPlatformUnknown,
    kPlatformVPI,
    kPlatformCUDA,
    kPlatformCUDLA,
    kPlatformHIP,
    kPlatformAscend,
    kPlatformOpenCL,
    kPlatformLevelZero
} XPlatform;

typedef enum {
    kDeviceTypeUnknown,
    kDeviceTypeCPU,
    kDeviceTypeGPU,
    kDeviceTypeNPU,
    kDeviceTypeFPGA,
    kDeviceTypeASIC,
    kDeviceTypeMCA
} XDeviceType;

typedef enum {
    kQueueFeatureMaskAll = -1,
    kQueueFeatureNone,
    kQueueFeatureAsyncSubmit = 1 << 0,
    kQueueFeatureDynamicLevel = 1 << 1,
    kQueueFeatureDynamicThreshold = 1 << 2,
    kQueueFeatureDynamicBatchSize = 1 << 3,
    kQueueFeatureSyncSuspend = 1 << 4,
    kQueueFeatureResumeDropCommands = 1 << 5
} XQueueFeature;
