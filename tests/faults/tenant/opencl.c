#define CL_TARGET_OPENCL_VERSION 300
#include "device.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ITEMS = 2048, GROUP = 64, ROUNDS = 256, MULTIPLIER = 1664525 };

static const char *SOURCE = "kernel void mix_all(global uint *x, uint rounds, uint a, uint c) {"
                            "  size_t i = get_group_id(0) * get_local_size(0) + get_local_id(0);"
                            "  uint v = x[i];"
                            "  for (uint n = 0; n < rounds; n++) v = v * a + c;"
                            "  x[i] = v;"
                            "}";

static cl_device_id device;
static cl_context context;
static cl_program program;

struct Queue {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem result, scratch;
    cl_uint steps, scale, shift; /* element i should hold scale * i + shift */
};

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    printf("error: %d\n", status);
    _exit(3);
}

void device_open(int variant) {
    (void)variant;
    cl_platform_id platform;
    cl_int status;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

Queue *queue_open(void) {
    Queue *queue = calloc(1, sizeof *queue);
    cl_uint start[ITEMS];
    cl_int status;
    for (int i = 0; i < ITEMS; i++) start[i] = i;
    queue->scale = 1;
    queue->queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status);
    queue->kernel = clCreateKernel(program, "mix_all", &status);
    check(status);
    queue->result = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof start, start, &status);
    check(status);
    queue->scratch = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof start, start, &status);
    check(status);
    return queue;
}

void queue_close(Queue *queue) {
    check(clReleaseMemObject(queue->result));
    check(clReleaseMemObject(queue->scratch));
    check(clReleaseKernel(queue->kernel));
    check(clReleaseCommandQueue(queue->queue));
    free(queue);
}

static void launch(Queue *queue, cl_mem buffer, size_t items, cl_uint rounds) {
    size_t group = GROUP;
    cl_uint a = MULTIPLIER;
    check(clSetKernelArg(queue->kernel, 0, sizeof buffer, &buffer));
    check(clSetKernelArg(queue->kernel, 1, sizeof rounds, &rounds));
    check(clSetKernelArg(queue->kernel, 2, sizeof a, &a));
    check(clSetKernelArg(queue->kernel, 3, sizeof queue->steps, &queue->steps));
    check(clEnqueueNDRangeKernel(queue->queue, queue->kernel, 1, NULL, &items, &group, 0, NULL,
                                 NULL));
}

void queue_step(Queue *queue) {
    queue->steps++;
    launch(queue, queue->result, ITEMS, ROUNDS);
    for (int n = 0; n < ROUNDS; n++) {
        queue->scale *= MULTIPLIER;
        queue->shift = queue->shift * MULTIPLIER + queue->steps;
    }
}

void queue_long_step(Queue *queue) { launch(queue, queue->scratch, GROUP, 1 << 21); }

void queue_follow(Queue *queue, Queue *other) {
    cl_event done;
    check(clEnqueueMarkerWithWaitList(other->queue, 0, NULL, &done));
    check(clFlush(other->queue));
    check(clEnqueueBarrierWithWaitList(queue->queue, 1, &done, NULL));
    check(clReleaseEvent(done));
}

bool queue_is_right(Queue *queue) {
    cl_uint x[ITEMS];
    check(clEnqueueReadBuffer(queue->queue, queue->result, CL_TRUE, 0, sizeof x, x, 0, NULL, NULL));
    for (cl_uint i = 0; i < ITEMS; i++)
        if (x[i] != queue->scale * i + queue->shift) return false;
    return true;
}
