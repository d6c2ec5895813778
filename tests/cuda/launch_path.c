/* Programs whose launches the tests count: launch_path NAME
 *
 * They read the device's memory directly, so they run on the stand-in alone. Each prints a number,
 * and then waits for the end of its input, so that its queues can be looked at. */
#include "../../benchmarks/yardstick/cukernels.h"

#include <string.h>

enum { SHORT = 1, LONG = 400000 }; /* rounds: for 2 us, and for 1 ms */

static CUcontext contexts[2];
static CUfunction step_all;
static volatile uint32_t rounds_done;
static struct Private {
    __typeof__(cuLaunchKernel) *launch;
    __typeof__(cuCtxSetCurrent) *set_current;
    __typeof__(cuStreamBeginCapture) *begin_capture;
} *unseen;

static void launch(CUstream stream, uint32_t rounds, int times) {
    void *arguments[] = {&(volatile void *){&rounds_done}, &rounds, &(int){1}, &(int){0}};
    while (times--) CHECK(cuLaunchKernel(step_all, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static CUstream new_stream(void) {
    CUstream stream;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void capture(CUstream stream, __typeof__(cuStreamBeginCapture) *begin, size_t launches) {
    CUgraph graph;
    size_t nodes;
    CHECK(begin(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(stream, SHORT, launches);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphGetNodes(graph, NULL, &nodes));
    CHECK(nodes != launches);
}

/* It makes its context current before each launch, as some bindings do. */
static int many_short_kernels(void) {
    CUstream streams[] = {NULL, CU_STREAM_PER_THREAD, new_stream()};
    capture(streams[2], cuStreamBeginCapture, 1);
    for (int i = 0; i < 9000; i++) {
        CHECK(cuCtxSetCurrent(contexts[0]));
        launch(streams[i / 100 % 3], SHORT, 1);
        if (i % 100 == 99) CHECK(cuStreamSynchronize(streams[i / 100 % 3]));
    }
    return rounds_done;
}

/* Returns the most that were in flight, once the kernel has become 500 times as long. */
static int a_kernel_that_grows(void) {
    for (int i = 0; i < 20; i++) {
        launch(NULL, SHORT, 100);
        CHECK(cuStreamSynchronize(NULL));
    }
    rounds_done = 0;
    int most = 0;
    for (int launched = 1; launched <= 60; launched++) {
        launch(NULL, LONG, 1);
        int in_flight = launched - rounds_done / LONG;
        if (in_flight > most) most = in_flight;
    }
    return most;
}

/* Gives the first device 1 + 4 + 16 + 64 launches, and the second 2 + 8 + 32. */
static int two_devices(void) {
    CUcontext popped;
    launch(NULL, SHORT, 1);
    CHECK(cuCtxPushCurrent(contexts[1]));
    launch(NULL, SHORT, 2);
    CHECK(cuCtxPopCurrent(&popped));
    launch(NULL, SHORT, 4);
    CHECK(cuCtxSetCurrent(contexts[1]));
    launch(NULL, SHORT, 8);
    CHECK(cuCtxSetCurrent(contexts[0]));
    launch(NULL, SHORT, 16);
    /* A destroyed stream's handle comes back on the other device. */
    CUstream first = new_stream();
    CHECK(cuStreamSynchronize(first));
    CHECK(cuStreamDestroy(first));
    CHECK(cuCtxSetCurrent(contexts[1]));
    CHECK(new_stream() != first);
    launch(first, SHORT, 32);
    /* Destroying the current context uncovers the one beneath. */
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    CHECK(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, NULL));
    CHECK(cuCtxSetCurrent(contexts[0]));
    CHECK(create(&popped, 0, 1));
    CHECK(cuStreamSynchronize(NULL));
    CHECK(cuCtxDestroy(popped));
    launch(NULL, SHORT, 64);
    return 0;
}

static int unseen_calls(void) {
    capture(new_stream(), unseen->begin_capture, 50);
    launch(NULL, SHORT, 1);
    CHECK(unseen->set_current(contexts[1]));
    launch(NULL, SHORT, 100);
    return 0;
}

/* It is a client for the GPU report's count of launches. */
static int counted_sections(void) {
    void *arguments[] = {&(volatile void *){&rounds_done}, &(int){1}, &(int){1}, &(int){0}};
    for (int hidden = 0; hidden < 2; hidden++) {
        launch(NULL, SHORT, 3);
        puts(hidden ? "private" : "public"), fflush(stdout), getchar();
        launch(NULL, SHORT, 5 - hidden);
        if (hidden) CHECK(unseen->launch(step_all, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
        CHECK(cuCtxSynchronize());
        puts("5"), fflush(stdout), getchar();
    }
    exit(0);
}

/* Each kernel has two side streams waiting for it, which then run one of their own. */
static int side_streams(void) {
    CUstream streams[] = {new_stream(), new_stream(), new_stream()};
    CUevent event;
    CHECK(cuEventCreate(&event, 0));
    for (int i = 0; i < 300000; i++) {
        CUstream stream = streams[i % 3];
        if (i % 3) CHECK(cuStreamWaitEvent(stream, event, 0));
        launch(stream, LONG, 1);
        if (i % 3 == 0) CHECK(cuEventRecord(event, stream));
        if (i % 30 == 29) CHECK(cuCtxSynchronize());
    }
    return 0;
}

int main(int count, char **words) {
    CUmodule module;
    CHECK(cuInit(0));
    CHECK(cuGetExportTable((const void **)&unseen, &(CUuuid){0}));
    for (int device = 0; device < 2; device++)
        CHECK(cuDevicePrimaryCtxRetain(&contexts[device], device));
    CHECK(cuCtxSetCurrent(contexts[0]));
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&step_all, module, "step_all"));
#define PLAY(scenario)                                                                             \
    if (!strcmp(words[1], #scenario)) printf("%d\n", scenario())
    PLAY(many_short_kernels);
    PLAY(a_kernel_that_grows);
    PLAY(two_devices);
    PLAY(unseen_calls);
    PLAY(counted_sections);
    PLAY(side_streams);
    fflush(stdout);
    return getchar() != EOF;
}
