/* Only in the shim that stands in for a loader without layers: a program that opens that loader by
 * its path gets us too. */
#include "shim.h"

#include <dlfcn.h>
#include <limits.h>

EXPORT const char xsched_opencl_real_loader[] = XS_LIBRARY; /* for witness.c */

/* Our own path, if someone else is opening the loader. */
__attribute__((noinline)) static const char *redirect(const char *name, void *caller) {
    char path[PATH_MAX];
    Dl_info us, them;
    if (!name || !strstr(name, "OpenCL")) return name;
    bool is_loader = strchr(name, '/') ? realpath(name, path) && strcmp(path, XS_LIBRARY) == 0
                                       : strncmp(name, "libOpenCL.so", strlen("libOpenCL.so")) == 0;
    if (!is_loader || !dladdr((void *)redirect, &us)) return name;
    return dladdr(caller, &them) && them.dli_fbase == us.dli_fbase ? name : us.dli_fname;
}

/* A tail call, so that the dynamic loader still searches the true caller's run path. */
EXPORT void *dlopen(const char *name, int flags) {
    __typeof__(dlopen) *real = dlsym(RTLD_NEXT, "dlopen");
    return real(redirect(name, __builtin_return_address(0)), flags);
}
