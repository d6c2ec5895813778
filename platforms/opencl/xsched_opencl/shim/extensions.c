#include "queue.h"

bool has_unseen_arguments;
static cl_int (*about_command_buffer)(void *, cl_uint, size_t, void *, size_t *);

static void *wrap(const char *name, void *real) {
    if (!real || !name) return real;
    if (strncmp(name, "clSetKernel", strlen("clSetKernel")) == 0)
        XS_STORE(has_unseen_arguments, true);
    for (const Extension *extension = EXTENSIONS; extension->name; extension++) {
        void *known = NULL;
        if (strcmp(extension->name, name) != 0) continue;
        if (__atomic_compare_exchange_n(extension->real, &known, real, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST) ||
            known == real)
            return extension->wrapper;
        xs_warn("%s is scheduled only on the first platform that offered it", name);
    }
    return real;
}

void *XGetExtensionFunctionAddress(const char *name) {
    return wrap(name, next.clGetExtensionFunctionAddress(name));
}

void *XGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    if (name && strcmp(name, "clEnqueueCommandBufferKHR") == 0)
        XS_STORE(about_command_buffer, next.clGetExtensionFunctionAddressForPlatform(
                                           platform, "clGetCommandBufferInfoKHR"));
    return wrap(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

cl_command_queue queue_of_command_buffer(void *buffer, cl_uint count, cl_command_queue *queues) {
    enum { COMMAND_BUFFER_QUEUES = 0x1294 };
    cl_command_queue queue = count && queues ? queues[0] : NULL;
    if (!queue && buffer && about_command_buffer)
        about_command_buffer(buffer, COMMAND_BUFFER_QUEUES, sizeof queue, &queue, NULL);
    return queue;
}
