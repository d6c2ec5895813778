/* What only CUDA knows of a stream: its context, its device, and whether it is capturing. */
#include "streams.h"

enum { MAX_DEVICES = 256 };

/* The one question that is sure not to harm a capture. On the legacy stream it fails while any
 * blocking stream is capturing. */
static bool is_live(CUstream stream) {
    CUstreamCaptureStatus status;
    return !xs_real(cuStreamIsCapturing)(stream, &status) &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

CUcontext context_unless_capturing(CUstream stream) {
    CUcontext context;
    return is_live(stream) && !xs_real(cuStreamGetCtx)(stream, &context) ? context : NULL;
}

CUcontext current_context(void) {
    CUcontext context;
    return xs_real(cuCtxGetCurrent)(&context) ? NULL : context;
}

const char *key_of_device(CUdevice device) {
    static _Thread_local XsDeviceKey key;
    CUuuid uuid;
    if (xs_real(cuDeviceGetUuid_v2)(&uuid, device)) return "";
    XsCard card = {0};
    memcpy(card.uuid, uuid.bytes, sizeof card.uuid);
    xs_card_key(&card, key.text);
    return key.text;
}

const char *key_of_current_device(void) {
    CUdevice device;
    return xs_real(cuCtxGetDevice)(&device) ? "" : key_of_device(device);
}

const char *key_of_context(CUcontext context) {
    if (!context || xs_real(cuCtxPushCurrent_v2)(context)) return "";
    const char *key = key_of_current_device();
    xs_real(cuCtxPopCurrent_v2)(&context);
    return key;
}

/* In the default mode, our asking after an event would invalidate another thread's capture. */
void start_thread(CUcontext context) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    xs_real(cuThreadExchangeStreamCaptureMode)(&mode);
    xs_real(cuCtxSetCurrent)(context);
}

/* An event must be of its stream's context, which need not be the current one. */
CUresult create_event(CUcontext context, CUevent *event) {
    CUresult status = xs_real(cuCtxPushCurrent_v2)(context);
    if (status) return status;
    status = xs_real(cuEventCreate)(event, CU_EVENT_DISABLE_TIMING);
    xs_real(cuCtxPopCurrent_v2)(&context);
    return status;
}

/* Another thread may have begun a capture while this one was held. */
CUresult record_event(CUevent event, CUstream stream) {
    return is_live(stream) ? xs_real(cuEventRecord)(event, stream) : CUDA_ERROR_CAPTURED_EVENT;
}

/* The driver does not tell how often a primary context has been retained, so we count. */
static struct {
    CUcontext context;
    int retained;
} primaries[MAX_DEVICES];

void retain_primary(CUdevice device, CUcontext context) {
    if ((unsigned)device >= MAX_DEVICES) return;
    __atomic_store_n(&primaries[device].context, context, __ATOMIC_RELEASE);
    __atomic_add_fetch(&primaries[device].retained, 1, __ATOMIC_ACQ_REL);
}

/* One that we did not see retained could be any. */
CUcontext primary_context(CUdevice device) {
    bool is_known = (unsigned)device < MAX_DEVICES;
    CUcontext known = is_known ? __atomic_load_n(&primaries[device].context, __ATOMIC_ACQUIRE) : 0;
    return known ?: (CUcontext)XS_ANY;
}

bool is_last_release(CUdevice device) {
    return (unsigned)device < MAX_DEVICES &&
           __atomic_load_n(&primaries[device].retained, __ATOMIC_ACQUIRE) == 1;
}

CUcontext release_primary(CUdevice device) {
    bool is_kept = (unsigned)device < MAX_DEVICES &&
                   __atomic_sub_fetch(&primaries[device].retained, 1, __ATOMIC_ACQ_REL) > 0;
    return is_kept ? NULL : primary_context(device);
}

/* For xsched/cuda/hal.h, whose stream may have had no launch yet. */
__attribute__((visibility("default"))) int xsched_cuda_schedule(CUstream stream) {
    XsQueue *queue = xs_implicit_queue(stream);
    if (queue) xs_queue_release(queue);
    return queue != NULL;
}
