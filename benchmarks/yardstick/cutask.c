/* cltask.c's twin, on CUDA's driver API. It knows nothing of any scheduler.
 *
 *   cutask KERNELS GROUPS ITERS SECONDS [PATTERN [PHASE_MS [EVENTS [HOST_MS]]]]
 *
 * Arguments and output are cltask's. A GPU runs its groups all at once, and far faster than PoCL
 * does. So here the number of groups goes into the length of each thread's loop, which should make
 * a kernel last about as long as cltask's does on two cores.
 *
 * It uses the legacy default stream, or with CUTASK_STREAM, a `per-thread` or a `created` one.
 */
#include "cukernels.h"

#include <string.h>
#include <time.h>

#define LOCAL 64
#define MAX_GROUPS 32
#define ROUNDS_PER_ITER 12
#define MAX_TASKS (1 << 22)
#define PERIOD_US 20000

static double now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void sleep_until(double us) {
    struct timespec t = {(time_t)(us / 1e6), (long)((us - (time_t)(us / 1e6) * 1e6) * 1e3)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

int main(int argc, char **argv) {
    if (argc < 5) return fputs("usage: see the top of cutask.c\n", stderr), 2;
    int kernels = atoi(argv[1]), events = argc > 7 && atoi(argv[7]);
    uint32_t asked = atol(argv[2]), groups = asked < MAX_GROUPS ? asked : MAX_GROUPS;
    uint32_t rounds = asked * atol(argv[3]) * ROUNDS_PER_ITER + 1, a = MULTIPLIER, serial = 0;
    size_t items = groups * LOCAL;
    double seconds = atof(argv[4]), phase_us = 1e3 * (argc > 6 ? atof(argv[6]) : 1000);
    double host_us = argc > 8 ? 1e3 * atof(argv[8]) : 0;
    const char *pattern = argc > 5 ? argv[5] : "b", *kind = getenv("CUTASK_STREAM") ?: "";

    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUevent event;
    CUstream stream = strcmp(kind, "per-thread") ? NULL : CU_STREAM_PER_THREAD;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&kernel, module, "step_all"));
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    if (!strcmp(kind, "created")) CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

    CUdeviceptr buffer;
    uint32_t *x = malloc(items * sizeof *x);
    struct {
        double start, duration;
    } *timings = malloc(MAX_TASKS * sizeof *timings);
    for (size_t i = 0; i < items; i++) x[i] = (uint32_t)i;
    CHECK(cuMemAlloc(&buffer, items * sizeof *x));
    CHECK(cuMemcpyHtoD(buffer, x, items * sizeof *x));
    CHECK(cuCtxSynchronize());
    void *arguments[] = {&buffer, &rounds, &a, &serial};

    int tasks = -1; /* the first task warms up and is not counted */
    double end = 0;
    while (tasks < 0 || (now_us() < end && tasks < MAX_TASKS)) {
        double begun = now_us();
        long phase = (long)(begun / phase_us);
        char mode = tasks < 0 ? 'b' : pattern[phase % strlen(pattern)];
        if (mode == '-') {
            sleep_until((phase + 1) * phase_us + 1);
            continue;
        }
        for (int k = 0; k < kernels; k++, serial++) {
            CHECK(cuLaunchKernel(kernel, groups, 1, 1, LOCAL, 1, 1, 0, stream, arguments, NULL));
            if (events) CHECK(cuEventRecord(event, stream));
        }
        if (host_us) sleep_until(now_us() + host_us);
        CHECK(cuStreamSynchronize(stream));
        if (tasks >= 0) timings[tasks].start = begun, timings[tasks].duration = now_us() - begun;
        if (tasks++ < 0) puts("ready"), fflush(stdout), end = now_us() + seconds * 1e6;
        if (mode == 'p') sleep_until(begun + PERIOD_US * (0.75 + 0.5 * drand48()));
    }

    CHECK(cuMemcpyDtoH(x, buffer, items * sizeof *x));
    int correct = is_correct(x, items, rounds, serial);
    printf("{\"correct\": %s, \"tasks\": [", correct ? "true" : "false");
    for (int t = 0; t < tasks; t++)
        printf("%s[%.0f, %.1f]", t ? ", " : "", timings[t].start, timings[t].duration);
    puts("]}"), fflush(stdout);
    CHECK(cuDevicePrimaryCtxRelease(device));
    return !correct;
}
