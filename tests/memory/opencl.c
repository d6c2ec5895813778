/* The scenarios expect a cap of 32 MiB. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include "puppet.h"

#include <CL/cl_ext.h>

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;

static void start(void) {
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    CHECK(!clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    CHECK((context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL)));
}

static uint64_t device_size(void) {
    cl_ulong size, largest;
    CHECK(!clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, 0, NULL, &(size_t){0}));
    CHECK(!clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof size, &size, NULL));
    CHECK(!clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof size, &largest, NULL));
    CHECK(largest <= size);
    return size;
}

static void *allocate(uint64_t bytes) {
    cl_int error;
    cl_mem buffer = clCreateBuffer(context, 0, bytes, NULL, &error);
    CHECK(error == (buffer ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE));
    return buffer;
}

static void release(void *memory) { CHECK(!clReleaseMemObject(memory)); }

static void references(void) {
    cl_mem whole = allocate(20 * MIB);
    CHECK(!clRetainMemObject(whole));
    release(whole);
    CHECK(room() == 12);
    cl_buffer_region half = {0, 16 * MIB};
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
    CHECK(part && room() == 12 && !clRetainMemObject(part));
    release(whole), release(part);
    CHECK(room() == 12);
    release(part);
}

static void images(void) {
    cl_image_format bytes = {CL_RGBA, CL_UNORM_INT8}, floats = {CL_RGBA, CL_FLOAT};
    cl_image_desc flat = {CL_MEM_OBJECT_IMAGE2D, 1024, 512, .image_depth = 99};
    cl_image_desc stack = {CL_MEM_OBJECT_IMAGE2D_ARRAY, 512, 512, .image_array_size = 3};
    cl_mem made[] = {
        clCreateImage(context, 0, &floats, &flat, NULL, NULL),
        clCreateImage(context, 0, &bytes, &stack, NULL, NULL),
        clCreateImage2D(context, 0, &bytes, 1024, 512, 0, NULL, NULL),
        clCreateImage3D(context, 0, &bytes, 128, 128, 16, 0, 0, NULL, NULL),
        allocate(MIB),
    };
    CHECK(room() == 32 - 8 - 3 - 2 - 1 - 1);
    cl_image_desc view = {CL_MEM_OBJECT_IMAGE1D_BUFFER, 1024, .buffer = made[4]};
    cl_mem over = clCreateImage(context, 0, &bytes, &view, NULL, NULL);
    CHECK(over && room() == 17);
    cl_int error;
    CHECK(!clCreateImage2D(context, 0, &floats, 2048, 1024, 0, NULL, &error));
    CHECK(error == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    for (int i = 0; i < 5; i++) release(made[i]);
    CHECK(room() == 31);
    release(over);
}

static void svm(void) {
    void *first = clSVMAlloc(context, 0, 20 * MIB, 0), *rest[2];
    CHECK(first && !clSVMAlloc(context, 0, 13 * MIB, 0));
    cl_mem over = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 20 * MIB, first, NULL);
    CHECK(over && room() == 12);
    release(over);
    clSVMFree(context, first);
    for (int i = 0; i < 2; i++) CHECK((rest[i] = clSVMAlloc(context, 0, 16 * MIB, 0)));
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    CHECK(clEnqueueSVMFree(queue, 2, rest, NULL, NULL, 1, NULL, NULL) && room() == 0);
    CHECK(!clEnqueueSVMFree(queue, 2, rest, NULL, NULL, 0, NULL, NULL) && !clFinish(queue));
}

static void usm(void) {
#define FIND(name) ((__typeof__(name) *)clGetExtensionFunctionAddressForPlatform(platform, #name))
    cl_int error;
    void *memory = FIND(clSharedMemAllocINTEL)(context, device, NULL, 20 * MIB, 0, NULL);
    CHECK(memory && !FIND(clSharedMemAllocINTEL)(context, NULL, NULL, 13 * MIB, 0, &error));
    CHECK(error == CL_OUT_OF_RESOURCES && room() == 12);
    CHECK(!FIND(clMemBlockingFreeINTEL)(context, memory));
}

static void contexts(void) {
    cl_mem first = allocate(20 * MIB);
    start();
    CHECK(room() == 12);
    release(first);
}

/* Each buffer is released while its command is held, or may still be running. */
static void temporaries(void) {
    cl_command_queue queues[2];
    for (int i = 0; i < 2; i++)
        queues[i] = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    for (int round = 0; round < 8; round++) {
        cl_mem buffer = allocate(17 * MIB);
        CHECK(!clEnqueueFillBuffer(queues[round % 2], buffer, "", 1, 0, MIB, 0, NULL, NULL));
        CHECK(room() == 15);
        release(buffer);
    }
    CHECK(!clFinish(queues[0]) && !clFinish(queues[1]));
}

static void mistakes(void) {
    cl_int error;
    CHECK(!clCreateBuffer(context, CL_MEM_USE_HOST_PTR, MIB, NULL, &error));
    CHECK(error == CL_INVALID_HOST_PTR);
    CHECK(!clCreateBuffer(context, 0, 0, NULL, &error) && error == CL_INVALID_BUFFER_SIZE);
    CHECK(!clCreateBuffer(NULL, 0, MIB, NULL, &error) && error == CL_INVALID_CONTEXT);
    CHECK(!clCreateBuffer(context, 0, SIZE_MAX, NULL, NULL));
    CHECK(clReleaseMemObject(NULL) == CL_INVALID_MEM_OBJECT);
}

static void run_scenario(const char *name) {
#define RUN(scenario)                                                                              \
    if (!strcmp(name, #scenario)) return scenario()
    RUN(references);
    RUN(images);
    RUN(svm);
    RUN(usm);
    RUN(contexts);
    RUN(temporaries);
    RUN(mistakes);
    CHECK(!"there is no such scenario");
}
