/* What only CUDA knows of a stream: its context, its device, and whether it is capturing.
 *
 * A launch must not pay for questions to the driver, so the shim remembers the answers, and watches
 * the calls that change them. A library may make those unseen, through the driver's private tables.
 * Its launches are then charged to the wrong queue for a while, and still run as they would. */
#include "streams.h"

enum { MAX_DEVICES = 256, CREATED_BITS = 5 };

/* ---- Captures ---- */

/* How many the program has begun and not ended. Too high a count costs only a question. */
static int captures;

void begin_capture(void) { __atomic_add_fetch(&captures, 1, __ATOMIC_SEQ_CST); }

void end_capture(bool has_ended) {
    for (int count = XS_LOAD(captures); has_ended && count;)
        if (__atomic_compare_exchange_n(&captures, &count, count - 1, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            return;
}

bool is_capturing(void) { return XS_LOAD(captures); }

/* The one question that is sure not to harm a capture. On the legacy stream it fails while any
 * blocking stream is capturing. */
static bool is_live(CUstream stream) {
    CUstreamCaptureStatus status;
    return !xs_real(cuStreamIsCapturing)(stream, &status) &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

/* ---- A stream's context ---- */

typedef struct {
    CUstream stream;
    CUcontext context;
    uint64_t generation;
} Answer;

/* What the driver has told this thread. The default streams are the current context's. */
static _Thread_local struct {
    Answer default_stream, created[1 << CREATED_BITS];
} answers;
/* It rises whenever some handle may have come to mean something else. */
static uint64_t generation = 1;

void forget_contexts(void) { __atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED); }

CUcontext end_context(CUcontext context) {
    if (context) forget_contexts();
    return context;
}

void switch_context(CUcontext context) {
    if (context != answers.default_stream.context) answers.default_stream.generation = 0;
}

CUcontext context_unless_capturing(CUstream stream) {
    if (XS_LOAD(captures) && !is_live(stream)) return NULL;
    bool is_default = (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD;
    size_t place = (uintptr_t)stream * 0x9e3779b97f4a7c15ull >> (64 - CREATED_BITS);
    Answer *answer = is_default ? &answers.default_stream : &answers.created[place];
    uint64_t now = XS_LOAD(generation);
    if (answer->generation == now && (is_default || answer->stream == stream))
        return answer->context;
    CUcontext context;
    if (xs_real(cuStreamGetCtx)(stream, &context)) return NULL;
    *answer = (Answer){stream, context, now};
    return context;
}

CUcontext current_context(void) {
    CUcontext context;
    return xs_real(cuCtxGetCurrent)(&context) ? NULL : context;
}

/* ---- Devices ---- */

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

/* ---- Our events ---- */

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

/* A capture may have begun while this thread was held, or unseen, so here we always ask. The driver
 * refuses an event of another context than the stream's, which shows that our answer is stale. */
CUresult record_event(CUevent event, CUstream stream) {
    if (!is_live(stream)) return CUDA_ERROR_CAPTURED_EVENT;
    CUresult status = xs_real(cuEventRecord)(event, stream);
    if (status) forget_contexts();
    return status;
}

/* ---- Primary contexts ---- */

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
