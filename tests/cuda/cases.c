/* The habits of CUDA programs, on the driver API: `cases NAME`, or `cases --list`.
 *
 * Each checks its own results, and prints the errors that it provoked. `make test-gpu` runs them
 * on a real driver, which also shows whether the stand-in is right about those.
 */
#include "../../benchmarks/yardstick/cukernels.h"

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 64, BYTES = THREADS * 4, ROUNDS = 20001, LONG_ROUNDS = 4000001 };
#define SHOW(call) printf("%s: %d\n", #call, call)
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "not %s\n", #condition), exit(1)))

static CUcontext context;
static CUfunction step_all, await_flag;

/* A buffer whose content tells which launches ran on it, and in what order. */
typedef struct {
    CUdeviceptr buffer;
    uint32_t rounds, a, serial, launches;
    void *arguments[4];
} Chain;

static void load(void) {
    CUmodule module;
    CHECK(cuModuleLoadData(&module, PTX));
    CHECK(cuModuleGetFunction(&step_all, module, "step_all"));
    CHECK(cuModuleGetFunction(&await_flag, module, "await_flag"));
}

static Chain *new_chain(uint32_t rounds) {
    uint32_t x[THREADS];
    Chain *chain = malloc(sizeof *chain);
    *chain = (Chain){0, rounds, MULTIPLIER,
                     0, 0,      {&chain->buffer, &chain->rounds, &chain->a, &chain->serial}};
    for (int i = 0; i < THREADS; i++) x[i] = i;
    CHECK(cuMemAlloc(&chain->buffer, BYTES));
    CHECK(cuMemcpyHtoD(chain->buffer, x, BYTES));
    CHECK(cuCtxSynchronize());
    return chain;
}

static void **next(Chain *chain) { return chain->serial = chain->launches++, chain->arguments; }

static void step(Chain *chain, CUstream stream, int times) {
    while (times--)
        CHECK(cuLaunchKernel(step_all, 1, 1, 1, THREADS, 1, 1, 0, stream, next(chain), NULL));
}

static void verify(Chain *chain, CUstream stream) {
    uint32_t x[THREADS];
    CHECK(cuMemcpyDtoHAsync(x, chain->buffer, BYTES, stream));
    CHECK(cuStreamSynchronize(stream));
    REQUIRE(is_correct(x, THREADS, chain->rounds, chain->launches));
}

static CUstream new_stream(unsigned flags) {
    CUstream stream;
    CHECK(cuStreamCreate(&stream, flags));
    return stream;
}

static void follow(CUstream later, CUstream earlier) {
    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CHECK(cuEventRecord(event, earlier));
    CHECK(cuStreamWaitEvent(later, event, 0));
    CHECK(cuEventDestroy(event));
}

/* ---- Streams ---- */

static void default_stream(void) {
    Chain *chain = new_chain(ROUNDS);
    step(chain, NULL, 100);
    verify(chain, NULL);
}

static void implicit_order(void) {
    Chain *chain = new_chain(ROUNDS);
    CUstream blocking[] = {new_stream(0), CU_STREAM_PER_THREAD};
    for (int i = 0; i < 20; i++) step(chain, blocking[i % 2], 2), step(chain, CU_STREAM_LEGACY, 2);
    verify(chain, CU_STREAM_LEGACY);
}

static void order_by_events(void) {
    Chain *chain = new_chain(ROUNDS);
    CUstream two[] = {new_stream(CU_STREAM_NON_BLOCKING), new_stream(CU_STREAM_NON_BLOCKING)};
    for (int i = 0; i < 20; i++) step(chain, two[i % 2], 3), follow(two[!(i % 2)], two[i % 2]);
    verify(chain, two[0]);
}

static void *step_on_own_stream(void *chain) {
    CHECK(cuCtxSetCurrent(context));
    step(chain, CU_STREAM_PER_THREAD, 10);
    follow(CU_STREAM_LEGACY, CU_STREAM_PER_THREAD);
    return NULL; /* with its work in flight */
}

static void passing_threads(void) {
    Chain *chains[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) chains[i] = new_chain(ROUNDS);
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 4; i++)
            pthread_create(threads + i, NULL, step_on_own_stream, chains[i]);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < 4; i++) verify(chains[i], CU_STREAM_LEGACY);
}

static void destroyed_busy_streams(void) {
    Chain *chain = new_chain(ROUNDS);
    for (int i = 0; i < 40; i++) {
        CUstream stream = new_stream(0);
        step(chain, stream, 3);
        CHECK(cuStreamDestroy(stream));
        step(chain, CU_STREAM_LEGACY, 1);
    }
    verify(chain, CU_STREAM_LEGACY);
}

