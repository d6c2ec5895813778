/* For a loader that takes no layers, xsched/_launch/attach.c attaches the shim to its functions. */
#include "program.h"

enum { MAX_LOADER_BYTES = 16 << 20 };

/* A loader that does take layers will call clInitLayer, and so none of its functions is replaced.
 */
EXPORT const char *xs_prepare(void *loader, const char *path) {
    size_t size;
    char *content = read_file(path, MAX_LOADER_BYTES, &size);
    if (content && !memmem(content, size, "OPENCL_LAYERS", strlen("OPENCL_LAYERS")))
        xs_load_from(loader);
    free(content);
    return NULL;
}
