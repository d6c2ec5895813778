/* What hal.py calls. Its XQueue does the scheduling, so the runner here joins no server, and only
 * carries out Levels 2 and 3. */
#include "program.h"

#include <dlfcn.h>

/* NULL if the queue is not one that can be scheduled. `key` has the size of an XsDeviceKey. */
EXPORT XsQueue *xsched_opencl_open(cl_command_queue handle, char *key, int *max_level) {
    XsQueueSetup setup;
    xs_load_from(dlopen("libOpenCL.so.1", RTLD_LAZY));
    if (!describe_queue(handle, &setup)) return NULL;
    setup.alone = true;
    strcpy(key, setup.device.text);
    *max_level = setup.max_level;
    return xs_gates_add_queue(&xs_gates, &setup);
}

EXPORT bool xsched_opencl_close(XsQueue *runner) { return xs_gates_release(runner); }

EXPORT void xsched_opencl_steer(XsQueue *runner, int level, bool suspended) {
    xs_engine_set_level(xs_queue_engine(runner), level);
    xs_engine_suspend(xs_queue_engine(runner), suspended);
    xs_queue_review(runner);
}

EXPORT cl_int xsched_opencl_finish(XsQueue *runner) {
    uint64_t through = xs_gates_await_queue(runner);
    cl_int status = CL(Finish)(((Queue *)xs_queue_data(runner))->handle);
    xs_queue_completed(runner, status == CL_SUCCESS ? through : 0);
    return status;
}

EXPORT cl_int xsched_opencl_keep_kernel(cl_kernel kernel) {
    return find_kernel(kernel) || !follow_kernel(kernel) ? XRetainKernel(kernel)
                                                         : CL(RetainKernel)(kernel);
}

EXPORT cl_int xsched_opencl_drop_kernel(cl_kernel kernel) { return XReleaseKernel(kernel); }

EXPORT cl_int xsched_opencl_set(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return XSetKernelArg(kernel, index, size, value);
}

EXPORT cl_int xsched_opencl_launch(XsQueue *runner, cl_kernel kernel, cl_uint dimensions,
                                   const size_t *global, const size_t *local) {
    cl_command_queue handle = ((Queue *)xs_queue_data(runner))->handle;
    return launch_kernel(runner, handle, kernel, dimensions, NULL, global, local, 0, NULL, NULL);
}
