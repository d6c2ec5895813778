/* Hints, and the choice of a scheduler. */
#include "client/scope.h"
#include "client/session.h"
#include "objects.h"

/* The value, or the end of the hint's range that it lies past. */
static int64_t nearest(XsHint name, int64_t value) {
#define RANGE_OF(constant, name, flag, lowest, highest) {lowest, highest},
    static const int64_t RANGES[][2] = {XS_HINTS(RANGE_OF)};
    return XS_MAX(RANGES[name][0], XS_MIN(value, RANGES[name][1]));
}

/* A negative time stands for none, or for no limit. */
static int64_t nearest_time(XsHint name, int64_t time_us) {
    return nearest(name, time_us < 0 ? INT64_MAX : time_us);
}

/* A program that schedules itself has no server to miss. */
static XResult result_of(bool was_answered) {
    bool is_well = was_answered || xs_scheduler() == XS_SCHEDULER_APP;
    return is_well ? kXSchedSuccess : kXSchedErrorBadResponse;
}

static XResult hint(XQueueHandle xq, XsHint name, int64_t value) {
    USE_XQUEUE(xq);
    return result_of(xs_queue_hint(xqueue->queue, name, value));
}

XResult XHintPriority(XQueueHandle xq, Priority priority) {
    if (priority != PRIORITY_NO_EXECUTE)
        priority = XS_MAX(PRIORITY_MIN, XS_MIN(priority, PRIORITY_MAX));
    return hint(xq, XS_HINT_PRIORITY, priority);
}

XResult XHintUtilization(XQueueHandle xq, Utilization share) {
    if (share != nearest(XS_HINT_UTILIZATION, share)) return kXSchedErrorInvalidValue;
    return hint(xq, XS_HINT_UTILIZATION, share);
}

XResult XHintDeadline(XQueueHandle xq, Deadline deadline_us) {
    return hint(xq, XS_HINT_DEADLINE_US, nearest_time(XS_HINT_DEADLINE_US, deadline_us));
}

XResult XHintLaxity(XQueueHandle xq, Laxity laxity_us, Priority lax, Priority critical) {
    hint(xq, XS_HINT_LAX_PRIORITY, nearest(XS_HINT_LAX_PRIORITY, lax));
    hint(xq, XS_HINT_CRITICAL_PRIORITY, nearest(XS_HINT_CRITICAL_PRIORITY, critical));
    return hint(xq, XS_HINT_LAXITY_US, nearest_time(XS_HINT_LAXITY_US, laxity_us));
}

XResult XHintTimeslice(Timeslice timeslice_us) {
    XsHint name = XS_HINT_TIMESLICE_US;
    return result_of(xs_session_hint_all(name, nearest_time(name, timeslice_us)));
}

XResult XHintKDeadline(size_t k) {
    return result_of(
        xs_session_hint_all(XS_HINT_K, nearest(XS_HINT_K, XS_MIN(k, (size_t)INT32_MAX))));
}

static XResult set_scheduler(XsScheduler scheduler, const char *policy) {
    XsScopeResult result = xs_set_scheduler(scheduler, policy);
    if (result == XS_SCOPE_UNKNOWN_POLICY) return kXSchedErrorNotFound;
    return result == XS_SCOPE_SET ? kXSchedSuccess : kXSchedErrorBadResponse;
}

XResult XHintSetLocalPolicy(const char *name) { return set_scheduler(XS_SCHEDULER_LCL, name); }

XResult XHintSetScheduler(XSchedulerType scheduler, XPolicyType policy) {
    static const char *const NAMES[kPolicyMax] = {
        [kPolicyHighestPriorityFirst] = "HPF",
        [kPolicyHeterogeneousHighestPriorityFirst] = "HHPF",
        [kPolicyCPUHighestPriorityFirst] = "CHPF",
        [kPolicyUtilizationPartition] = "UP",
        [kPolicyProcessUtilizationPartition] = "PUP",
        [kPolicyStrictProcessUtilizationPartition] = "SPUP",
        [kPolicyKEarliestDeadlineFirst] = "KEDF",
        [kPolicyLaxity] = "LAX",
        [kPolicyActiveWindowFirst] = "AWF",
        [kPolicyCompletelyFairScheduler] = "CFS",
        [kPolicyMultiLevelFeedbackQueue] = "MLFQ",
    };
    if (scheduler == kSchedulerAppManaged) return set_scheduler(XS_SCHEDULER_APP, NULL);
    if (scheduler == kSchedulerGlobal) return set_scheduler(XS_SCHEDULER_GLB, NULL);
    if (scheduler != kSchedulerLocal || policy >= kPolicyMax) return kXSchedErrorInvalidValue;
    return XHintSetLocalPolicy(NAMES[policy]);
}
