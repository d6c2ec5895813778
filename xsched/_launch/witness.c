/* Preloaded into programs, to say at their end if they had a driver and nothing was scheduled.
 * A shim cannot say so, since the commonest cause is that the program never reached the shim.
 * It needs nothing but libc, and does its looking at the end.
 *
 * XS_PLATFORM is a name, and XS_LIBRARIES a list of globs for the file names of the driver. */
#define _GNU_SOURCE
#include <fnmatch.h>
#include <link.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The engine sets it. With several witnesses, all use the first one's. */
__attribute__((visibility("default"))) bool xs_witness_saw_work;

static pid_t first_process;
static char *preloaded;

static const char *file_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static bool is_driver(const char *path) {
    static const char *const globs[] = {XS_LIBRARIES};
    for (size_t i = 0; i < sizeof globs / sizeof *globs; i++)
        if (fnmatch(globs[i], file_name(path), 0) == 0) return true;
    return false;
}

/* The first library that the object is linked to and that has this path, or with NULL that is the
 * driver's. */
static const char *find_link(struct dl_phdr_info *object, const char *path) {
    const ElfW(Dyn) *entries = NULL;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entries = (void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    ElfW(Addr) texts = 0;
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) texts = entry->d_un.d_ptr;
    if (texts < object->dlpi_addr) texts += object->dlpi_addr; /* not every loader relocates it */
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++) {
        const char *name = (const char *)(texts + entry->d_un.d_val);
        if (entry->d_tag != DT_NEEDED) continue;
        if (path ? strcmp(file_name(name), file_name(path)) == 0 : is_driver(name)) return name;
    }
    return NULL;
}

static int links_to(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    return find_link(object, path) != NULL;
}

/* A preloaded shim brings the driver into every program, so being loaded is not enough. */
static int asked_for_driver(struct dl_phdr_info *object, size_t size, void *found) {
    const char *path = object->dlpi_name;
    (void)size;
    if (!is_driver(path)) return (*(const char **)found = find_link(object, NULL)) != NULL;
    if (dl_iterate_phdr(links_to, (void *)path)) return false;
    return !(preloaded && strstr(preloaded, path)) && (*(const char **)found = path);
}

__attribute__((constructor)) static void begin(void) {
    const char *list = getenv("LD_PRELOAD");
    preloaded = list ? strdup(list) : NULL;
    first_process = getpid();
}

__attribute__((destructor)) static void end(void) {
    const char *library, *automatic = getenv("XSCHED_AUTO_XQUEUE");
    bool is_off = automatic && (strcasecmp(automatic, "OFF") == 0 || strcmp(automatic, "0") == 0);
    if (__atomic_load_n(&xs_witness_saw_work, __ATOMIC_RELAXED) || is_off ||
        getpid() != first_process || !dl_iterate_phdr(asked_for_driver, &library))
        return;
    /* If nobody reads stderr any more, our line must not kill the program with SIGPIPE. */
    struct pollfd errors = {STDERR_FILENO, POLLOUT, 0};
    if (poll(&errors, 1, 0) == 1 && errors.revents == POLLOUT)
        dprintf(STDERR_FILENO,
                "xsched: nothing was scheduled, though this program loaded %s: any work that it "
                "gave went round the calls that the %s port describes\n",
                file_name(library), XS_PLATFORM);
}