static void every_kind_of_launch(void) {
    Chain *chain = new_chain(ROUNDS), *spare = new_chain(ROUNDS);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUlaunchConfig config = {1, 1, 1, THREADS, 1, 1, .hStream = stream};
    void *pinned;
    CHECK(cuMemHostAlloc(&pinned, BYTES, 0));
    for (int i = 0; i < 10; i++) {
        CHECK(cuLaunchKernelEx(&config, step_all, next(chain), NULL));
        CHECK(cuLaunchCooperativeKernel(step_all, 1, 1, 1, THREADS, 1, 1, 0, stream, next(chain)));
        CHECK(cuMemcpyDtoHAsync(pinned, chain->buffer, BYTES, stream));
        CHECK(cuMemsetD32Async(chain->buffer, 7, THREADS, stream));
        CHECK(cuMemcpyHtoDAsync(spare->buffer, pinned, BYTES, stream));
        CHECK(cuMemcpyDtoDAsync(chain->buffer, spare->buffer, BYTES, stream));
    }
    verify(chain, stream);
}

static void refused_launches(void) {
    Chain *chain = new_chain(ROUNDS);
    step(chain, NULL, 5);
    SHOW(cuLaunchKernel(step_all, 1, 1, 1, 4096, 1, 1, 0, NULL, chain->arguments, NULL));
    SHOW(cuLaunchKernelEx(NULL, step_all, chain->arguments, NULL));
    SHOW(cuStreamDestroy(NULL));
    CHECK(cuCtxSetCurrent(NULL));
    SHOW(cuMemsetD32Async(chain->buffer, 0, THREADS, NULL));
    CHECK(cuCtxSetCurrent(context));
    step(chain, NULL, 5);
    verify(chain, NULL);
}

/* ---- Work that waits for its own program ---- */

static void collective(void) {
    Chain *chain = new_chain(ROUNDS), *flag = new_chain(1);
    CUstream waiter = new_stream(CU_STREAM_NON_BLOCKING), peer = new_stream(CU_STREAM_NON_BLOCKING);
    CHECK(cuLaunchKernel(await_flag, 1, 1, 1, 1, 1, 1, 0, waiter, flag->arguments, NULL));
    step(chain, waiter, 600);
    step(flag, peer, 1);
    verify(chain, waiter);
}

/* The driver's queue has room for these, but not for an event of ours after each. The kernel has
 * been long before, so that each launch seems to fill a window. */
static void deep_queue_behind_a_collective(void) {
    Chain *chain = new_chain(ROUNDS), *flag = new_chain(1), *slow = new_chain(LONG_ROUNDS);
    CUstream waiter = new_stream(CU_STREAM_NON_BLOCKING), peer = new_stream(CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < 3; i++) step(slow, waiter, 1), verify(slow, waiter);
    CHECK(cuLaunchKernel(await_flag, 1, 1, 1, 1, 1, 1, 0, waiter, flag->arguments, NULL));
    step(chain, waiter, 800);
    step(flag, peer, 1);
    verify(chain, waiter);
}

static void await_post(void *pipe) { REQUIRE(read(*(int *)pipe, &(char){0}, 1) == 1); }

static void waiting_host_function(void) {
    int ends[2];
    Chain *chain = new_chain(ROUNDS);
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    REQUIRE(!pipe(ends));
    step(chain, stream, 1);
    CHECK(cuLaunchHostFunc(stream, await_post, ends));
    step(chain, stream, 50);
    CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
    follow(other, stream);
    CHECK(cuStreamDestroy(stream));
    REQUIRE(write(ends[1], "", 1) == 1);
    verify(chain, other);
}

/* ---- Capture ---- */

static void *step_beside_capture(void *chain) {
    CHECK(cuCtxSetCurrent(context));
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    step(chain, stream, 30);
    CHECK(cuStreamDestroy(stream));
    return NULL;
}

/* Work from before is in flight, another thread launches meanwhile, and the capture forks. */
static void capture(CUstream stream, CUstreamCaptureMode mode) {
    Chain *chain = new_chain(ROUNDS), *before = new_chain(LONG_ROUNDS), *beside = new_chain(ROUNDS);
    CUstream fork = new_stream(CU_STREAM_NON_BLOCKING);
    pthread_t thread;
    CUgraph graph;
    CUgraphExec executable;
    size_t nodes;
    step(before, CU_STREAM_LEGACY, 1), step(before, stream, 1);
    CHECK(cuStreamBeginCapture(stream, mode));
    step(chain, stream, 10);
    follow(fork, stream), step(chain, fork, 10), follow(stream, fork);
    pthread_create(&thread, NULL, step_beside_capture, beside);
    pthread_join(thread, NULL);
    usleep(30000);
    step(chain, stream, 10);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphGetNodes(graph, NULL, &nodes));
    REQUIRE(nodes == 30);
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, stream));
    step(chain, stream, 5);
    CHECK(cuCtxSynchronize());
    verify(chain, stream), verify(before, stream), verify(beside, stream);
}

