/* Tells the runner what a new queue is: its device's key, and its driver's manners. */
#include "shim.h"

#include <dlfcn.h>
#include <xsched/opencl/device_key.h>

enum { GROUPS_PER_GPU_UNIT = 4 };

static const Driver DRIVERS[] = {DRIVER_ROWS, {"", ""}}; /* from drivers.toml */

bool choose(const char *name, const char *yes, const char *no, bool usual) {
    const char *given = getenv(name) ?: "";
    if (!strcasecmp(given, yes) || !strcasecmp(given, no)) return !strcasecmp(given, yes);
    if (*given)
        xs_fall_back(XS_FALLBACK_BAD_SETTING, "ignoring %s=%s: choose %s or %s", name, given, no,
                     yes);
    return usual;
}

static bool begins(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

#define CALLS ((XschedOpenclCalls){CL(GetPlatformInfo), CL(GetDeviceIDs), CL(GetDeviceInfo)})

XsDeviceKey key_of(cl_device_id device) {
    XsDeviceKey key;
    xsched_opencl_key(CALLS, device, key.text, sizeof key.text);
    return key;
}

static void forget(void *data) {
    Queue *queue = data;
    for (struct Lane *lane = queue->lanes; lane < queue->lanes + XS_MAX_PASSES_AT_ONCE; lane++) {
        if (lane->last) CL(ReleaseEvent)(lane->last);
        if (lane->queue) CL(ReleaseCommandQueue)(lane->queue);
    }
    if (queue->stopper) CL(ReleaseCommandQueue)(queue->stopper);
    if (queue->stop) xs_next(clReleaseMemObject)(queue->stop);
    if (queue->owed) xs_next(clReleaseMemObject)(queue->owed);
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

    bool is_cpu = type & CL_DEVICE_TYPE_CPU;
    found.takes_gates =
        choose("XSCHED_OPENCL_HOLD", "gate", "block", found.driver->manners.takes_gates);
    found.profiling = properties & CL_QUEUE_PROFILING_ENABLE;
    found.groups_at_once = XS_MAX(units, 1) * (is_cpu ? 1 : GROUPS_PER_GPU_UNIT);
    *queue = found;
    *setup = (XsQueueSetup){.device = key_of(root), found.driver->manners, .data = queue, forget};
    setup->native = (XsNative){(uintptr_t)found.context, (uintptr_t)handle};
    setup->manners.takes_gates = found.takes_gates;
    setup->out_of_order =
        properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE && found.driver->overtakes_gates;
    setup->parks = is_cpu && runs & CL_EXEC_NATIVE_KERNEL && found.driver->loads_kernel_files &&
                   find_workers(found.context, found.device, units);
    setup->max_level = setup->parks ? 3 : found.takes_gates ? 2 : 1;
    return true;
}

cl_int XFinish(cl_command_queue handle) {
    XsQueue *runner = xs_gates_find(&xs_gates, (uintptr_t)handle);
    Queue *queue = runner ? xs_queue_data(runner) : NULL;
    cl_event all_earlier = queue && queue->driver->finish_misses_flushed ? mark(handle) : NULL;
    if (all_earlier) {
        CL(WaitForEvents)(1, &all_earlier);
        CL(ReleaseEvent)(all_earlier);
    }
    return xs_next(clFinish)(handle);
}
