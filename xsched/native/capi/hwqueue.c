/* HwQueue: a driver's in-order queue, as a table of callbacks or by its own handle. */
#include "objects.h"

static XsMap by_native; /* the handles of those that HwQueueOfNative has made */

const char *XResultString(XResult result) {
    switch (result) {
    case kXSchedSuccess: return "success";
    case kXSchedErrorHardware: return "the driver failed";
    case kXSchedErrorInvalidValue: return "an argument is out of range, or NULL";
    case kXSchedErrorNotFound: return "no such handle";
    case kXSchedErrorNotAllowed: return "not allowed in this state";
    case kXSchedErrorNotSupported: return "the queue does not support that";
    case kXSchedErrorBadResponse: return "no server answered";
    case kXSchedErrorUnknown: break;
    }
    return "unknown error, such as a lack of memory";
}

static XResult create(HwQueueHandle *hwq, HwQueueCallbacks callbacks, void *data,
                      int (*synchronize_native)(void *)) {
    if (!hwq || !callbacks.platform || !callbacks.device || !*callbacks.device)
        return kXSchedErrorInvalidValue;
    HwQueue *hw = xs_object_create(sizeof *hw, NULL);
    if (!hw) return kXSchedErrorUnknown;
    hw->callbacks = callbacks;
    hw->synchronize_native = synchronize_native;
    hw->data = data;
    xs_device_text(&hw->platform, callbacks.platform);
    xs_device_text(&hw->device, callbacks.device);
    *hwq = xs_object_publish(&hw->object, XS_HW_QUEUE);
    return *hwq ? kXSchedSuccess : kXSchedErrorUnknown;
}

XResult HwQueueCreate(HwQueueHandle *hwq, const HwQueueCallbacks *callbacks, void *data) {
    if (!callbacks || callbacks->size < sizeof *callbacks || !callbacks->synchronize ||
        !callbacks->deactivate != !callbacks->reactivate ||
        !callbacks->interrupt != !callbacks->restore ||
        (callbacks->interrupt && !callbacks->deactivate))
        return kXSchedErrorInvalidValue;
    return create(hwq, *callbacks, data, NULL);
}

XResult HwQueueCreateNative(HwQueueHandle *hwq, const char *platform, const char *device,
                            void *native_queue, int (*synchronize)(void *native_queue)) {
    if (!synchronize) return kXSchedErrorInvalidValue;
    HwQueueCallbacks names = {.platform = platform, .device = device};
    return create(hwq, names, native_queue, synchronize);
}

XResult HwQueueGetNative(HwQueueHandle hwq, void **native) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    if (!native) return kXSchedErrorInvalidValue;
    *native = hw->data;
    return kXSchedSuccess;
}

static HwQueueHandle known_for(void *native) {
    HwQueueHandle hwq = (uintptr_t)xs_map_get(&by_native, native);
    return HwQueueGetNative(hwq, &(void *){0}) == kXSchedSuccess ? hwq : 0;
}

XResult HwQueueOfNative(HwQueueHandle *hwq, const char *platform, const char *device, void *native,
                        int (*synchronize)(void *)) {
    if (!hwq || !native) return kXSchedErrorInvalidValue;
    XS_LOCKED(&xs_tables_lock);
    HwQueueHandle found = known_for(native);
    if (!found) {
        XResult result = HwQueueCreateNative(&found, platform, device, native, synchronize);
        if (result != kXSchedSuccess) return result;
        if (!xs_map_put(&by_native, native, (void *)(uintptr_t)found))
            return HwQueueDestroy(found), kXSchedErrorUnknown;
    }
    *hwq = found;
    return kXSchedSuccess;
}

XsQueue *xs_shims_queue(void *native) {
    return xs_find(NULL, (XsNative){XS_ANY, (uintptr_t)native, 0});
}

XResult HwQueueFindNative(HwQueueHandle *hwq, const char *platform, void *native,
                          int (*synchronize)(void *)) {
    if (!hwq || !native) return kXSchedErrorInvalidValue;
    XsQueue *queue = xs_shims_queue(native);
    if (queue) xs_queue_release(queue);
    if (!queue && !known_for(native)) return kXSchedErrorNotFound;
    /* The shim knows the device, so this key is never used. */
    return HwQueueOfNative(hwq, platform, platform, native, synchronize);
}

XResult HwQueueDestroy(HwQueueHandle hwq) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    if (XS_LOAD(hw->xqueue)) return kXSchedErrorNotAllowed;
    XS_LOCKED(&xs_tables_lock);
    if (hw->data && known_for(hw->data) == hwq) xs_map_remove(&by_native, hw->data);
    return xs_object_withdraw(&hw->object) ? kXSchedSuccess : kXSchedErrorNotFound;
}

XResult xs_hw_synchronize(HwQueue *hw) {
    if (!hw->synchronize_native) return hw->callbacks.synchronize(hw->data);
    return hw->synchronize_native(hw->data) ? kXSchedErrorHardware : kXSchedSuccess;
}

XResult HwQueueSynchronize(HwQueueHandle hwq) {
    USE(HwQueue, hw, XS_HW_QUEUE, hwq);
    return xs_hw_synchronize(hw);
}
