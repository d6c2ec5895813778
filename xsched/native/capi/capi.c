/* The public C API (include/xsched.h), over the queues of xqueue.h. */
#include "objects.h"
#include "scope.h"

typedef struct {
    XQueue *xqueue;
    HwCommand *command;
} Submission;

const char *XResultString(XResult result) {
    switch (result) {
    case kXSchedSuccess: return "success";
    case kXSchedErrorHardware: return "the driver failed";
    case kXSchedErrorInvalidValue: return "an argument is out of range, or NULL";
    case kXSchedErrorNotFound: return "no such handle";
    case kXSchedErrorNotAllowed: return "not allowed in this state";
    case kXSchedErrorNotSupported: return "the queue does not support that";
    case kXSchedErrorNoServer: return "there is no server";
    case kXSchedErrorOutOfMemory: return "out of memory";
    case kXSchedErrorDropped: return "the command was dropped";
    }
    return "unknown error";
}

/* ---- HwQueue ---- */

static XResult create_hw_queue(HwQueueHandle *hwq, HwQueueCallbacks callbacks, void *data,
                               int (*synchronize_native)(void *)) {
    if (!hwq || !callbacks.platform || !callbacks.device || !*callbacks.device)
        return kXSchedErrorInvalidValue;
    HwQueue *hw = xs_object_create(sizeof *hw, NULL);
    if (!hw) return kXSchedErrorOutOfMemory;
    hw->callbacks = callbacks;
    hw->synchronize_native = synchronize_native;
    hw->data = data;
    xs_device_text(&hw->platform, callbacks.platform);
    xs_device_text(&hw->device, callbacks.device);
    return (*hwq = xs_object_publish(&hw->object, HW_QUEUE)) ? kXSchedSuccess
                                                             : kXSchedErrorOutOfMemory;
}

XResult HwQueueCreate(HwQueueHandle *hwq, const HwQueueCallbacks *callbacks, void *data) {
    if (!callbacks || callbacks->size < sizeof *callbacks || !callbacks->synchronize ||
        !callbacks->deactivate != !callbacks->reactivate ||
        !callbacks->interrupt != !callbacks->restore ||
        (callbacks->interrupt && !callbacks->deactivate))
        return kXSchedErrorInvalidValue;
    return create_hw_queue(hwq, *callbacks, data, NULL);
}

XResult HwQueueCreateNative(HwQueueHandle *hwq, const char *platform, const char *device,
                            void *native_queue, int (*synchronize)(void *native_queue)) {
    if (!synchronize) return kXSchedErrorInvalidValue;
    HwQueueCallbacks names = {.platform = platform, .device = device};
    return create_hw_queue(hwq, names, native_queue, synchronize);
}

XResult HwQueueGetNative(HwQueueHandle hwq, void **native) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (!native) return kXSchedErrorInvalidValue;
    *native = hw->data;
    return kXSchedSuccess;
}

XResult HwQueueDestroy(HwQueueHandle hwq) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (XS_LOAD(hw->xqueue)) return kXSchedErrorNotAllowed;
    return xs_object_withdraw(&hw->object) ? kXSchedSuccess : kXSchedErrorNotFound;
}

XResult xs_hw_synchronize(HwQueue *hw) {
    if (!hw->synchronize_native) return hw->callbacks.synchronize(hw->data);
    return hw->synchronize_native(hw->data) ? kXSchedErrorHardware : kXSchedSuccess;
}

static int64_t wait_for_hw(XsNative native, uint64_t ticket) {
    return xs_hw_synchronize(((XQueue *)(uintptr_t)native.queue)->hw);
}

static void note_error(XQueue *xqueue, XResult error) {
    EXCHANGE(xqueue->error, kXSchedSuccess, error);
}

static void control_hw(XsNative native, XsActionKind action) {
    XQueue *xqueue = (XQueue *)(uintptr_t)native.queue;
    HwQueueCallbacks *callbacks = &xqueue->hw->callbacks;
    XResult (*const by_action[])(void *) = {
        [XS_DEACTIVATE] = callbacks->deactivate,
        [XS_REACTIVATE] = callbacks->reactivate,
        [XS_INTERRUPT] = callbacks->interrupt,
        [XS_RESTORE] = callbacks->restore,
    };
    note_error(xqueue, by_action[action](xqueue->hw->data));
}

/* ---- HwCommand ---- */

