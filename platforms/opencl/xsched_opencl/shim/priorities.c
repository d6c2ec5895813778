/* Asks the driver for low priority on behalf of a program in the background, which is not to know.
 */
#include "shim.h"

enum { MOST_PROPERTIES = 32, LONGEST_EXTENSIONS = 1 << 14 };

static bool takes_hints(cl_device_id device) {
    char extensions[LONGEST_EXTENSIONS];
    return ASK(GetDeviceInfo, device, CL_DEVICE_EXTENSIONS, extensions) &&
           strstr(extensions, "cl_khr_priority_hints");
}

/* NULL if the queue is still to be made, as the program asked. */
static cl_command_queue create_low(cl_context context, cl_device_id device,
                                   const cl_queue_properties *given) {
    cl_queue_properties all[MOST_PROPERTIES + 3];
    size_t count = 0;
    for (; given && given[count]; count += 2) {
        if (given[count] == CL_QUEUE_PRIORITY_KHR || count == MOST_PROPERTIES) return NULL;
        memcpy(all + count, given + count, 2 * sizeof *all);
    }
    if (!device || !xs_port_takes_queues() || !takes_hints(device) || !xs_is_background())
        return NULL;
    all[count] = CL_QUEUE_PRIORITY_KHR, all[count + 1] = CL_QUEUE_PRIORITY_LOW_KHR,
    all[count + 2] = 0;
    cl_command_queue made = xs_next(clCreateCommandQueueWithProperties)(context, device, all, NULL);
    XsQueue *scheduled = made ? xs_queue_of(made) : NULL;
    Queue *queue = scheduled ? xs_queue_data(scheduled) : NULL;
    if (queue) queue->is_lowered = true, queue->listed_properties = given ? count + 1 : 0;
    return made;
}

cl_command_queue XCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                   const cl_queue_properties *given,
                                                   cl_int *status) {
    cl_command_queue made = create_low(context, device, given);
    if (made && status) *status = CL_SUCCESS;
    return made ?: xs_next(clCreateCommandQueueWithProperties)(context, device, given, status);
}

cl_command_queue XCreateCommandQueue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties flags, cl_int *status) {
    cl_queue_properties given[] = {CL_QUEUE_PROPERTIES, flags, 0};
    bool are_known =
        !(flags & ~(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE));
    /* Intel's driver, the one that is known to take the hint, lists the flags as a property. */
    cl_command_queue made = are_known ? create_low(context, device, given) : NULL;
    if (made && status) *status = CL_SUCCESS;
    return made ?: xs_next(clCreateCommandQueue)(context, device, flags, status);
}

cl_int XGetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info what, size_t room,
                            void *value, size_t *size_out) {
    XsQueue *scheduled = what == CL_QUEUE_PROPERTIES_ARRAY ? xs_queue_of(handle) : NULL;
    Queue *queue = scheduled ? xs_queue_data(scheduled) : NULL;
    if (!queue || !queue->is_lowered)
        return xs_next(clGetCommandQueueInfo)(handle, what, room, value, size_out);
    cl_queue_properties all[MOST_PROPERTIES + 3];
    size_t size = queue->listed_properties * sizeof *all;
    cl_int status = CL(GetCommandQueueInfo)(handle, what, sizeof all, all, NULL);
    if (status || (value && room < size)) return status ?: CL_INVALID_VALUE;
    if (size) all[queue->listed_properties - 1] = 0;
    if (value) memcpy(value, all, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}
