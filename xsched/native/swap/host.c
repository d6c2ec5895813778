/* Whether the host can take a copy of a device's memory. Linux would rather grant it and then kill
 * somebody, so an allocation's success says nothing. */
#include "swap.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

/* Left for the program itself, and for what others allocate while we copy. */
#define MARGIN_BYTES (128ull << 20)

/* The number after `key` at the start of a line, or `otherwise`. */
static uint64_t read_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise) {
    char line[PATH_MAX + 64];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    uint64_t number = otherwise;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0 && sscanf(line + strlen(key), "%" SCNu64, &number))
            break;
    if (file) fclose(file);
    return number;
}

static uint64_t less(uint64_t limit, uint64_t used) { return limit - XS_MIN(limit, used); }

/* Cached files give way, so they do not count. */
static uint64_t room_in_cgroup(const char *folder) {
    uint64_t files = read_number(folder, "memory.stat", "active_file ", 0) +
                     read_number(folder, "memory.stat", "inactive_file ", 0);
    return less(read_number(folder, "memory.max", "", UINT64_MAX),
                less(read_number(folder, "memory.current", "", 0), files));
}

static uint64_t room_in_cgroups(void) {
    static const char ROOT[] = "/sys/fs/cgroup";
    char line[PATH_MAX], folder[sizeof ROOT + PATH_MAX] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "0::", 3) == 0) sprintf(folder, "%s%s", ROOT, line + 3);
    if (file) fclose(file);
    folder[strcspn(folder, "\n")] = 0;
    uint64_t room = UINT64_MAX;
    for (; strlen(folder) >= strlen(ROOT); *strrchr(folder, '/') = 0) {
        uint64_t here = room_in_cgroup(folder);
        room = XS_MIN(room, here);
    }
    return room;
}

static uint64_t room_in_address_space(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0) return UINT64_MAX;
    return less(limit.rlim_cur, read_number("/proc/self", "status", "VmSize:", 0) << 10);
}

bool xs_host_has_room(uint64_t bytes) {
    XS_KEEP_ERRNO;
    uint64_t wanted = bytes + MARGIN_BYTES;
    return wanted >> 10 <= read_number("/proc", "meminfo", "MemAvailable:", UINT64_MAX) &&
           wanted <= room_in_cgroups() && wanted <= room_in_address_space();
}
