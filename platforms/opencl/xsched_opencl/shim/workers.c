/* Finds a CPU driver's threads for Level 3, by running a native kernel on each. */
#include "shim.h"

#include <unistd.h>

#define ROLL_CALL_NS (1000 * XS_MS)
enum { LOOK_US = 50 };

typedef struct {
    XsWorkers *workers;
    pid_t caller;
    cl_uint count;
    uint64_t ends_ns;
} RollCall;

/* PoCL loads each kernel from a file .../NAME/VARIANT/NAME.so. */
static bool is_kernel(const char *path) {
    const char *file = path ? strrchr(path, '/') : NULL;
    const char *variant = file ? memrchr(path, '/', file - path) : NULL;
    const char *folder = variant ? memrchr(path, '/', variant - path) : NULL;
    return folder && strncmp(folder, file, variant - folder) == 0 &&
           strcmp(file + (variant - folder), ".so") == 0;
}

static bool await_all(const RollCall *call) {
    while (xs_workers_prune(call->workers) < call->count && xs_now_ns() < call->ends_ns)
        usleep(LOOK_US);
    return xs_workers_prune(call->workers) >= call->count;
}

/* Keeps its worker until each of the others has answered too. */
static void CL_CALLBACK answer(void *argument) {
    RollCall *call = argument;
    if (gettid() == call->caller) return;
    xs_workers_add(call->workers, gettid());
    await_all(call);
}

static bool call_roll(XsWorkers *workers, cl_context context, cl_device_id device, cl_uint count) {
    RollCall call = {workers, gettid(), count, xs_now_ns() + ROLL_CALL_NS};
    cl_command_queue roll =
        CL(CreateCommandQueue)(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    bool called = roll;
    for (cl_uint i = 0; called && i < count; i++)
        called = !CL(EnqueueNativeKernel)(roll, answer, &call, sizeof call, 0, NULL, NULL, 0, NULL,
                                          NULL);
    bool found = called && !CL(Flush)(roll) && await_all(&call) && !CL(Finish)(roll);
    if (roll) CL(ReleaseCommandQueue)(roll);
    return found;
}

/* A platform's CPU devices, and their parts, share its threads. */
XsWorkers *find_workers(cl_context context, cl_device_id device) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static XsMap by_platform, failures;
    cl_platform_id platform;
    cl_uint count;
    if (!ASK(GetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) ||
        !ASK(GetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, count))
        return NULL;
    XS_LOCKED(&lock);
    XsWorkers *workers = xs_map_get(&by_platform, platform) ?: xs_workers_create(is_kernel);
    if (!workers || !xs_map_put(&by_platform, platform, workers)) return NULL;
    if (xs_workers_prune(workers) >= count) return workers;
    if (!xs_map_get(&failures, platform) && call_roll(workers, context, device, count))
        return workers;
    xs_map_put(&failures, platform, workers);
    return NULL;
}