XResult HwCommandCreateCallback(HwCommandHandle *handle, LaunchCallback launch, void *data) {
    if (!handle || !launch) return kXSchedErrorInvalidValue;
    HwCommand *command = xs_object_create(sizeof *command, NULL);
    if (!command) return kXSchedErrorOutOfMemory;
    command->launch = launch;
    command->data = data;
    return (*handle = xs_object_publish(&command->object, HW_COMMAND)) ? kXSchedSuccess
                                                                       : kXSchedErrorOutOfMemory;
}

XResult HwCommandDestroy(HwCommandHandle handle) {
    USE(HwCommand, command, HW_COMMAND, handle);
    return xs_object_withdraw(&command->object) ? kXSchedSuccess : kXSchedErrorNotFound;
}

static XsOutcome launch_command(void *arguments) {
    Submission *submission = arguments;
    HwCommand *command = submission->command;
    XResult result = command->launch(submission->xqueue->hw->object.handle, command->data);
    XS_STORE(command->result, result);
    XS_STORE(command->launched, true);
    note_error(submission->xqueue, result);
    if (XS_LOAD(command->is_given_up)) xs_object_withdraw(&command->object);
    return (XsOutcome){kXSchedSuccess, 0};
}

static void release_command(void *arguments) {
    HwCommand *command = ((Submission *)arguments)->command;
    XS_STORE(command->forgotten, true);
    if (XS_LOAD(command->is_given_up)) xs_object_withdraw(&command->object);
    xs_object_put(&command->object);
}

/* ---- XQueue ---- */

static void free_xqueue(XsObject *object) {
    XQueue *xqueue = (XQueue *)object;
    if (xqueue->queue) xs_queue_release(xqueue->queue);
    xs_object_put(&xqueue->hw->object);
}

static int max_level(HwQueue *hw) {
    return 1 + !!hw->callbacks.deactivate + !!hw->callbacks.interrupt;
}

bool xs_is_taken_by_shim(HwQueue *hw) {
    __attribute__((cleanup(xs_announced_put))) XsAnnounced *announced =
        hw->synchronize_native ? xs_announced_get((uintptr_t)hw->data) : NULL;
    return announced;
}

static XQueueHandle create_xqueue(HwQueue *hw) {
    XQueue *xqueue = xs_object_create(sizeof *xqueue, free_xqueue);
    if (!xqueue) return 0;
    xs_object_retain(&hw->object);
    xqueue->hw = hw;
    if (!xs_is_taken_by_shim(hw)) {
        XsEngineConfig config = {hw->platform.text, hw->device.text, .max_level = max_level(hw)};
        XsDriver driver = {.wait = wait_for_hw, .control = control_hw, .wait_clears_error = true};
        xqueue->queue = xs_queue_create(&config, &driver, (XsNative){0, (uintptr_t)xqueue});
        if (!xqueue->queue) return xs_object_put(&xqueue->object), 0;
    }
    return xs_object_publish(&xqueue->object, X_QUEUE);
}

XResult XQueueCreate(XQueueHandle *xq, HwQueueHandle hwq, int64_t level, int64_t flags) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (!xq || level < 0 || level > kPreemptLevelInterrupt || flags != kQueueCreateFlagNone)
        return kXSchedErrorInvalidValue;
    if (!EXCHANGE(hw->xqueue, 0, UINT64_MAX)) return kXSchedErrorNotAllowed;
    XQueueHandle created = create_xqueue(hw);
    XS_STORE(hw->xqueue, created);
    if (!created) return kXSchedErrorOutOfMemory;
    XResult result = level ? XQueueSetPreemptLevel(created, level) : kXSchedSuccess;
    if (result == kXSchedSuccess)
        *xq = created;
    else
        XQueueDestroy(created);
    return result;
}

