/* XSched's interface (include/xsched/), where it differs from ours. Those headers cannot be
 * included beside xsched.h, so their enums are ints here. */
#include "client/session.h"
#include "map.h"
#include "objects.h"
#include "runner/runner.h"
#include "scope.h"

#include <stdlib.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define COMPAT(name) EXPORT xs_compat_##name

enum { ERROR_UNKNOWN = 999, BLOCKING_SUBMIT = 1, SUSPEND_AFTER_ALL = 2, SUSPEND_WHEN_IDLE = 4 };
enum { NEVER_PRIORITY = -256, POLL_US = 100 };

/* XSched has no results past ours for "no server", which is its kXSchedErrorBadResponse. */
static XResult translated(XResult result) {
    bool is_ours = result == kXSchedErrorOutOfMemory || result == kXSchedErrorDropped;
    return is_ours ? (XResult)ERROR_UNKNOWN : result;
}

/* ---- HwQueue: one for each of a driver's queues ---- */

static XsMap hw_of_native; /* holds handles */

static HwQueueHandle known_hw(void *native) {
    HwQueueHandle hwq = (uintptr_t)xs_map_get(&hw_of_native, native);
    return HwQueueGetNative(hwq, &(void *){0}) == kXSchedSuccess ? hwq : 0;
}

EXPORT XResult HwQueueOfNative(HwQueueHandle *hwq, const char *platform, const char *device,
                               void *native, int (*synchronize)(void *)) {
    if (!hwq || !native) return kXSchedErrorInvalidValue;
    XS_LOCKED(&xs_tables_lock);
    HwQueueHandle found = known_hw(native);
    if (!found) {
        XResult result = HwQueueCreateNative(&found, platform, device, native, synchronize);
        if (result != kXSchedSuccess) return translated(result);
        if (!xs_map_put(&hw_of_native, native, (void *)(uintptr_t)found))
            return HwQueueDestroy(found), translated(kXSchedErrorOutOfMemory);
    }
    *hwq = found;
    return kXSchedSuccess;
}

EXPORT XResult HwQueueFindNative(HwQueueHandle *hwq, const char *platform, void *native,
                                 int (*synchronize)(void *)) {
    if (!hwq || !native) return kXSchedErrorInvalidValue;
    __attribute__((cleanup(xs_announced_put))) XsAnnounced *announced =
        xs_announced_get((uintptr_t)native);
    if (!announced && !known_hw(native)) return kXSchedErrorNotFound;
    /* The shim knows the device, so this key is never used. */
    return HwQueueOfNative(hwq, platform, platform, native, synchronize);
}

XResult COMPAT(HwQueueDestroy)(HwQueueHandle hwq) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    XS_LOCKED(&xs_tables_lock);
    XResult result = HwQueueDestroy(hwq);
    if (!known_hw(hw->data)) xs_map_remove(&hw_of_native, hw->data);
    return result;
}

EXPORT XResult HwQueueLaunch(HwQueueHandle hwq, HwCommandHandle handle) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    USE(HwCommand, command, HW_COMMAND, handle);
    if (!EXCHANGE(command->xqueue, 0, UINT64_MAX)) return kXSchedErrorNotFound;
    xs_object_withdraw(&command->object);
    return command->launch(hwq, command->data);
}

EXPORT XResult HwQueueSynchronize(HwQueueHandle hwq) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    return xs_hw_synchronize(hw);
}

/* ---- A program that counts on a shim, and has none, must not escape in silence ---- */

static bool has_submitted;
static unsigned forks_at_creation;

static void warn_if_nothing_was_scheduled(void) {
    if (XS_LOAD(has_submitted) || forks_at_creation != xs_forks()) return;
    xs_fall_back(XS_FALLBACK_NO_SHIM, "this program's XQueues saw none of its work: %s",
                 xs_auto_queues() ? "start it with `xsched run`" : "unset XSCHED_AUTO_XQUEUE");
}

static void watch_exit(void) {
    forks_at_creation = xs_forks();
    atexit(warn_if_nothing_was_scheduled);
}

/* ---- XQueue ---- */

