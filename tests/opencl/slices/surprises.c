/* Launches that could tell that they were preempted. Each passes on the bare driver.
 *
 *   cc -O2 surprises.c -o cases -lOpenCL
 *   cases --list
 *   XSCHED_OPENCL_SLICE=always xsched run -- ./cases NAME
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ITEMS 16384
#define LOCAL 64
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) fprintf(stderr, "line %d: not true: %s\n", __LINE__, #condition), _exit(1); \
    } while (0)
#define CHECK(call) REQUIRE((call) == CL_SUCCESS)

static cl_context context;
static cl_command_queue queue;
static cl_mem buffer;
static cl_uint x[ITEMS];

/* A kernel of some tens of milliseconds, with `above` before it and `last` as its final statement. */
static cl_kernel build(const char *above, const char *last) {
    char *source;
    cl_int status;
    REQUIRE(asprintf(&source,
                     "%s\nkernel void k(global uint *x) {\n"
                     "  size_t i = get_global_id(0); uint v = i;\n"
                     "  for (int n = 0; n < 3000; n++) v = v * 1664525u + (v >> 7) + 1;\n"
                     "  if (v == 1 && i == 1) return;\n%s\n}\n", above, last) > 0);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)&source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", &status);
    CHECK(status);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    return kernel;
}

static cl_event launch(cl_kernel kernel) {
    cl_event event;
    size_t items = ITEMS, local = LOCAL;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &local, 0, NULL, &event));
    return event;
}

static void run(cl_kernel kernel) {
    launch(kernel);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof x, x, 0, NULL, NULL));
}

static cl_ulong span_ns(cl_event event) {
    cl_ulong start, end;
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    return end - start;
}

/* To the compiler, no comment starts inside a #warning. */
static void undef_after_warning(void) {
    run(build("#warning made from kernels/*.cl\n#undef get_group_id", "x[i] = get_group_id(0);"));
    for (size_t i = 0; i < ITEMS; i++) REQUIRE(x[i] == i / LOCAL);
}

/* The first work-group waits for the last, and a conditional hides that an atomic's result is used. */
static void atomic_after_ifdef(void) {
    run(build("", "if (i == get_global_size(0) - 1) atomic_xchg(x, 1);\n"
                  "if (i == 0) { uint seen; do { seen =\n"
                  "#ifdef NO_ATOMICS\nx[0];\n#else\natomic_add(x, 0);\n#endif\n"
                  "} while (!seen); }"));
    REQUIRE(x[0] == 1);
}

/* An assertion's macro turns its argument into text. */
static void stringified_built_in(void) {
    run(build("#define TEXT_(a) #a\n#define TEXT(a) TEXT_(a)", "x[i] = sizeof TEXT(get_global_id(0));"));
    REQUIRE(x[ITEMS - 1] == sizeof "get_global_id(0)");
}

static _Atomic cl_ulong seen_ns;

static void CL_CALLBACK note_span(cl_event event, cl_int status, void *unused) {
    (void)status, (void)unused;
    seen_ns = span_ns(event) + 1;
}

/* The program sets a callback, and releases its event at once. */
static void profiling_in_callback(void) {
    cl_kernel kernel = build("", "x[i] = v;");
    run(kernel);
    cl_event kept = launch(kernel), released = launch(kernel);
    CHECK(clSetEventCallback(released, CL_COMPLETE, note_span, NULL));
    CHECK(clReleaseEvent(released));
    CHECK(clFinish(queue));
    while (!seen_ns) usleep(1000);
    REQUIRE(seen_ns > span_ns(kept) / 4);
}

static void status_while_running(void) {
    cl_kernel kernel = build("", "x[i] = v;");
    run(kernel);
    cl_event event = launch(kernel);
    CHECK(clFlush(queue));
    int running = 0, polls = 0;
    for (cl_int status = CL_QUEUED; status > CL_COMPLETE; polls++, usleep(500)) {
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
        running += status == CL_RUNNING;
    }
    REQUIRE(2 * running > polls);
}

/* Each work-group waits for the one before it, as in a scan that looks back. */
static void look_back(void) {
    run(build("", "size_t g = get_group_id(0);\n"
                  "if (get_local_id(0) == 0) {\n"
                  "  if (g) while (atomic_add(x + g - 1, 0) != g) {}\n"
                  "  atomic_xchg(x + g, g + 1);\n"
                  "}"));
    REQUIRE(x[ITEMS / LOCAL - 1] == ITEMS / LOCAL);
}

