/* What a program does while it is held. Usage: held CASE
 *
 * A case prints a word whenever the test is to act, and waits for a line. It exits 0 if all that it
 * saw was right. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define CHECK(call) REQUIRE((call) == CL_SUCCESS)
#define EXTENSION(name)                                                                            \
    ((__typeof__(name) *)clGetExtensionFunctionAddressForPlatform(platform, #name))

enum { GROUPS = 64, MANY = 1000 };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static _Alignas(4096) volatile cl_uint counts[1024];
static cl_mem buffer;

static void pause_at(const char *word) {
    puts(word), fflush(stdout);
    REQUIRE(getchar() == '\n');
}

/* Adds 1 to each of the first GROUPS counts. */
static void launch(cl_command_queue on, cl_uint rounds, cl_event after) {
    size_t groups = GROUPS, one = 1;
    CHECK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
    CHECK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &groups, &one, !!after, after ? &after : NULL,
                                 NULL));
}

static void expect(cl_uint launches) {
    cl_uint seen[GROUPS];
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof seen, seen, 0, NULL, NULL));
    for (int i = 0; i < GROUPS; i++) REQUIRE(seen[i] == launches);
}

static cl_command_queue new_queue(cl_context in) {
    return clCreateCommandQueueWithProperties(in, device, NULL, NULL);
}

static void finish_while_held(void) {
    pause_at("hold");
    for (int n = 0; n < 10; n++) launch(queue, 1, NULL);
    CHECK(clFinish(queue));
    expect(10);
}

static void read_while_held(void) {
    pause_at("hold");
    launch(queue, 1, NULL);
    expect(1);
}

static void wait_while_held(void) {
    cl_event marker;
    pause_at("hold");
    launch(queue, 1, NULL);
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    CHECK(clWaitForEvents(1, &marker));
    REQUIRE(counts[0] == 1);
}

static void overflow_while_held(void) {
    pause_at("hold");
    for (int n = 0; n < MANY; n++) launch(queue, 1, NULL);
    expect(MANY);
}

static void free_usm_while_held(void) {
    cl_uint *shared = EXTENSION(clSharedMemAllocINTEL)(context, device, NULL, 4096, 0, NULL);
    memset(shared, 0, 4096);
    CHECK(EXTENSION(clSetKernelArgMemPointerINTEL)(kernel, 0, shared));
    pause_at("hold");
    launch(queue, 1, NULL);
    CHECK(EXTENSION(clMemBlockingFreeINTEL)(context, shared));
    CHECK(clFinish(queue));
    for (int i = 0; i < GROUPS; i++) REQUIRE(shared[i] == 1); /* the imitation frees nothing */
}

static void CL_CALLBACK note_freed(cl_mem unused, void *flag) {
    (void)unused, *(atomic_int *)flag = 1;
}

static void release_while_held(void) {
    static atomic_int freed[2];
    cl_context contexts[] = {context, clCreateContext(NULL, 1, &device, NULL, NULL, NULL)};
    new_queue(contexts[1]);
    pause_at("hold");
    launch(queue, 1, NULL);
    for (int i = 0; i < 2; i++) {
        cl_mem memory = clCreateBuffer(contexts[i], 0, 64, NULL, NULL);
        CHECK(clSetMemObjectDestructorCallback(memory, note_freed, &freed[i]));
        CHECK(clReleaseMemObject(memory));
    }
    REQUIRE(!freed[0] && freed[1]);
    expect(1);
    while (!freed[0]) usleep(1000);
}

/* The launches wait for another queue, whose marker waits for this very thread. */
static void behind_own_event(void) {
    cl_event own = clCreateUserEvent(context, NULL), marker;
    CHECK(clEnqueueMarkerWithWaitList(new_queue(context), 1, &own, &marker));
    for (int n = 0; n < 60000; n++) launch(queue, 1, n ? NULL : marker);
    pause_at("waiting");
    CHECK(clSetUserEventStatus(own, CL_COMPLETE));
    expect(60000);
}

static atomic_int called_back;