XResult COMPAT(XQueueGet)(XQueueHandle *xq, HwQueueHandle hwq) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (xq && !XS_LOAD(hw->xqueue) && xs_is_taken_by_shim(hw))
        XQueueCreate(xq, hwq, kPreemptLevelDefault, kQueueCreateFlagNone);
    return XQueueGet(xq, hwq);
}

XResult COMPAT(XQueueCreate)(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (!xq || level < kPreemptLevelBlock || level > kPreemptLevelInterrupt)
        return kXSchedErrorInvalidValue;
    if (flags & BLOCKING_SUBMIT) return kXSchedErrorNotSupported;
    XResult result = XQueueCreate(xq, hwq, kPreemptLevelDefault, kQueueCreateFlagNone);
    if (result == kXSchedErrorNotAllowed) result = XQueueGet(xq, hwq);
    if (result != kXSchedSuccess) return translated(result);
    USE_ENGINE(*xq);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!announced) pthread_once(&once, watch_exit);
    int given = xs_engine_set_level(engine, level);
    if (given < level)
        xs_fall_back(XS_FALLBACK_LOWER_LEVEL, "this %s queue has no Level %d: using Level %d",
                     hw->platform.text, (int)level, given);
    return kXSchedSuccess;
}

XResult COMPAT(XQueueSetLaunchConfig)(XQueueHandle xq, int64_t threshold, int64_t batch_size) {
    USE_ENGINE(xq);
    if (threshold <= 0 && batch_size <= 0) return kXSchedSuccess;
    if (threshold <= 0) threshold = XS_LOAD(xqueue->threshold);
    if (batch_size <= 0) batch_size = XS_MIN(XS_LOAD(xqueue->batch_size), threshold);
    if (threshold > UINT32_MAX || batch_size > (threshold ?: UINT32_MAX))
        return kXSchedErrorInvalidValue;
    XS_STORE(xqueue->threshold, threshold);
    XS_STORE(xqueue->batch_size, batch_size);
    xs_engine_set_limits(engine, threshold, batch_size);
    return kXSchedSuccess;
}

XResult COMPAT(HwCommandCreateCallback)(HwCommandHandle *handle, LaunchCallback launch,
                                        void *data) {
    return translated(HwCommandCreateCallback(handle, launch, data));
}

XResult COMPAT(XQueueSubmit)(XQueueHandle xq, HwCommandHandle handle) {
    USE(XQueue, xqueue, X_QUEUE, xq);
    USE(HwCommand, command, HW_COMMAND, handle);
    XS_STORE(has_submitted, true);
    XS_STORE(command->is_given_up, true);
    XResult result = XQueueSubmit(xq, handle);
    return result == kXSchedErrorNotAllowed ? kXSchedErrorNotFound : translated(result);
}

