/* Makes empty kernels wait on an out-of-order queue, lets them go, and prints the microseconds that
 * each took. Usage: backlog fan|chain|reverse COUNT */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) ((call) == CL_SUCCESS ? (void)0 : (fprintf(stderr, "%s\n", #call), exit(1)))

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
    const char *source = "kernel void nothing(void) {}";
    cl_queue_properties any_order[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                                       0};
    cl_platform_id platform;
    cl_device_id device;
    size_t one = 1;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, any_order, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "nothing", NULL);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    CHECK(clFinish(queue));

    bool is_chain = !strcmp(argv[1], "chain"), is_reverse = !strcmp(argv[1], "reverse");
    int count = atoi(argv[2]), own_count = is_reverse ? count : 1;
    cl_event *own = calloc(own_count, sizeof *own), *done = calloc(count, sizeof *done);
    double start_us = now_us();
    for (int i = 0; i < count; i++) {
        if (i < own_count) own[i] = clCreateUserEvent(context, NULL);
        cl_event *after = is_chain && i ? &done[i - 1] : &own[i % own_count];
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 1, after, &done[i]));
    }
    for (int i = own_count; i--;) {
        CHECK(clSetUserEventStatus(own[i], CL_COMPLETE));
        CHECK(clWaitForEvents(1, &done[i]));
    }
    CHECK(clFinish(queue));
    printf("%f\n", (now_us() - start_us) / count);
}
