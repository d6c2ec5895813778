/* Launches kernels for the given seconds. Prints how many, and their share of the time at 0.1 s
 * each. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, 0) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0))
        return 2;
    cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, 0);
    const char *source = "kernel void mark(global uint *out) { out[get_global_id(0)] = 1; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
    if (clBuildProgram(program, 0, 0, 0, 0, 0)) return 2;
    cl_kernel kernel = clCreateKernel(program, "mark", 0);
    cl_mem out = clCreateBuffer(context, 0, 4096, 0, 0);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    int count = -3;
    double start = 0;
    for (; count <= 0 || now() < start + atoi(argv[1]); count++) {
        if (!count) start = now();
        if (clEnqueueNDRangeKernel(queue, kernel, 1, 0, &(size_t){1024}, &(size_t){1}, 0, 0, 0) ||
            clFinish(queue))
            return 2;
    }
    printf("%d kernels, %.0f%% of the time\n", count, 10 * count / (now() - start));
    fflush(stdout);
    return argc > 2 && system(argv[2]);
}