XResult XQueueDestroy(XQueueHandle xq) {
    USE(XQueue, xqueue, X_QUEUE, xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    XQueueResume(xq, kQueueResumeFlagNone);
    XResult result = XQueueWaitAll(xq);
    if (!xs_object_withdraw(&xqueue->object)) return kXSchedErrorNotFound;
    if (xqueue->queue) xs_queue_close(xqueue->queue);
    XS_STORE(xqueue->hw->xqueue, 0);
    return result == kXSchedErrorNotFound ? kXSchedSuccess : result;
}

XResult XQueueGet(XQueueHandle *xq, HwQueueHandle hwq) {
    USE(HwQueue, hw, HW_QUEUE, hwq);
    if (!xq) return kXSchedErrorInvalidValue;
    USE(XQueue, xqueue, X_QUEUE, XS_LOAD(hw->xqueue));
    *xq = xqueue->object.handle;
    return kXSchedSuccess;
}

XResult XQueueSetPreemptLevel(XQueueHandle xq, XPreemptLevel level) {
    USE_ENGINE(xq);
    if (level < kPreemptLevelBlock || level > kPreemptLevelInterrupt)
        return kXSchedErrorInvalidValue;
    if (xqueue->queue && (int)level > max_level(xqueue->hw)) return kXSchedErrorNotSupported;
    int before = xs_engine_level(engine);
    if (xs_engine_set_level(engine, level) == (int)level) return kXSchedSuccess;
    xs_engine_set_level(engine, before);
    return kXSchedErrorNotSupported;
}

XResult XQueueSetLaunchConfig(XQueueHandle xq, int64_t threshold, int64_t batch_size) {
    USE_ENGINE(xq);
    if (batch_size < 0 || batch_size > threshold || threshold > UINT32_MAX)
        return kXSchedErrorInvalidValue;
    xs_engine_set_limits(engine, threshold, batch_size);
    return kXSchedSuccess;
}

static uint64_t submit(XsQueue *queue, Submission submission) {
    XsCommand timed = {xs_key(0, (uintptr_t)submission.command->launch), 1, false, NULL};
    uint64_t number = xs_queue_try_turn(queue, timed);
    if (number) {
        xs_queue_end_turn(queue, launch_command(&submission));
        return number;
    }
    XsCall *call = xs_call_create(launch_command, sizeof submission);
    xs_object_retain(&submission.command->object);
    xs_call_on_free(call, release_command);
    number = xs_queue_hold(queue, timed, call, &submission);
    if (number) return number;
    xs_object_put(&submission.command->object);
    if (xs_inside_driver()) return 0;
    number = xs_queue_await_turn(queue, timed);
    xs_queue_end_turn(queue, launch_command(&submission));
    return number;
}

XResult XQueueSubmit(XQueueHandle xq, HwCommandHandle handle) {
    USE(XQueue, xqueue, X_QUEUE, xq);
    USE(HwCommand, command, HW_COMMAND, handle);
    if (!EXCHANGE(command->xqueue, 0, xq)) return kXSchedErrorNotAllowed;
    Submission submission = {xqueue, command};
    if (!xqueue->queue) {
        launch_command(&submission);
        return kXSchedSuccess;
    }
    uint64_t number = submit(xqueue->queue, submission);
    XS_STORE(command->number, number);
    if (!number) XS_STORE(command->xqueue, 0);
    return number ? kXSchedSuccess : kXSchedErrorOutOfMemory;
}

/* Returns what `synchronize` said. */
static XResult wait_for(XQueue *xqueue, uint64_t number) {
    if (!xqueue->queue) return xs_hw_synchronize(xqueue->hw);
    xs_queue_wait_completed(xqueue->queue, number, XS_NO_TIMEOUT);
    return xs_queue_take_failure(xqueue->queue);
}

void xs_xqueue_await(XQueue *xqueue, uint64_t number) {
    note_error(xqueue, wait_for(xqueue, number));
}

XResult XQueueWait(XQueueHandle xq, HwCommandHandle handle) {
    USE_ENGINE(xq);
    USE(HwCommand, command, HW_COMMAND, handle);
    if (xs_inside_driver() || XS_LOAD(command->xqueue) != xq) return kXSchedErrorNotAllowed;
    /* A dropped command's number is now another's. */
    if (XS_LOAD(command->forgotten) && !XS_LOAD(command->launched)) return kXSchedErrorDropped;
    uint64_t number = XS_LOAD(command->number);
    XResult failure = wait_for(xqueue, number ? number : XS_ALL), own = XS_LOAD(command->result);
    if (!XS_LOAD(command->launched)) own = kXSchedErrorDropped;
    if (own == kXSchedSuccess) return failure;
    EXCHANGE(xqueue->error, own, kXSchedSuccess);
    note_error(xqueue, failure);
    return own;
}

XResult XQueueWaitAll(XQueueHandle xq) {
    USE_ENGINE(xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    xs_xqueue_await(xqueue, XS_ALL);
    return __atomic_exchange_n(&xqueue->error, kXSchedSuccess, __ATOMIC_RELAXED);
}

XResult XQueueQuery(XQueueHandle xq, XQueueState *state) {
    USE_ENGINE(xq);
    if (!state) return kXSchedErrorInvalidValue;
    if (announced && !announced->is_busy) return kXSchedErrorNotSupported;
    bool busy = announced ? announced->is_busy(announced->native)
                          : !xs_queue_wait_completed(xqueue->queue, XS_ALL, 0);
    *state = busy ? kQueueStateReady : kQueueStateIdle;
    return kXSchedSuccess;
}

XResult XQueueSuspend(XQueueHandle xq, int64_t flags) {
    USE_ENGINE(xq);
    if (flags & ~(int64_t)kQueueSuspendFlagSyncHwQueue) return kXSchedErrorInvalidValue;
    if (flags && (announced || xs_engine_level(engine) > 1)) return kXSchedErrorNotSupported;
    if (flags && xs_inside_driver()) return kXSchedErrorNotAllowed;
    xs_engine_suspend(engine, true);
    if (announced) return kXSchedSuccess;
    uint64_t through = xs_queue_review(xqueue->queue);
    if (flags) xs_queue_wait_completed(xqueue->queue, through, XS_NO_TIMEOUT);
    return kXSchedSuccess;
}

XResult XQueueResume(XQueueHandle xq, int64_t flags) {
    USE_ENGINE(xq);
    if (flags & ~(int64_t)kQueueResumeFlagDropCommands) return kXSchedErrorInvalidValue;
    if (flags && announced) return kXSchedErrorNotSupported;
    if (flags) xs_queue_drop(xqueue->queue);
    xs_engine_suspend(engine, false);
    return kXSchedSuccess;
}

/* ---- Hints ---- */

int64_t xs_nearest_hint(XsHint name, int64_t value) {
#define RANGE_OF(constant, name, flag, lowest, highest) {lowest, highest},
    static const int64_t RANGES[][2] = {XS_HINTS(RANGE_OF)};
    return XS_MAX(RANGES[name][0], XS_MIN(value, RANGES[name][1]));
}

static bool fits(XsHint name, int64_t value) { return xs_nearest_hint(name, value) == value; }

static XResult hint(XQueueHandle xq, XsHint name, int64_t value) {
    USE_ENGINE(xq);
    if (!fits(name, value)) return kXSchedErrorInvalidValue;
    return xs_engine_hint(engine, name, value) ? kXSchedSuccess : kXSchedErrorNoServer;
}

XResult XHintPriority(XQueueHandle xq, int32_t priority) {
    return hint(xq, XS_HINT_PRIORITY, priority);
}

XResult XHintUtilization(XQueueHandle xq, int32_t utilization) {
    return hint(xq, XS_HINT_UTILIZATION, utilization);
}

XResult XHintTimeslice(XQueueHandle xq, int64_t timeslice_us) {
    return hint(xq, XS_HINT_TIMESLICE_US, timeslice_us);
}

XResult XHintDeadline(XQueueHandle xq, int64_t deadline_us) {
    return hint(xq, XS_HINT_DEADLINE_US, deadline_us);
}

XResult XHintKDeadline(XQueueHandle xq, int64_t k) { return hint(xq, XS_HINT_K, k); }

XResult XHintLaxity(XQueueHandle xq, int64_t laxity_us, int32_t lax_priority,
                    int32_t critical_priority) {
    if (!fits(XS_HINT_LAXITY_US, laxity_us) || !fits(XS_HINT_LAX_PRIORITY, lax_priority) ||
        !fits(XS_HINT_CRITICAL_PRIORITY, critical_priority))
        return kXSchedErrorInvalidValue;
    hint(xq, XS_HINT_LAX_PRIORITY, lax_priority);
    hint(xq, XS_HINT_CRITICAL_PRIORITY, critical_priority);
    return hint(xq, XS_HINT_LAXITY_US, laxity_us);
}

XResult XHintSetScheduler(XSchedulerType scheduler, XPolicyType policy) {
    if (scheduler < kSchedulerAppManaged || scheduler > kSchedulerGlobal)
        return kXSchedErrorInvalidValue;
    /* The two lists of schedulers are in the same order. */
    XsScopeResult result = xs_set_scheduler(scheduler - kSchedulerAppManaged, policy);
    if (result == XS_SCOPE_UNKNOWN_POLICY) return kXSchedErrorNotFound;
    return result == XS_SCOPE_SET ? kXSchedSuccess : kXSchedErrorNoServer;
}
