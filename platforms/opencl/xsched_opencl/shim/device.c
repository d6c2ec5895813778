/* Tells the core what a new queue is: its device's key, and its driver's manners. */
#include "shim.h"

#include <dlfcn.h>
#include <xsched/opencl/device_key.h>

enum { GROUPS_PER_GPU_UNIT = 4 };

static const Driver DRIVERS[] = {DRIVER_ROWS, {"", ""}}; /* from drivers.toml */

static bool begins(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

#define CALLS ((XschedOpenclCalls){CL(GetPlatformInfo), CL(GetDeviceIDs), CL(GetDeviceInfo)})

XsDeviceKey key_of(cl_device_id device) {
    XsDeviceKey key;
    xsched_opencl_key(CALLS, device, key.text);
    return key;
}

static void forget(void *queue) {
    unequip(queue);
    free(queue);
}

/* A queue from PyOpenCL's own loader may be handed to a library that uses the system's, which takes
 * in its layers only once it has been asked for platforms. */
static void wake_system_loader(void) {
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(clGetPlatformIDs) *list = loader ? dlsym(loader, "clGetPlatformIDs") : NULL;
    if (list) list(0, NULL, &(cl_uint){0});
}

bool describe_queue(cl_command_queue handle, XsQueueSetup *setup) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, wake_system_loader);
    cl_command_queue_properties properties;
    Queue found = {handle, .driver = DRIVERS}, *queue;
    if (!ASK(GetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, properties) ||
        properties & CL_QUEUE_ON_DEVICE ||
        !ASK(GetCommandQueueInfo, handle, CL_QUEUE_CONTEXT, found.context) ||
        !ASK(GetCommandQueueInfo, handle, CL_QUEUE_DEVICE, found.device) ||
        !(queue = malloc(sizeof *queue)))
        return false;
    cl_device_id root = xsched_opencl_root(CALLS, found.device);
    cl_platform_id platform = NULL;
    cl_bitfield type = 0, runs = 0;
    cl_uint units = 1;
    char vendor[256] = "", name[256] = "";
    (void)(ASK(GetDeviceInfo, root, CL_DEVICE_TYPE, type) &&
           ASK(GetDeviceInfo, root, CL_DEVICE_EXECUTION_CAPABILITIES, runs) &&
           ASK(GetDeviceInfo, found.device, CL_DEVICE_MAX_COMPUTE_UNITS, units) &&
           ASK(GetDeviceInfo, root, CL_DEVICE_PLATFORM, platform) &&
           ASK(GetPlatformInfo, platform, CL_PLATFORM_NAME, vendor) &&
           ASK(GetDeviceInfo, root, CL_DEVICE_NAME, name));
    while (!begins(vendor, found.driver->platform) || !begins(name, found.driver->device))
        found.driver++;

    const Driver *driver = found.driver;
    found.is_cpu = type & CL_DEVICE_TYPE_CPU;
    found.takes_gates = choose("XSCHED_OPENCL_HOLD", "gate", "block", driver->manners.takes_gates);
    found.may_overtake =
        properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE && !driver->keeps_order;
    found.profiling = properties & CL_QUEUE_PROFILING_ENABLE;
    found.groups_at_once = XS_MAX(units, 1) * (found.is_cpu ? 1 : GROUPS_PER_GPU_UNIT);
    *queue = found;

    setup->native = (XsNative){(uintptr_t)found.context, (uintptr_t)handle};
    setup->device = key_of(root);
    setup->data = queue;
    setup->forget = forget;
    setup->manners = driver->manners;
    setup->manners.takes_gates = found.takes_gates;
    /* Whoever asks for gates vouches for the driver, since our threads have to open them. */
    setup->is_single_threaded = !driver->is_thread_safe && !found.takes_gates;
    setup->out_of_order = found.may_overtake;
    if (found.is_cpu && runs & CL_EXEC_NATIVE_KERNEL && driver->loads_kernel_files)
        setup->workers = find_workers(found.context, found.device);
    setup->level_2 = found.takes_gates ? XS_PREEMPT_IN_SLICES : XS_PREEMPT_NEVER;
    setup->level_3 = setup->workers ? XS_PREEMPT_BY_PARKING : XS_PREEMPT_NEVER;
    setup->max_level = setup->workers ? 3 : found.takes_gates ? 2 : 1;
    /* Level 2 runs a second build of a kernel, so it is only for those who ask. */
    setup->default_level = setup->workers || slices_always() ? setup->max_level : 1;
    return true;
}

cl_int XFinish(cl_command_queue handle) {
    XsQueue *scheduled = xs_queue_of(handle);
    Queue *queue = scheduled ? xs_queue_data(scheduled) : NULL;
    cl_event all_earlier = queue && queue->driver->finish_misses_flushed ? mark(handle) : NULL;
    if (all_earlier) {
        CL(WaitForEvents)(1, &all_earlier);
        CL(ReleaseEvent)(all_earlier);
    }
    return xs_next(clFinish)(handle);
}
