/* HwCommand: a callback that hands one piece of work to the driver. */
#include "objects.h"

typedef struct {
    XQueue *xqueue;
    HwCommand *command;
} Submission;

XResult HwCommandCreateCallback(HwCommandHandle *handle, LaunchCallback launch, void *data) {
    if (!handle || !launch) return kXSchedErrorInvalidValue;
    HwCommand *command = xs_object_create(sizeof *command, NULL);
    if (!command) return kXSchedErrorUnknown;
    command->launch = launch;
    command->data = data;
    *handle = xs_object_publish(&command->object, XS_HW_COMMAND);
    return *handle ? kXSchedSuccess : kXSchedErrorUnknown;
}

XResult HwCommandDestroy(HwCommandHandle handle) {
    if (xs_was_withdrawn(handle, XS_HW_COMMAND)) return kXSchedSuccess;
    USE(HwCommand, command, XS_HW_COMMAND, handle);
    xs_object_withdraw(&command->object);
    return kXSchedSuccess;
}

XResult HwQueueLaunch(HwQueueHandle hwq, HwCommandHandle handle) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    USE(HwCommand, command, XS_HW_COMMAND, handle);
    if (!EXCHANGE(command->xqueue, 0, UINT64_MAX)) return kXSchedErrorNotFound;
    xs_object_withdraw(&command->object);
    return command->launch(hwq, command->data);
}

/* ---- Submitting ---- */

static XsOutcome launch(void *arguments) {
    Submission *submission = arguments;
    HwCommand *command = submission->command;
    XResult result = command->launch(submission->xqueue->hw->object.handle, command->data);
    XS_STORE(command->result, result);
    xs_note_error(submission->xqueue, result);
    if (result == kXSchedSuccess) xs_object_withdraw(&command->object);
    return (XsOutcome){kXSchedSuccess, 0};
}

static void forget_held(void *arguments) {
    HwCommand *command = ((Submission *)arguments)->command;
    if (XS_LOAD(command->result) == kXSchedSuccess) xs_object_withdraw(&command->object);
    xs_object_put(&command->object);
}

static uint64_t hold(XsQueue *queue, XsCommand timed, Submission submission) {
    XsCall *call = xs_call_create(launch, sizeof submission);
    xs_object_retain(&submission.command->object);
    xs_call_on_free(call, forget_held);
    uint64_t serial = xs_queue_hold(queue, timed, call, &submission);
    if (!serial) xs_object_put(&submission.command->object);
    return serial;
}

static uint64_t submit(XsQueue *queue, Submission submission) {
    XsCommand timed = {.key = xs_key(0, (uintptr_t)submission.command->launch), .units = 1};
    uint64_t serial = xs_queue_try_turn(queue, timed, true);
    if (!serial) {
        if ((serial = hold(queue, timed, submission)) || xs_inside_driver()) return serial;
        serial = xs_queue_await_turn(queue, timed);
    }
    xs_queue_end_turn(queue, launch(&submission));
    return serial;
}

XResult XQueueSubmit(XQueueHandle xq, HwCommandHandle handle) {
    USE(XQueue, xqueue, XS_X_QUEUE, xq);
    USE(HwCommand, command, XS_HW_COMMAND, handle);
    if (!EXCHANGE(command->xqueue, 0, xq)) return kXSchedErrorNotFound;
    xs_note_submitted();
    Submission submission = {xqueue, command};
    if (xqueue->is_shims) return launch(&submission), kXSchedSuccess;
    uint64_t serial = submit(xqueue->queue, submission);
    XS_STORE(command->serial, serial);
    if (!serial) XS_STORE(command->xqueue, 0);
    return serial ? kXSchedSuccess : kXSchedErrorUnknown;
}

/* ---- Waiting ---- */

XResult XQueueWait(XQueueHandle xq, HwCommandHandle handle) {
    USE_XQUEUE(xq);
    if (xs_inside_driver()) return kXSchedErrorNotAllowed;
    __attribute__((cleanup(end_use))) XsObject *object = xs_object_get(handle, XS_HW_COMMAND);
    HwCommand *command = (HwCommand *)object;
    if (!command && !xs_was_withdrawn(handle, XS_HW_COMMAND)) return kXSchedErrorNotFound;
    /* It has been launched or dropped, so it ends no later than what is in flight now. */
    if (!command) return xs_xqueue_await(xqueue, xs_last_allowed(xqueue->queue));

    if (XS_LOAD(command->xqueue) != xq) return kXSchedErrorNotAllowed;
    XResult failure = xs_xqueue_await(xqueue, XS_LOAD(command->serial));
    XResult own = XS_LOAD(command->result);
    if (own == kXSchedSuccess) return failure;
    xs_object_withdraw(object);
    EXCHANGE(xqueue->error, own, kXSchedSuccess);
    xs_note_error(xqueue, failure);
    return own;
}
