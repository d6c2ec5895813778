/* A program written for XSched: it suspends one of its two streams by hand. */
#include "../../benchmarks/yardstick/cukernels.h"
#include "xsched/cuda/hal.h"
#include "xsched/xsched.h"

#include <pthread.h>
#include <unistd.h>

static CUcontext context;
static CUdeviceptr memory;

static void *fill(void *stream) {
    CHECK(cuCtxSetCurrent(context));
    for (int i = 0; i < 20; i++) CHECK(cuMemsetD32Async(memory, i, 1, stream));
    CHECK(cuStreamSynchronize(stream));
    return NULL;
}

static void *fill_and_say(void *stream) { return fill(stream), puts("the first has run"), NULL; }

int main(void) {
    CUstream streams[2];
    HwQueueHandle hardware[2], found;
    XQueueHandle queues[2];
    pthread_t thread;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemAlloc(&memory, 4));
    for (int i = 0; i < 2; i++) {
        CHECK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
        if (CudaQueueCreate(&hardware[i], streams[i]) ||
            XQueueCreate(&queues[i], hardware[i], kPreemptLevelBlock, kQueueCreateFlagNone) ||
            XQueueSetLaunchConfig(queues[i], 8, 4))
            return 1;
    }
    if (CudaQueueGet(&found, streams[1]) || found != hardware[1]) return 2;
    if (CudaQueueCreate(&found, NULL) != kXSchedErrorNotSupported) return 3;

    if (XQueueSuspend(queues[0], 0)) return 4;
    pthread_create(&thread, NULL, fill_and_say, streams[0]);
    usleep(50000);
    fill(streams[1]);
    puts("the second has run");
    if (XQueueResume(queues[0], 0)) return 5;
    pthread_join(thread, NULL);
    return HwQueueSynchronize(hardware[0]) != kXSchedSuccess;
}