XResult COMPAT(XQueueWait)(XQueueHandle xq, HwCommandHandle handle) {
    XResult result = XQueueWait(xq, handle);
    if (result != kXSchedErrorNotFound || !xs_was_withdrawn(handle)) return translated(result);
    /* It has been launched, so it ends no later than what is in flight now. */
    USE_ENGINE(xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    xs_xqueue_await(xqueue, announced ? XS_ALL : xs_queue_review(xqueue->queue));
    return kXSchedSuccess;
}

static bool is_ready(XQueueHandle xq) {
    XQueueState state;
    return XQueueQuery(xq, &state) == kXSchedSuccess && state == kQueueStateReady;
}

XResult COMPAT(XQueueSuspend)(XQueueHandle xq, int64_t flags) {
    USE_ENGINE(xq);
    bool waits = flags & (SUSPEND_AFTER_ALL | SUSPEND_WHEN_IDLE);
    bool synchronizes = flags & kQueueSuspendFlagSyncHwQueue;
    if ((waits || synchronizes) && xs_inside_driver()) return kXSchedErrorNotAllowed;
    while (waits && !xs_engine_is_suspended(engine)) {
        xs_xqueue_await(xqueue, XS_ALL);
        waits = flags & SUSPEND_WHEN_IDLE && is_ready(xq);
    }
    XResult result = XQueueSuspend(xq, kQueueSuspendFlagNone);
    if (!synchronizes || result != kXSchedSuccess) return result;
    /* Above Level 1, what is in flight has been stopped, and will not end. */
    while (xs_engine_in_flight_ns(engine) && xs_engine_is_suspended(engine)) {
        if (xs_engine_level(engine) > kPreemptLevelBlock) return kXSchedErrorNotSupported;
        usleep(POLL_US);
    }
    return kXSchedSuccess;
}

XResult COMPAT(XQueueResume)(XQueueHandle xq, int64_t flags) {
    USE_ENGINE(xq);
    if (!xs_engine_is_suspended(engine)) return kXSchedSuccess;
    XResult result = XQueueResume(xq, flags & kQueueResumeFlagDropCommands);
    if (result == kXSchedErrorNotSupported) XQueueResume(xq, kQueueResumeFlagNone);
    return result;
}

static void add_submitted(XsQueue *queue, void *count) {
    *(int64_t *)count += xs_queue_submitted(queue);
}

EXPORT XResult XQueueProfileHwCommandCount(XQueueHandle xq, int64_t *count) {
    USE_ENGINE(xq);
    if (!count) return kXSchedErrorInvalidValue;
    *count = 0;
    if (announced)
        xs_port_visit(NULL, (XsNative){.context = XS_ANY, announced->native}, add_submitted, count);
    else
        add_submitted(xqueue->queue, count);
    return kXSchedSuccess;
}

/* ---- Hints ---- */

/* A program that schedules itself has no server to miss. */
static XResult hinted(XResult result) {
    bool is_alone = result == kXSchedErrorNoServer && xs_scheduler() == XS_SCHEDULER_APP;
    return is_alone ? kXSchedSuccess : result;
}

/* A negative time stands for none, or for no limit. */
static int64_t nearest_time(XsHint name, int64_t time_us) {
    return xs_nearest_hint(name, time_us < 0 ? INT64_MAX : time_us);
}

static XResult hint_process(XsHint name, int64_t value) {
    return hinted(xs_session_hint_all(name, value) ? kXSchedSuccess : kXSchedErrorNoServer);
}

XResult COMPAT(XHintPriority)(XQueueHandle xq, int32_t priority) {
    int32_t nearest = xs_nearest_hint(XS_HINT_LAX_PRIORITY, priority); /* from those that run */
    return hinted(XHintPriority(xq, priority == NEVER_PRIORITY ? priority : nearest));
}

XResult COMPAT(XHintUtilization)(XQueueHandle xq, int32_t utilization) {
    return hinted(XHintUtilization(xq, utilization));
}

XResult COMPAT(XHintTimeslice)(int64_t timeslice_us) {
    return hint_process(XS_HINT_TIMESLICE_US, nearest_time(XS_HINT_TIMESLICE_US, timeslice_us));
}

XResult COMPAT(XHintKDeadline)(size_t k) {
    return hint_process(XS_HINT_K, xs_nearest_hint(XS_HINT_K, XS_MIN(k, (size_t)INT32_MAX)));
}

XResult COMPAT(XHintDeadline)(XQueueHandle xq, int64_t deadline_us) {
    return hinted(XHintDeadline(xq, nearest_time(XS_HINT_DEADLINE_US, deadline_us)));
}

XResult COMPAT(XHintLaxity)(XQueueHandle xq, int64_t laxity_us, int32_t lax, int32_t critical) {
    return hinted(XHintLaxity(xq, nearest_time(XS_HINT_LAXITY_US, laxity_us),
                              xs_nearest_hint(XS_HINT_LAX_PRIORITY, lax),
                              xs_nearest_hint(XS_HINT_CRITICAL_PRIORITY, critical)));
}

XResult COMPAT(XHintSetScheduler)(XSchedulerType scheduler, unsigned policy) {
    static const XPolicyType NAMES[] = {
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
    };
    if (scheduler != kSchedulerLocal) return XHintSetScheduler(scheduler, NULL);
    if (policy >= sizeof NAMES / sizeof *NAMES) return kXSchedErrorInvalidValue;
    return XHintSetScheduler(scheduler, NAMES[policy]);
}
