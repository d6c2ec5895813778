/* Entry points that only clGetExtensionFunctionAddress gives. */
#include "shim.h"

bool has_unseen_arguments;
XsMap queue_of_buffer;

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
