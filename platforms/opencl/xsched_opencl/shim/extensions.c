/* Entry points that only clGetExtensionFunctionAddress gives. */
#include "shim.h"

bool has_unseen_arguments;

/* Each command buffer's queue is noted when it is made, since PoCL 3.1 answers wrongly if asked. */
static XsMap command_buffers;

cl_command_queue queue_of_command_buffer(void *buffer, cl_uint count, cl_command_queue *queues) {
    return count && queues ? queues[0] : xs_map_get(&command_buffers, buffer);
}

#if defined(cl_khr_command_buffer) && cl_khr_command_buffer
cl_command_buffer_khr XCreateCommandBufferKHR(cl_uint count, const cl_command_queue *queues,
                                              const cl_command_buffer_properties_khr *properties,
                                              cl_int *status) {
    cl_command_buffer_khr buffer = CL(CreateCommandBufferKHR)(count, queues, properties, status);
    if (buffer) xs_map_put(&command_buffers, buffer, queues[0]);
    return buffer;
}
#endif

static void *note_given(const char *name, void *given) {
    void *ours = xs_wrapper_named(name);
    if (given && strncmp(name, "clSetKernel", strlen("clSetKernel")) == 0 &&
        (given != ours || strstr(name, "ARM")))
        XS_STORE(has_unseen_arguments, true);
    if (given && given != ours && strncmp(name, "clEnqueue", strlen("clEnqueue")) == 0)
        xs_fall_back(XS_FALLBACK_UNSEEN_QUEUE, "%s is not scheduled: %s", name,
                     ours ? "another platform offered it first" : "the system's headers lack it");
    return given;
}

void *XGetExtensionFunctionAddress(const char *name) {
    return note_given(name, xs_next(clGetExtensionFunctionAddress)(name));
}

void *XGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return note_given(name, xs_next(clGetExtensionFunctionAddressForPlatform)(platform, name));
}
