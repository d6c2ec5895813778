/* XQueue: a HwQueue under the scheduler, through a queue of its own or through a shim's. */
#include "client/scope.h"
#include "objects.h"

/* ---- A program that counts on a shim, and has none, must not escape in silence ---- */

static bool has_submitted;
static unsigned forks_at_creation;

void xs_note_submitted(void) { XS_STORE(has_submitted, true); }

static void warn_if_nothing_was_scheduled(void) {
    if (XS_LOAD(has_submitted) || forks_at_creation != xs_forks()) return;
    xs_fall_back(XS_FALLBACK_NO_SHIM, "this program's XQueues saw none of its work: %s",
                 xs_auto_queues() ? "start it with `xsched run`" : "unset XSCHED_AUTO_XQUEUE");
}

static void watch_exit(void) {
    forks_at_creation = xs_forks();
    atexit(warn_if_nothing_was_scheduled);
}

/* ---- The HwQueue as a driver ---- */

static int64_t wait_for_hw(XsNative native, uint64_t ticket) {
    return xs_hw_synchronize(((XQueue *)(uintptr_t)native.queue)->hw);
}

static void control_hw(XsNative native, XsControl control) {
    XQueue *xqueue = (XQueue *)(uintptr_t)native.queue;
    HwQueueCallbacks *callbacks = &xqueue->hw->callbacks;
    XResult (*const by_control[])(void *) = {
        [XS_DEACTIVATE] = callbacks->deactivate,
        [XS_REACTIVATE] = callbacks->reactivate,
        [XS_INTERRUPT] = callbacks->interrupt,
        [XS_RESTORE] = callbacks->restore,
    };
    xs_note_error(xqueue, by_control[control](xqueue->hw->data));
}

static const XsDriver DRIVER = {
    .ok = kXSchedSuccess,
    .finish = XS_FINISH_BY_WAIT,
    .wait = wait_for_hw,
    .control = control_hw,
    .wait_clears_error = true,
};

static XsQueue *create_own_queue(XQueue *xqueue) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    HwQueue *hw = xqueue->hw;
    if (hw->synchronize_native) pthread_once(&once, watch_exit);
    return xs_queue_create(&(XsQueueSetup){
        .platform = hw->platform.text,
        .device = hw->device,
        .native = {.queue = (uintptr_t)xqueue},
        .driver = &DRIVER,
        .max_level = 1 + !!hw->callbacks.deactivate + !!hw->callbacks.interrupt,
        .level_2 = XS_PREEMPT_BY_DRIVER,
        .level_3 = XS_PREEMPT_BY_DRIVER,
    });
}

/* ---- Life ---- */

static void free_xqueue(XsObject *object) {
    XQueue *xqueue = (XQueue *)object;
    if (xqueue->queue) xs_queue_release(xqueue->queue);
    xs_object_put(&xqueue->hw->object);
}

static XQueueHandle create(HwQueue *hw, bool needs_shim) {
    XQueue *xqueue = xs_object_create(sizeof *xqueue, free_xqueue);
    if (!xqueue) return 0;
    xs_object_retain(&hw->object);
    xqueue->hw = hw;
    xqueue->queue = hw->synchronize_native ? xs_shims_queue(hw->data) : NULL;
    xqueue->is_shims = xqueue->queue;
    if (!xqueue->queue && !needs_shim) xqueue->queue = create_own_queue(xqueue);
    if (xqueue->queue) return xs_object_publish(&xqueue->object, XS_X_QUEUE);
    xs_object_put(&xqueue->object);
    return 0;
}

/* Gives the HwQueue's XQueue, which is made if need be. 0 if it can't be. */
static XQueueHandle get_or_create(HwQueue *hw, bool needs_shim) {
    static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
    XS_LOCKED(&creating);
    if (!XS_LOAD(hw->xqueue)) XS_STORE(hw->xqueue, create(hw, needs_shim));
    return XS_LOAD(hw->xqueue);
}

XResult XQueueCreate(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    bool is_level = kPreemptLevelBlock <= level && level <= kPreemptLevelInterrupt;
    if (!xq || !(is_level || level == kPreemptLevelDefault)) return kXSchedErrorInvalidValue;
    if (flags & kQueueCreateFlagBlockingSubmit) return kXSchedErrorNotSupported;
    if (!(*xq = get_or_create(hw, false))) return kXSchedErrorUnknown;
    USE_XQUEUE(*xq);
    int given = is_level ? xs_queue_set_level(xqueue->queue, level) : 0;
    if (is_level && given < level)
        xs_fall_back(XS_FALLBACK_LOWER_LEVEL, "this %s queue has no Level %d: using Level %d",
                     hw->platform.text, (int)level, given);
    return kXSchedSuccess;
}

XResult XQueueGet(XQueueHandle *xq, HwQueueHandle hwq) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    if (!xq) return kXSchedErrorInvalidValue;
    XQueueHandle found = get_or_create(hw, true);
    if (found) *xq = found;
    return found ? kXSchedSuccess : kXSchedErrorNotFound;
}

