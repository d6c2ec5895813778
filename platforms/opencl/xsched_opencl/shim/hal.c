/* What hal.py calls. Its XQueue does the scheduling, so the queue here joins no server, and only
 * carries out Levels 2 and 3. */
#include "program.h"

#include <dlfcn.h>

/* NULL if the queue is not one that can be scheduled. `key` has the size of an XsDeviceKey. */
EXPORT XsQueue *xsched_opencl_open(cl_command_queue handle, char *key, int *max_level,
                                   int *default_level) {
    XsQueueSetup setup;
    xs_load_from(dlopen("libOpenCL.so.1", RTLD_LAZY));
    if (!xs_describe(handle, 0, NULL, &setup)) return NULL;
    setup.is_nested = true;
    strcpy(key, setup.device.text);
    /* Its owner stops it by suspending it, and that takes gates. */
    *max_level = setup.manners.takes_gates ? setup.max_level : 1;
    *default_level = XS_MIN(setup.default_level, *max_level);
    return xs_queue_create(&setup);
}

EXPORT void *xsched_opencl_function(const char *name) { return xs_wrapper_named(name); }

/* Makes up for not having seen the kernel made. Its release must go through us. */
EXPORT cl_int xsched_opencl_keep(cl_kernel kernel) {
    bool is_new = !find_kernel(kernel) && follow_kernel(kernel);
    return (is_new ? CL(RetainKernel) : xs_next(clRetainKernel))(kernel);
}

EXPORT cl_int xsched_opencl_launch(XsQueue *nested, cl_command_queue queue, cl_kernel kernel,
                                   cl_uint dimensions, const size_t *global, const size_t *local) {
    return launch_kernel(&(XsLaunch){nested}, queue, kernel,
                         (Range){dimensions, NULL, global, local});
}
