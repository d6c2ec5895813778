/* A job that knows no scheduler: two workers that take memory until they are refused, say how much
 * they got, and then keep the device busy. With NO_COMPILER, as for an image that has none,
 * they fill a buffer and run no kernel.
 *
 * usage: job [ROUNDS] */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 2, BUFFER_BYTES = 4 << 20, MOST_BUFFERS = 24, LAUNCHES = 32 };

#ifdef NO_COMPILER
static cl_int launch(cl_command_queue queue, cl_mem buffer, cl_event *event) {
    return clEnqueueFillBuffer(queue, buffer, &(int){7}, sizeof(int), 0, BUFFER_BYTES, 0, NULL,
                               event);
}
#else
static cl_int launch(cl_command_queue queue, cl_mem buffer, cl_event *event) {
    static cl_kernel kernel;
    if (!kernel) {
        const char *text = "kernel void stir(global uint *x) { uint i = get_global_id(0), a = x[i];"
                           "for (int n = 0; n < 100; n++) a = a * a + n; x[i] = a; }";
        cl_context context;
        clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
        cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
        clBuildProgram(program, 0, NULL, "", NULL, NULL);
        kernel = clCreateKernel(program, "stir", NULL);
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    }
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){8192}, NULL, 0, NULL, event);
}
#endif

static int work(int turn_to_wait_for, int turn_to_give, long rounds) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return puts("no device"), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, BUFFER_BYTES, NULL, NULL);

    /* Each has its first buffer before either takes the rest. */
    char token = 0;
    if (write(turn_to_give, &token, 1) != 1 || read(turn_to_wait_for, &token, 1) != 1) return 1;
    int count = buffer != NULL;
    while (count < MOST_BUFFERS && clCreateBuffer(context, 0, BUFFER_BYTES, NULL, NULL)) count++;
    printf("got %d MiB\n", count * (BUFFER_BYTES >> 20));

    /* One round is always waiting, so the queue never pauses. */
    cl_event earlier = NULL, last = NULL;
    for (long round = 0; round != rounds; round++, earlier = last) {
        for (int step = 1; step <= LAUNCHES; step++)
            if (launch(queue, buffer, step == LAUNCHES ? &last : NULL))
                return puts("a launch failed"), 1;
        if (earlier && (clWaitForEvents(1, &earlier) || clReleaseEvent(earlier))) return 1;
    }
    return clFinish(queue);
}

static void leave(int signal) { _exit(128 + signal); }

int main(int count, char **words) {
    int turns[WORKERS][2], status, failures = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGTERM, leave); /* a container's first process has no default */
    for (int worker = 0; worker < WORKERS; worker++)
        if (pipe(turns[worker]) != 0) return 1;
    for (int worker = 0; worker < WORKERS; worker++)
        if (fork() == 0)
            exit(work(turns[worker][0], turns[1 - worker][1], count > 1 ? atol(words[1]) : -1));
    while (wait(&status) > 0) failures += status != 0;
    return failures;
}