/* The same, but the first slice is so slow near its end that the next one starts beside it. */
static void look_back_past_a_slow_group(void) {
    cl_kernel kernel = build("", "if (i == get_global_size(0) / 3 - 5)\n"
                                 "  for (int n = 0; n < 200000000; n++) v = v * 1664525u + (v >> 7) + 1;\n"
                                 "if (i) while (atomic_add(x + i - 1, 0) == 0) {}\n"
                                 "atomic_xchg(x + i, v | 1);");
    size_t items = ITEMS, local = 1;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &local, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof x, x, 0, NULL, NULL));
    REQUIRE(x[ITEMS - 1]);
}

/* A kernel with atomics waits for longer than it takes for a second slice to be due. */
static void behind_a_slow_kernel(void) {
    cl_kernel slow = build("", "for (int n = 0; n < 300000000; n++) v = v * 1664525u + (v >> 7) + 1;\n"
                               "x[1] = v == 7 ? 4 : 5;");
    cl_kernel next = build("", "atomic_xchg(x + i, x[i] * 2);");
    CHECK(clEnqueueNDRangeKernel(queue, slow, 1, NULL, &(size_t){1}, &(size_t){1}, 0, NULL, NULL));
    run(next);
    REQUIRE(x[1] == 10);
}

static atomic_int calls_before_end;

static void CL_CALLBACK note_start(cl_event event, cl_int status, void *expected) {
    REQUIRE(event == *(cl_event *)expected && status == CL_RUNNING);
    calls_before_end++;
}

static void event_is_the_launchs(void) {
    cl_kernel kernel = build("", "x[i] = v;");
    static cl_event event;
    cl_event after = clCreateUserEvent(context, NULL);
    CHECK(clEnqueueBarrierWithWaitList(queue, 1, &after, NULL));
    event = launch(kernel);
    cl_uint type;
    cl_int status;
    CHECK(clSetEventCallback(event, CL_RUNNING, note_start, &event));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    REQUIRE(type == CL_COMMAND_NDRANGE_KERNEL && status > CL_RUNNING && !calls_before_end);
    CHECK(clSetUserEventStatus(after, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &event));
    while (!calls_before_end) usleep(1000);
    REQUIRE(span_ns(event) > 0 && calls_before_end == 1);
}

/* A later pass needs the buffer, whose memory would be used again once it is freed. */
static void buffer_released_at_once(void) {
    cl_kernel kernel = build("", "x[i] += v | 1;");
    cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                    &(cl_buffer_region){0, sizeof x}, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof part, &part));
    launch(kernel);
    CHECK(clReleaseMemObject(part));
    CHECK(clReleaseKernel(kernel));
    CHECK(clFinish(queue));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof x, x, 0, NULL, NULL));
    for (size_t i = 2; i < ITEMS; i++) REQUIRE(x[i] & 1);
}

static void require_no_launch_is_left(void) { REQUIRE(x[0] && x[ITEMS - 1]); }

/* With its own kernel compiled, the program may exit at once. The driver must not then be found
 * compiling the twin. Bare, the launch is simply lost, so this case waits for it there. */
static void exit_during_first_launch(void) {
    cl_kernel kernel = build("", "x[i] = v | 1;");
    cl_mem shared = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof x, x, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof shared, &shared));
    launch(kernel);
    atexit(require_no_launch_is_left); /* as late as a destructor of the compiler's */
    CHECK(getenv("XSCHED_OPENCL_SLICE") ? clFlush(queue) : clFinish(queue));
}

static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {
    {"undef-after-warning", undef_after_warning},
    {"atomic-after-ifdef", atomic_after_ifdef},
    {"stringified-built-in", stringified_built_in},
    {"profiling-in-callback", profiling_in_callback},
    {"status-while-running", status_while_running},
    {"look-back", look_back},
    {"look-back-past-a-slow-group", look_back_past_a_slow_group},
    {"behind-a-slow-kernel", behind_a_slow_kernel},
    {"event-is-the-launchs", event_is_the_launchs},
    {"buffer-released-at-once", buffer_released_at_once},
    {"exit-during-first-launch", exit_during_first_launch},
};

int main(int argc, char **argv) {
    int listing = argc == 2 && strcmp(argv[1], "--list") == 0;
    for (size_t i = 0; argc == 2 && i < COUNT(CASES); i++) {
        if (listing) puts(CASES[i].name);
        if (strcmp(argv[1], CASES[i].name) != 0) continue;
        cl_platform_id platform;
        cl_device_id device;
        const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
        alarm(30);
        CHECK(clGetPlatformIDs(1, &platform, NULL));
        CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        queue = clCreateCommandQueueWithProperties(context, device, timed, NULL);
        buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, NULL);
        CASES[i].run();
        return 0;
    }
    return listing ? 0 : 2;
}
