/* Devices, contexts, and the look-up of functions. */
#include "driver.h"

static bool initialized;
static struct CUctx_st contexts[64]; /* the first are the primary ones */
static _Thread_local CUcontext stack[16];
static _Thread_local int depth;

CUresult do_cuInit(unsigned flags) { return initialized = true, CUDA_SUCCESS; }
CUresult do_cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult do_cuGetErrorName(CUresult error, const char **text) {
    static _Thread_local char name[32];
    sprintf(name, "error %d", error);
    return *text = name, CUDA_SUCCESS;
}

CUresult do_cuGetErrorString(CUresult error, const char **text) {
    return do_cuGetErrorName(error, text);
}

CUresult do_cuGetProcAddress_v2(const char *name, void **found, int version, cuuint64_t flags,
                                CUdriverProcAddressQueryResult *result) {
    if (!name || !found || version > CUDA_VERSION) return CUDA_ERROR_INVALID_VALUE;
    bool takes_per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    CUdriverProcAddressQueryResult verdict = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    *found = NULL;
    for (const Entry *entry = entries; entry->name; entry++) { /* the better come later */
        if (strcmp(entry->name, name) || (entry->is_per_thread && !takes_per_thread)) continue;
        if (entry->version <= version)
            *found = getenv("STAND_IN_HIDES") ? entry->hidden : entry->exported;
        verdict = *found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (result) *result = verdict;
    return CUDA_SUCCESS;
}

CUresult do_cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags) {
    TRY(do_cuGetProcAddress_v2(name, found, version, flags, NULL));
    return *found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* The real tables are not documented. This one, for the id 0, holds ways round any shim. */
CUresult do_cuGetExportTable(const void **table, const CUuuid *id) {
    static const void *const own[] = {cuLaunchKernel, cuCtxSetCurrent, cuStreamBeginCapture_v2};
    if (memcmp(id, &(CUuuid){0}, sizeof *id)) return CUDA_ERROR_INVALID_VALUE;
    return *table = own, CUDA_SUCCESS;
}

/* ---- Devices ---- */

static CUresult check_device(CUdevice device) {
    if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
    return (unsigned)device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult do_cuDeviceGetCount(int *count) { return *count = DEVICES, check_device(0); }
CUresult do_cuDeviceGet(CUdevice *device, int ordinal) { return check_device(*device = ordinal); }

CUresult do_cuDeviceGetName(char *name, int room, CUdevice device) {
    snprintf(name, room, "Stand-in");
    return check_device(device);
}

CUresult do_cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    memset(uuid, 0xab + device, sizeof *uuid);
    return check_device(device);
}

CUresult do_cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    return do_cuDeviceGetUuid(uuid, device);
}

CUresult do_cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    return *major = 8, *minor = 0, check_device(device);
}

CUresult do_cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 1,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH] = 1,
    };
    if (attribute >= COUNT(values)) return CUDA_ERROR_INVALID_VALUE;
    return *value = values[attribute], check_device(device);
}

/* ---- Contexts ---- */

CUresult current(CUcontext *context) {
    if (!initialized) return CUDA_ERROR_NOT_INITIALIZED;
    if (!(*context = stack[depth])) return CUDA_ERROR_INVALID_CONTEXT;
    return (*context)->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUcontext begin(CUcontext context, CUdevice device) {
    if (!context->alive) context->legacy = make_lane(context, LEGACY);
    context->alive = true;
    context->device = device;
    return context;
}

static void finish(CUcontext context) {
    for (Lane *lane = lanes; lane; lane = lane->next)
        if (lane->context == context) await((Point){lane, lane->submitted});
}

static CUresult end(CUcontext context) {
    context->alive = false;
    context->life++;
    finish(context);
    return CUDA_SUCCESS;
}

CUresult do_cuCtxGetCurrent(CUcontext *context) { return *context = stack[depth], check_device(0); }

CUresult do_cuCtxPushCurrent_v2(CUcontext context) {
    return context ? (stack[++depth] = context, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult do_cuCtxPopCurrent_v2(CUcontext *context) {
    if (context) *context = stack[depth];
    return depth ? (depth--, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult do_cuCtxSetCurrent(CUcontext context) {
    depth -= depth > 0;
    return context ? do_cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult do_cuCtxCreate_v2(CUcontext *made, unsigned flags, CUdevice device) {
    TRY(check_device(device));
    CUcontext context = contexts + DEVICES;
    while (context->alive) context++;
    return do_cuCtxPushCurrent_v2(*made = begin(context, device));
}

CUresult do_cuCtxDestroy_v2(CUcontext context) {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    depth -= stack[depth] == context;
    return end(context);
}

CUresult do_cuCtxGetDevice(CUdevice *device) {
    CUcontext context;
    TRY(current(&context));
    return *device = context->device, CUDA_SUCCESS;
}

CUresult do_cuCtxSynchronize(void) {
    CUcontext context;
    TRY(current(&context));
    for (Lane *lane = lanes; lane; lane = lane->next)
        if (lane->context == context && lane->capture)
            return invalidate(lane->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    finish(context);
    return CUDA_SUCCESS;
}

CUresult do_cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(check_device(device));
    contexts[device].retained++;
    return *context = begin(&contexts[device], device), CUDA_SUCCESS;
}

CUresult do_cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    TRY(check_device(device));
    if (!contexts[device].retained) return CUDA_ERROR_INVALID_CONTEXT;
    return --contexts[device].retained ? CUDA_SUCCESS : end(&contexts[device]);
}

CUresult do_cuDevicePrimaryCtxReset_v2(CUdevice device) {
    TRY(check_device(device));
    return end(&contexts[device]);
}
