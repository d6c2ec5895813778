#include "queue.h"

bool has_unseen_arguments;

/* Each command buffer's queue is noted when it is made, since PoCL 3.1 answers wrongly if asked. */
static Map command_buffers = MAP_INITIALIZER;
static void *(*create_command_buffer)(cl_uint, const cl_command_queue *, const void *, cl_int *);

static void *note_command_buffer(cl_uint count, const cl_command_queue *queues,
                                 const void *properties, cl_int *status) {
    void *buffer = create_command_buffer(count, queues, properties, status);
    pthread_mutex_lock(&command_buffers.lock);
    if (buffer) map_put(&command_buffers, buffer, queues[0]);
    pthread_mutex_unlock(&command_buffers.lock);
    return buffer;
}

cl_command_queue queue_of_command_buffer(void *buffer, cl_uint count, cl_command_queue *queues) {
    return count && queues ? queues[0] : map_find(&command_buffers, buffer);
}

static void *wrap_one(const Extension *extension, void *real) {
    void *known = NULL;
    if (__atomic_compare_exchange_n(extension->real, &known, real, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST) ||
        known == real)
        return extension->wrapper;
    xs_warn("%s is scheduled only on the first platform that offered it", extension->name);
    return real;
}

static void *wrap(const char *name, void *real) {
    if (!real || !name) return real;
    if (strncmp(name, "clSetKernel", strlen("clSetKernel")) == 0)
        XS_STORE(has_unseen_arguments, true);
    if (strcmp(name, "clCreateCommandBufferKHR") == 0)
        return wrap_one(&(Extension){name, note_command_buffer, (void **)&create_command_buffer},
                        real);
    for (const Extension *extension = EXTENSIONS; extension->name; extension++)
        if (strcmp(extension->name, name) == 0) return wrap_one(extension, real);
    return real;
}

void *XGetExtensionFunctionAddress(const char *name) {
    return wrap(name, next.clGetExtensionFunctionAddress(name));
}

void *XGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return wrap(name, next.clGetExtensionFunctionAddressForPlatform(platform, name));
}
