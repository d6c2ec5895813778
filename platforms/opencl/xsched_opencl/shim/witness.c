/* A loader that takes no layers may still arrive unseen, by a script's or a library's run path.
 * So this library is also named as a driver, in OCL_ICD_FILENAMES. It offers no platform: it only
 * learns who asks, and says so if that loader's queues will not be scheduled. */
#include "program.h"

#include <dlfcn.h>
#include <limits.h>

enum { MAX_LOADER_BYTES = 16 << 20 };

static bool is_unscheduled(const char *loader) {
    const char *stood_in_for = dlsym(RTLD_DEFAULT, "xsched_opencl_real_loader");
    dlerror();
    if (stood_in_for && strcmp(loader, stood_in_for) == 0) return false;
    size_t size;
    char *content = read_file(loader, MAX_LOADER_BYTES, &size);
    bool is_deaf = content && !memmem(content, size, "OPENCL_LAYERS", strlen("OPENCL_LAYERS"));
    free(content);
    return is_deaf;
}

/* The first thing that a loader asks of a driver. */
EXPORT void *clGetExtensionFunctionAddress(const char *name) {
    XS_KEEP_ERRNO;
    Dl_info caller;
    char loader[PATH_MAX];
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0 &&
        dladdr(__builtin_return_address(0), &caller) && realpath(caller.dli_fname, loader) &&
        is_unscheduled(loader))
        xs_fall_back(
            XS_FALLBACK_UNSEEN_QUEUE,
            "not scheduling opencl, whose loader takes no layers: set XSCHED_OPENCL_LIB=%s",
            loader);
    return NULL;
}
