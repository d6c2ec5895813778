/* A program in XSched's manner, on OpenCL. Each command adds 1 to a number on the device. */
#define CL_TARGET_OPENCL_VERSION 120
#include "check.h"

#include <malloc.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <xsched/opencl/hal.h>
#include <xsched/xsched.h>

#define OK(call) CHECK((call) == kXSchedSuccess)

static cl_device_id device;
static cl_context context;
static cl_command_queue native, reader;
static cl_kernel kernel;
static cl_mem number;
static HwQueueHandle hw;
static XQueueHandle queue;

static XResult add_one(HwQueueHandle own, void *unused) {
    CHECK(own == hw && !unused);
    CHECK(!clEnqueueNDRangeKernel(native, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
    return clFlush(native) ? kXSchedErrorHardware : kXSchedSuccess;
}

static HwCommandHandle make(LaunchCallback launch) {
    HwCommandHandle command;
    OK(HwCommandCreateCallback(&command, launch, NULL));
    return command;
}

static HwCommandHandle submit(LaunchCallback launch, int times) {
    HwCommandHandle command = 0;
    while (times--) OK(XQueueSubmit(queue, command = make(launch)));
    return command;
}

static int sum(void) {
    int value;
    CHECK(!clEnqueueReadBuffer(reader, number, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}

static bool stays_at(int expected) { return usleep(20000), sum() == expected; }

static int64_t count(void) {
    int64_t count;
    OK(XQueueProfileHwCommandCount(queue, &count));
    return count;
}

static void suspension_holds_commands(void) {
    OK(XQueueWait(queue, submit(add_one, 2)));
    CHECK(sum() == 2);
    OK(XQueueSuspend(queue, kQueueSuspendFlagSyncHwQueue));
    HwCommandHandle last = submit(add_one, 3);
    OK(XQueueSuspend(queue, kQueueSuspendFlagMaskAll)); /* must not wait for what it holds */
    XQueueState state;
    OK(XQueueQuery(queue, &state));
    CHECK(stays_at(2) && state == kQueueStateReady && count() == 5);
    OK(XQueueResume(queue, kQueueResumeFlagNone));
    OK(XQueueWait(queue, last));
    CHECK(sum() == 5);
}

static void a_suspension_can_wait_first(void) {
    OK(XQueueSetLaunchConfig(queue, 1, 1));
    for (int round = 1; round <= 2; round++) {
        submit(add_one, 20);
        OK(XQueueSuspend(queue, round == 1 ? kQueueSuspendFlagWaitAll : kQueueSuspendFlagWaitIdle));
        CHECK(sum() == 20 * round);
        OK(XQueueResume(queue, 0));
    }
}

static void a_suspension_can_wait_for_what_is_in_flight(void) {
    CHECK(!clSetKernelArg(kernel, 1, sizeof(int), &(int){20000000}));
    submit(add_one, 1);
    OK(XQueueSuspend(queue, kQueueSuspendFlagSyncHwQueue));
    CHECK(sum() == 1);
}

static void a_hw_queue_launches_directly(void) {
    HwCommandHandle command = make(add_one);
    OK(HwQueueLaunch(hw, command));
    OK(HwQueueSynchronize(hw));
    CHECK(sum() == 1 && HwQueueLaunch(hw, command) == kXSchedErrorNotFound);
    OK(XQueueWait(queue, command = submit(add_one, 1)));
    CHECK(XQueueSubmit(queue, command) == kXSchedErrorNotFound && sum() == 2);
}

static void making_again_gives_the_same(void) {
    HwQueueHandle other_hw;
    XQueueHandle other;
    OK(OclQueueCreate(&other_hw, native));
    OK(XQueueCreate(&other, other_hw, kPreemptLevelBlock, 0));
    CHECK(other_hw == hw && other == queue);
    OK(HwQueueFindNative(&other_hw, "opencl", native, xsched_opencl_finish));
    CHECK(other_hw == hw);
    CHECK(HwQueueFindNative(&other_hw, "opencl", &hw, NULL) == kXSchedErrorNotFound);
    CHECK(OclQueueCreate(&other_hw, NULL) == kXSchedErrorInvalidValue);
    CHECK(XQueueCreate(&other, hw, kPreemptLevelMax, 0) == kXSchedErrorInvalidValue);
    CHECK(XQueueCreate(&other, hw, 1, kQueueCreateFlagBlockingSubmit) == kXSchedErrorNotSupported);
    CHECK(XQueueWait(queue, 12345) == kXSchedErrorNotFound);
    OK(XQueueSetLaunchConfig(queue, 8, 4));
    OK(XQueueSetLaunchConfig(queue, -1, 8));
    CHECK(XQueueSetLaunchConfig(queue, -1, 9) == kXSchedErrorInvalidValue);
    CHECK(HwQueueDestroy(hw) == kXSchedErrorNotAllowed);
    OK(XQueueDestroy(queue));
    OK(HwQueueDestroy(hw));
    OK(OclQueueCreate(&hw, native));
    OK(XQueueCreate(&queue, hw, kPreemptLevelBlock, 0));
    OK(XQueueWait(queue, submit(add_one, 1)));
    CHECK(hw != other_hw && sum() == 1);
}

static XResult do_nothing(HwQueueHandle own, void *unused) { return (void)own, (void)unused, 0; }

static void submitted_commands_are_not_leaked(void) {
    size_t before = mallinfo2().uordblks;
    for (int round = 0; round < 200; round++) {
        if (round % 2) OK(XQueueSuspend(queue, 0));
        submit(do_nothing, 100);
        XQueueResume(queue, round % 4 == 1 ? kQueueResumeFlagDropCommands : 0);
        OK(XQueueWaitAll(queue));
    }
    CHECK(mallinfo2().uordblks < before + 200000); /* the 5000 of one kind would take 500 KB */
}

static void drops_commands(void) {
    OK(XQueueSuspend(queue, 0));
    submit(add_one, 3);
    XResult result = XQueueResume(queue, kQueueResumeFlagDropCommands);
    OK(XQueueWaitAll(queue));
    printf("%s %d\n", result == kXSchedErrorNotSupported ? "unsupported" : "ok", sum());
}

static void makes_ordinary_calls(void) {
    OK(XQueueSuspend(queue, 0));
    for (int i = 0; i < 4; i++) OK(add_one(hw, NULL));
    usleep(20000);
    bool held = count() && sum() == 0;
    OK(XQueueResume(queue, 0));
    CHECK(!clFinish(native) && sum() == 4);
    printf("%s %d\n", held ? "held" : "unseen", (int)count());
}

static void finds_the_shims_xqueue(void) {
    OK(HwQueueFindNative(&hw, "opencl", native = reader, xsched_opencl_finish));
    OK(XQueueGet(&queue, hw));
    OK(add_one(hw, NULL));
    CHECK(count() == 1);
    OK(XQueueWaitAll(queue));
}

static void schedules_itself(void) {
    OK(XHintSetScheduler(kSchedulerAppManaged, kPolicyUnknown));
    OK(XHintPriority(queue, PRIORITY_NO_EXECUTE));
    OK(XHintTimeslice(TIMESLICE_DEFAULT));
    OK(XQueueWait(queue, submit(add_one, 1)));
    CHECK(XHintSetScheduler(kSchedulerLocal, kPolicyMax) == kXSchedErrorInvalidValue);
    CHECK(XHintSetScheduler(kSchedulerMax, kPolicyLaxity) == kXSchedErrorInvalidValue);
}

static void open_queue(XPreemptLevel level) {
    CHECK((native = clCreateCommandQueue(context, device, 0, NULL)));
    OK(OclQueueCreate(&hw, native));
    OK(XQueueCreate(&queue, hw, level, kQueueCreateFlagNone));
}

static void gives_hints(void) {
    OK(XHintPriority(queue, 1000));
    OK(XHintUtilization(queue, 30));
    OK(XHintDeadline(queue, NO_DEADLINE));
    OK(XHintLaxity(queue, 900, -1, 4));
    OK(XHintTimeslice(TIMESLICE_UNLIMITED));
    OK(XHintKDeadline(2));
    open_queue(kPreemptLevelInterrupt);
    OK(XHintPriority(queue, PRIORITY_NO_EXECUTE));
    for (int policy; scanf("%d", &policy) == 1;) OK(XHintSetScheduler(kSchedulerLocal, policy));
}

int main(int argc, char **argv) {
    const char *source = "kernel void add(global int *sum, int delay) {"
                         "    for (volatile int i = 0; i < delay; i++) continue;"
                         "    ++*sum;"
                         "}";
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    reader = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(!clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    kernel = clCreateKernel(program, "add", NULL);
    number = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4, calloc(1, 4), NULL);
    CHECK(!clSetKernelArg(kernel, 0, sizeof number, &number));
    CHECK(!clSetKernelArg(kernel, 1, sizeof(int), &(int){0}));
    open_queue(kPreemptLevelBlock);
    SCENARIO(suspension_holds_commands);
    SCENARIO(a_suspension_can_wait_first);
    SCENARIO(a_suspension_can_wait_for_what_is_in_flight);
    SCENARIO(a_hw_queue_launches_directly);
    SCENARIO(making_again_gives_the_same);
    SCENARIO(submitted_commands_are_not_leaked);
    SCENARIO(drops_commands);
    SCENARIO(makes_ordinary_calls);
    SCENARIO(finds_the_shims_xqueue);
    SCENARIO(schedules_itself);
    SCENARIO(gives_hints);
    return 2;
}
