/* Runs the libraries that XSCHED_SIM_TOOLS lists as the driver starts, as real drivers do for their
 * profilers. Each is closed again, so that its constructor also runs for the next driver. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void run_tools(void) {
    char *list = strdup(secure_getenv("XSCHED_SIM_TOOLS") ?: ""), *rest = list;
    for (char *path; (path = strsep(&rest, ":"));) {
        void *tool = *path ? dlopen(path, RTLD_LAZY) : NULL;
        if (tool) dlclose(tool);
    }
    dlerror();
    free(list);
}
