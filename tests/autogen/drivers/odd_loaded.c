/* Finds the driver's functions at run time. */
#include "odd.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
    printf("%d\n", ((OddUnary *)dlsym(library, "oddTail"))(1));
    printf("%d %d\n", *(int *)dlsym(library, "oddCounter"), !dlsym(library, "oddExtension"));
    OddProc (*find)(const char *) = dlsym(library, "oddGetProcAddress");
    printf("%d\n", ((OddUnary *)find("oddDouble"))(2));
    printf("%d\n", ((OddUnary *)find("oddExtension"))(2));
    printf("%d\n", !find("oddTwice"));
    int (*find_version)(const char *, void **, int) = dlsym(library, "oddGetProcAddress_v2");
    for (int version = 1; version <= 2; version++) {
        void *address;
        find_version("oddAlloc", &address, version);
        printf("%d\n", ((int (*)(size_t))address)(8));
    }
}
