/* Finds a CPU driver's threads for Level 3, by running a native kernel on each. */
#include "shim.h"

#include <unistd.h>

#define ROLL_CALL_NS (1000 * XS_MS)
enum { LOOK_US = 50 };

typedef struct {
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
    while (xs_enlisted_workers() < call->count && xs_now_ns() < call->ends_ns) usleep(LOOK_US);
    return xs_enlisted_workers() >= call->count;
}

/* Keeps its worker until each of the others has answered too. */
static void CL_CALLBACK answer(void *call) {
    if (gettid() == ((RollCall *)call)->caller) return;
    xs_enlist_worker(is_kernel);
    await_all(call);
}

bool find_workers(cl_context context, cl_device_id device, cl_uint count) {
    static bool has_failed;
    if (xs_enlisted_workers() >= count) return true;
    if (!xs_can_park() || XS_LOAD(has_failed)) return false;
    RollCall call = {gettid(), count, xs_now_ns() + ROLL_CALL_NS};
    cl_command_queue roll =
        CL(CreateCommandQueue)(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    bool called = roll;
    for (cl_uint i = 0; called && i < count; i++)
        called = !CL(EnqueueNativeKernel)(roll, answer, &call, sizeof call, 0, NULL, NULL, 0, NULL,
                                          NULL);
    bool found = called && !CL(Flush)(roll) && await_all(&call) && !CL(Finish)(roll);
    if (roll) CL(ReleaseCommandQueue)(roll);
    XS_STORE(has_failed, !found);
    return found;
}