static void CL_CALLBACK launch_many(cl_event event, cl_int status, void *unused) {
    (void)event, (void)status, (void)unused;
    for (int n = 0; n < MANY; n++) launch(queue, 1, NULL);
    called_back = 1;
}

/* The test lets the queue go only when the callback has returned. */
static void overflow_in_callback(void) {
    cl_event own = clCreateUserEvent(context, NULL);
    CHECK(clSetEventCallback(own, CL_COMPLETE, launch_many, NULL));
    pause_at("hold");
    CHECK(clSetUserEventStatus(own, CL_COMPLETE));
    while (!called_back) usleep(1000);
    pause_at("returned");
    expect(MANY);
}

static void grow_long(void) {
    for (int n = 0; n < 50; n++) launch(queue, 1, NULL), CHECK(clFinish(queue));
    for (int n = 0; n < 20; n++) launch(queue, 1 << 21, NULL);
    pause_at("hold");
    cl_uint before = counts[GROUPS - 1];
    pause_at("stopped");
    REQUIRE(counts[GROUPS - 1] <= before + 2 && before + 2 < 70);
}

static void fail_half_way(void) {
    size_t groups = GROUPS, one = 1;
    cl_event event;
    cl_int status;
    CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){1}));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &groups, &one, 0, NULL, &event));
    REQUIRE(clWaitForEvents(1, &event) != CL_SUCCESS);
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    REQUIRE(status < 0 && counts[0] == 1 && counts[GROUPS - 1] == 0);
}

static void CL_CALLBACK launch_one(cl_event event, cl_int status, void *other_queue) {
    (void)event, (void)status;
    launch(other_queue, 1, NULL);
    called_back = 1;
}

/* PoCL calls back from inside the opening of the gate, so that launch is not scheduled. The workers
 * may not park until it has ended. */
static void run_long_after_a_callback(void) {
    cl_command_queue other = new_queue(context);
    cl_event held;
    pause_at("hold");
    CHECK(clEnqueueFillBuffer(queue, clCreateBuffer(context, 0, 4, NULL, NULL), "", 1, 0, 4, 0,
                              NULL, &held));
    CHECK(clSetEventCallback(held, CL_SUBMITTED, launch_one, other));
    pause_at("held");
    while (!called_back) usleep(1000);
    CHECK(clFinish(queue) || clFinish(other));
    launch(queue, ~0u, NULL);
    pause_at("running");
}

/* On PoCL a marker waits for every earlier command, whatever its wait list says. */
static void overtake_a_marker(void) {
    cl_queue_properties any_order[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                                       0};
    cl_event own = clCreateUserEvent(context, NULL), done;
    size_t groups = GROUPS, one = 1;
    queue = clCreateCommandQueueWithProperties(context, device, any_order, NULL);
    CHECK(clEnqueueMarkerWithWaitList(queue, 1, &own, NULL));
    CHECK(clSetKernelArg(kernel, 1, sizeof(cl_uint), &(cl_uint){1}));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &groups, &one, 0, NULL, &done));
    CHECK(clWaitForEvents(1, &done));
    CHECK(clSetUserEventStatus(own, CL_COMPLETE));
    CHECK(clFinish(queue));
    expect(1);
}

#define CASE(name) (strcmp(argv[1], #name) == 0 ? name : NULL)

int main(int argc, char **argv) {
    const char *source = "kernel void up(global uint *x, uint rounds) {"
                         "  uint v = 1;"
                         "  for (uint n = 0; n < rounds; n++) v = v * v * 5 + 2;"
                         "  x[get_global_id(0)] += v & 1;"
                         "}";
    REQUIRE(argc == 2);
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    queue = new_queue(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    kernel = clCreateKernel(program, "up", NULL);
    buffer = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof counts, (void *)counts, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    (CASE(finish_while_held) ?: CASE(read_while_held) ?: CASE(wait_while_held) ?:
     CASE(overflow_while_held) ?: CASE(free_usm_while_held) ?: CASE(release_while_held) ?:
     CASE(behind_own_event) ?: CASE(overflow_in_callback) ?: CASE(grow_long) ?:
     CASE(fail_half_way) ?: CASE(run_long_after_a_callback) ?: CASE(overtake_a_marker))();
    _exit(0);
}
