/* XSched's way to make a HwQueue of a CUDA stream. It needs neither cuda.h nor -lcuda, since most
 * programs have only the runtime library. */
#pragma once
#include "xsched/platform.h"

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

typedef struct CUstream_st *CUstream;

/* A function of the driver, or our shim's wrapper of it. */
#define XSCHED_CUDA(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))

static inline void *xsched_cuda_driver(void) { return dlopen("libcuda.so.1", RTLD_LAZY); }

static inline int xsched_cuda_synchronize(void *stream) {
    void *driver = xsched_cuda_driver();
    return XSCHED_CUDA(cuStreamSynchronize, void *)(stream);
}

static inline XResult xsched_cuda_adopt(CUstream stream, char key[XS_KEY_ROOM]) {
    void *driver = xsched_cuda_driver(), *context;
    XsCard card;
    memset(&card, 0, sizeof card);
    int device;
    /* The handles of the default streams name one for each context or thread. */
    if (!driver || (uintptr_t)stream <= 2) return kXSchedErrorNotSupported;
    if (XSCHED_CUDA(cuStreamGetCtx, CUstream, void **)(stream, &context) ||
        XSCHED_CUDA(cuCtxPushCurrent_v2, void *)(context))
        return kXSchedErrorInvalidValue;
    int failed = XSCHED_CUDA(cuCtxGetDevice, int *)(&device) ||
                 XSCHED_CUDA(cuDeviceGetUuid_v2, void *, int)(card.uuid, device);
    XSCHED_CUDA(cuCtxPopCurrent_v2, void **)(&context);
    if (failed) return kXSchedErrorHardware;
    xs_card_key(&card, key);
    void *shim = dlopen("libxsched_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    int (*schedule)(CUstream) = shim ? (int (*)(CUstream))dlsym(shim, "xsched_cuda_schedule") : 0;
    if (schedule) schedule(stream);
    return kXSchedSuccess;
}

static inline XResult CudaQueueCreate(HwQueueHandle *hwq, CUstream stream) {
    char key[XS_KEY_ROOM];
    XResult result = xsched_cuda_adopt(stream, key);
    return result ? result : HwQueueOfNative(hwq, "cuda", key, stream, xsched_cuda_synchronize);
}

static inline XResult CudaQueueGet(HwQueueHandle *hwq, CUstream stream) {
    char key[XS_KEY_ROOM];
    XResult result = xsched_cuda_adopt(stream, key);
    return result ? result : HwQueueFindNative(hwq, "cuda", stream, xsched_cuda_synchronize);
}
