/* Puts each kind of work on a queue of its own when the first line of stdin comes. For that line
 * and each later one, it prints every kind's name and whether its command has ended. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_ENABLE_BETA_EXTENSIONS
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_KINDS = 32, SIDE = 4, BYTES = SIDE * SIDE * 4 };

static cl_command_queue queues[MAX_KINDS];
static cl_event events[MAX_KINDS];
static const char *names[MAX_KINDS];
static int count;
static cl_int status;

static void note(const char *name) {
    if (status != CL_SUCCESS) fprintf(stderr, "%s gave %d\n", name, status), exit(1);
    clFlush(queues[count]);
    names[count++] = name;
}

#define ENQUEUE(kind, ...)                                                                         \
    status = clEnqueue##kind(queues[count], __VA_ARGS__, 0, NULL, &events[count]), note(#kind)
#define MAP(kind, ...)                                                                             \
    clEnqueue##kind(queues[count], __VA_ARGS__, 0, NULL, &events[count], &status), note(#kind)
#define EXTENSION(name)                                                                            \
    ((__typeof__(name) *)clGetExtensionFunctionAddressForPlatform(platform, #name))

static cl_context context;

static cl_mem buffer(void) { return clCreateBuffer(context, 0, BYTES, NULL, NULL); }
static void *shared(void) { return clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0); }
static void *host(void) { return calloc(1, BYTES); }
static void CL_CALLBACK native(void *unused) { (void)unused; }

static cl_mem image(void) {
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    return clCreateImage(context, 0, &format, &shape, NULL, NULL);
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (int i = 0; i < MAX_KINDS; i++) queues[i] = clCreateCommandQueue(context, device, 0, NULL);
    const char *source = "kernel void nothing(void) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "nothing", NULL);
    cl_mem mapped = buffer(), moved = buffer();
    void *view = clEnqueueMapBuffer(queues[0], mapped, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, 0, 0, 0);
    void *mapped_shared = shared(), *freed = shared();
    const void *migrated = shared();
    clEnqueueSVMMap(queues[0], CL_TRUE, CL_MAP_READ, mapped_shared, BYTES, 0, NULL, NULL);
    size_t zero[3] = {0}, region[3] = {SIDE, SIDE, 1}, pitch;
    cl_uint pattern[4] = {0};
    puts("ready"), fflush(stdout);

    char line[16];
    if (!fgets(line, sizeof line, stdin)) return 1;
    ENQUEUE(NDRangeKernel, kernel, 1, NULL, region, NULL);
    ENQUEUE(Task, kernel);
    ENQUEUE(NativeKernel, native, pattern, sizeof pattern, 0, NULL, NULL);
    ENQUEUE(ReadBuffer, buffer(), CL_FALSE, 0, BYTES, host());
    ENQUEUE(WriteBuffer, buffer(), CL_FALSE, 0, BYTES, host());
    ENQUEUE(CopyBuffer, buffer(), buffer(), 0, 0, BYTES);
    ENQUEUE(FillBuffer, buffer(), pattern, 4, 0, BYTES);
    ENQUEUE(ReadBufferRect, buffer(), CL_FALSE, zero, zero, region, 0, 0, 0, 0, host());
    ENQUEUE(WriteBufferRect, buffer(), CL_FALSE, zero, zero, region, 0, 0, 0, 0, host());
    ENQUEUE(CopyBufferRect, buffer(), buffer(), zero, zero, region, 0, 0, 0, 0);
    ENQUEUE(ReadImage, image(), CL_FALSE, zero, region, 0, 0, host());
    ENQUEUE(WriteImage, image(), CL_FALSE, zero, region, 0, 0, host());
    ENQUEUE(CopyImage, image(), image(), zero, zero, region);
    ENQUEUE(FillImage, image(), pattern, zero, region);
    ENQUEUE(CopyImageToBuffer, image(), buffer(), zero, region, 0);
    ENQUEUE(CopyBufferToImage, buffer(), image(), 0, zero, region);
    MAP(MapBuffer, buffer(), CL_FALSE, CL_MAP_READ, 0, BYTES);
    MAP(MapImage, image(), CL_FALSE, CL_MAP_READ, zero, region, &pitch, NULL);
    ENQUEUE(UnmapMemObject, mapped, view);
    ENQUEUE(MigrateMemObjects, 1, &moved, 0);
    ENQUEUE(SVMMemcpy, CL_FALSE, shared(), shared(), BYTES);
    ENQUEUE(SVMMemFill, shared(), pattern, 4, BYTES);
    ENQUEUE(SVMMap, CL_FALSE, CL_MAP_READ, shared(), BYTES);
    ENQUEUE(SVMUnmap, mapped_shared);
    ENQUEUE(SVMMigrateMem, 1, &migrated, NULL, 0);
    ENQUEUE(SVMFree, 1, &freed, NULL, NULL);
    if (EXTENSION(clEnqueueCommandBufferKHR)) {
        cl_command_buffer_khr list = EXTENSION(clCreateCommandBufferKHR)(1, &queues[count], 0, 0);
        /* Revisions of the extension differ in how many of these zeros they take. */
        cl_int (*add_barrier)(void *, long, long, long, long, long, long) =
            (void *)EXTENSION(clCommandBarrierWithWaitListKHR);
        add_barrier(list, 0, 0, 0, 0, 0, 0);
        EXTENSION(clFinalizeCommandBufferKHR)(list);
        status = EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, list, 0, NULL, &events[count]);
        note("CommandBufferKHR");
    }
    do {
        for (int i = 0; i < count; i++) {
            clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, NULL);
            printf("%s=%s ", names[i], status == CL_COMPLETE ? "ended" : "pending");
        }
        puts(""), fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
}