static void global_capture(void) { capture(new_stream(0), CU_STREAM_CAPTURE_MODE_GLOBAL); }
static void local_capture(void) { capture(new_stream(0), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); }
static void relaxed_capture(void) { capture(new_stream(0), CU_STREAM_CAPTURE_MODE_RELAXED); }
static void per_thread_capture(void) {
    capture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void mistakes_in_capture(void) {
    Chain *chain = new_chain(ROUNDS);
    CUstream stream = new_stream(0);
    CUevent event;
    CUgraph graph;
    CHECK(cuEventCreate(&event, 0));
    CHECK(cuEventRecord(event, stream));
    for (int mistake = 0; mistake < 3; mistake++) {
        step(chain, stream, 2);
        CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        if (mistake == 0) SHOW(cuMemsetD32Async(chain->buffer, 0, THREADS, CU_STREAM_LEGACY));
        if (mistake == 1) SHOW(cuStreamSynchronize(stream));
        if (mistake == 2) SHOW(cuEventQuery(event));
        SHOW(cuMemsetD32Async(chain->buffer, 0, THREADS, stream));
        SHOW(cuStreamEndCapture(stream, &graph));
    }
    verify(chain, stream);
}

/* ---- Contexts and processes ---- */

static void leave_work_in_flight(void) {
    step(new_chain(LONG_ROUNDS), NULL, 1);
    step(new_chain(LONG_ROUNDS), new_stream(CU_STREAM_NON_BLOCKING), 1);
}

static void ended_contexts(void) {
    for (int i = 0; i < 6; i++) {
        leave_work_in_flight();
        if (i % 2) CHECK(cuDevicePrimaryCtxReset(0));
        CHECK(cuDevicePrimaryCtxRelease(0));
        CHECK(cuDevicePrimaryCtxRetain(&context, 0));
        CHECK(cuCtxSetCurrent(context));
        load();
    }
    default_stream();
}

static void *look_up(const char *name, int version, cuuint64_t flags) {
    void *found, *library = dlopen("libcuda.so.1", RTLD_NOW);
    PFN_cuGetProcAddress_v12000 get = dlsym(library, "cuGetProcAddress_v2");
    /* As the runtime library does, it first asks for the function that it asks with. */
    CHECK(get("cuGetProcAddress", (void **)&get, 12000, 0, NULL));
    CHECK(get(name, &found, version, flags, NULL));
    REQUIRE(found);
    return found;
}

static void created_contexts(void) {
    CUresult (*create)(CUcontext *, unsigned, CUdevice) = look_up("cuCtxCreate", 3020, 0);
    for (int i = 0; i < 4; i++) {
        CUcontext own, now;
        CHECK(create(&own, 0, 0));
        load();
        Chain *chain = new_chain(ROUNDS);
        CUstream stream = new_stream(0);
        CHECK(cuCtxPushCurrent(context)); /* so the stream is another context's */
        CHECK(cuMemsetD32Async(chain->buffer, 0, 1, stream));
        CHECK(cuCtxPopCurrent(&now));
        REQUIRE(now == context);
        step(chain, stream, 10);
        verify(chain, stream);
        leave_work_in_flight();
        CHECK(cuCtxDestroy(own));
    }
}

static void looked_up_launches(void) {
    Chain *chain = new_chain(ROUNDS);
    PFN_cuLaunchKernel_v4000 legacy = look_up("cuLaunchKernel", 12000, 1);
    PFN_cuLaunchKernel_v4000 per_thread = look_up("cuLaunchKernel", 12000, 2);
    for (int i = 0; i < 40; i++)
        CHECK((i % 2 ? legacy : per_thread)(step_all, 1, 1, 1, THREADS, 1, 1, 0, NULL, next(chain),
                                            NULL));
    verify(chain, CU_STREAM_LEGACY);
}

static void forking(void) {
    Chain *chain = new_chain(LONG_ROUNDS);
    int status;
    step(chain, NULL, 2);
    if (!fork()) exit(0);
    REQUIRE(wait(&status) > 0 && status == 0);
    verify(chain, NULL);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    CASE(default_stream),
    CASE(implicit_order),
    CASE(order_by_events),
    CASE(passing_threads),
    CASE(destroyed_busy_streams),
    CASE(every_kind_of_launch),
    CASE(refused_launches),
    CASE(collective),
    CASE(deep_queue_behind_a_collective),
    CASE(waiting_host_function),
    CASE(global_capture),
    CASE(local_capture),
    CASE(relaxed_capture),
    CASE(per_thread_capture),
    CASE(mistakes_in_capture),
    CASE(leave_work_in_flight),
    CASE(ended_contexts),
    CASE(created_contexts),
    CASE(looked_up_launches),
    CASE(forking),
};

int main(int count, char **words) {
    bool lists = count == 2 && !strcmp(words[1], "--list");
    for (size_t i = 0; count == 2 && i < sizeof CASES / sizeof *CASES; i++) {
        if (lists) puts(CASES[i].name);
        if (strcmp(words[1], CASES[i].name)) continue;
        CHECK(cuInit(0));
        CHECK(cuDevicePrimaryCtxRetain(&context, 0));
        CHECK(cuCtxSetCurrent(context));
        load();
        CASES[i].run();
        return puts("right"), 0;
    }
    return lists ? 0 : 2;
}