XResult XQueueDestroy(XQueueHandle xq) {
    USE(XQueue, xqueue, XS_X_QUEUE, xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    XQueueResume(xq, kQueueResumeFlagNone);
    XResult result = XQueueWaitAll(xq);
    if (!xs_object_withdraw(&xqueue->object)) return kXSchedErrorNotFound;
    if (!xqueue->is_shims) xs_queue_close(xqueue->queue);
    XS_STORE(xqueue->hw->xqueue, 0);
    return result == kXSchedErrorNotFound ? kXSchedSuccess : result;
}

/* ---- Settings ---- */

XResult XQueueSetPreemptLevel(XQueueHandle xq, XPreemptLevel level) {
    USE_XQUEUE(xq);
    if (level < kPreemptLevelBlock || level > kPreemptLevelInterrupt)
        return kXSchedErrorInvalidValue;
    if ((int)level > xqueue->queue->setup.max_level) return kXSchedErrorNotSupported;
    bool is_given = xs_queue_set_level(xqueue->queue, level) == (int)level;
    return is_given ? kXSchedSuccess : kXSchedErrorNotSupported;
}

static XResult set_limits(XQueue *xqueue, uint32_t threshold, uint32_t batch_size) {
    XS_STORE(xqueue->threshold, threshold);
    XS_STORE(xqueue->batch_size, batch_size);
    xs_queue_set_limits(xqueue->queue, threshold, batch_size);
    return kXSchedSuccess;
}

XResult XQueueSetLaunchConfig(XQueueHandle xq, int64_t threshold, int64_t batch_size) {
    USE_XQUEUE(xq);
    if (threshold <= 0 && batch_size <= 0) return kXSchedSuccess;
    if (threshold <= 0) threshold = XS_LOAD(xqueue->threshold);
    if (batch_size <= 0) batch_size = XS_MIN(XS_LOAD(xqueue->batch_size), threshold);
    if (threshold > UINT32_MAX || batch_size > (threshold ?: UINT32_MAX))
        return kXSchedErrorInvalidValue;
    return set_limits(xqueue, threshold, batch_size);
}

XResult XQueueResetLaunchConfig(XQueueHandle xq) {
    USE_XQUEUE(xq);
    return set_limits(xqueue, 0, 0);
}

/* ---- Waiting ---- */

XResult xs_xqueue_await(XQueue *xqueue, uint64_t serial) {
    if (xqueue->is_shims) return xs_hw_synchronize(xqueue->hw);
    XsQueue *queue = xqueue->queue;
    xs_queue_wait_ended(queue, serial, NULL);
    XS_LOCKED(&queue->lock);
    return xs_late_take(&queue->outcomes.failure, &DRIVER, XS_ALL);
}

uint64_t xs_last_allowed(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    uint64_t serial = queue->launching ?: xs_oldest_held(queue) - 1;
    for (XsGroup *group = queue->held.first; group && group->last_number <= queue->allowed;
         group = group->next)
        serial = group->last_serial;
    return serial;
}

XResult XQueueWaitAll(XQueueHandle xq) {
    USE_XQUEUE(xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    xs_note_error(xqueue, xs_xqueue_await(xqueue, XS_ALL));
    return __atomic_exchange_n(&xqueue->error, kXSchedSuccess, __ATOMIC_RELAXED);
}

XResult XQueueQuery(XQueueHandle xq, XQueueState *state) {
    USE_XQUEUE(xq);
    if (!state) return kXSchedErrorInvalidValue;
    XsDeadline now = xs_deadline(0, 0);
    *state = xs_queue_wait_ended(xqueue->queue, XS_ALL, &now) ? kQueueStateIdle : kQueueStateReady;
    return kXSchedSuccess;
}

XResult XQueueProfileHwCommandCount(XQueueHandle xq, int64_t *count) {
    USE_XQUEUE(xq);
    if (!count) return kXSchedErrorInvalidValue;
    XS_LOCKED(&xqueue->queue->lock);
    *count = xqueue->queue->submitted;
    return kXSchedSuccess;
}

/* ---- Suspending ---- */

XResult XQueueSuspend(XQueueHandle xq, int64_t flags) {
    USE_XQUEUE(xq);
    XsQueue *queue = xqueue->queue;
    bool waits = flags & (kQueueSuspendFlagWaitAll | kQueueSuspendFlagWaitIdle);
    bool synchronizes = flags & kQueueSuspendFlagSyncHwQueue;
    if ((waits || synchronizes) && xs_inside_driver()) return kXSchedErrorNotAllowed;
    while (waits && !xs_engine_is_suspended(queue->engine)) {
        xs_note_error(xqueue, xs_xqueue_await(xqueue, XS_ALL));
        waits = flags & kQueueSuspendFlagWaitIdle && !xs_queue_has_ended(queue, XS_ALL);
    }
    if (!xs_queue_suspend(queue, true)) return kXSchedErrorNotSupported;
    if (!synchronizes) return kXSchedSuccess;
    /* Above Level 1, what is in flight has been stopped, and will not end. */
    if (xs_queue_level(queue) > kPreemptLevelBlock)
        return xs_engine_in_flight_ns(queue->engine) ? kXSchedErrorNotSupported : kXSchedSuccess;
    xs_queue_wait_ended(queue, xs_last_allowed(queue), NULL);
    return kXSchedSuccess;
}

XResult XQueueResume(XQueueHandle xq, int64_t flags) {
    USE_XQUEUE(xq);
    if (!xs_engine_is_suspended(xqueue->queue->engine)) return kXSchedSuccess;
    bool drops = flags & kQueueResumeFlagDropCommands;
    if (drops && !xqueue->is_shims) xs_queue_drop(xqueue->queue);
    xs_queue_suspend(xqueue->queue, false);
    return drops && xqueue->is_shims ? kXSchedErrorNotSupported : kXSchedSuccess;
}
