/* Finds lavapipe's threads for Level 3. They start while a device is made, and Mesa starts them
 * with every signal blocked but SIGSYS and SIGSEGV. A thread must fit both to be taken for one. */
#include "shim.h"

#include <dirent.h>
#include <signal.h>
#include <unistd.h>

#define START_NS (1000 * XS_MS)
/* The C library blocks this signal of its own only in a thread that has yet to start. */
enum { SIGNAL_OF_LIBC = 33 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_shader(const char *path) { return !path; }

static void append(Threads *threads, int id) {
    int *ids = realloc(threads->ids, (threads->count + 1) * sizeof id);
    if (ids) (threads->ids = ids)[threads->count++] = id;
}

static bool has(Threads threads, int id) {
    for (size_t i = 0; i < threads.count; i++)
        if (threads.ids[i] == id) return true;
    return false;
}

Threads list_threads(void) {
    XS_KEEP_ERRNO;
    Threads threads = {0};
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (atoi(entry->d_name)) append(&threads, atoi(entry->d_name));
    if (folder) closedir(folder);
    return threads;
}

typedef struct {
    char name[32];
    unsigned long long blocked;
    int id; /* in the process's own namespace, which /proc's may not be */
} Status;

static bool blocks(Status status, int signal) { return status.blocked >> (signal - 1) & 1; }

static Status read_status(int id) {
    Status status = {.id = id};
    char line[256];
    snprintf(line, sizeof line, "/proc/self/task/%d/status", id);
    FILE *file = fopen(line, "re");
    while (file && fgets(line, sizeof line, file)) {
        sscanf(line, "Name: %31s", status.name);
        sscanf(line, "SigBlk: %llx", &status.blocked);
        if (strncmp(line, "NSpid:", 6) == 0) status.id = atoi(strrchr(line, '\t'));
    }
    if (file) fclose(file);
    return status;
}

static Status await_start(int id, uint64_t until_ns) {
    Status status;
    /* The kernel's own threads for io_uring block it for ever. */
    while (blocks(status = read_status(id), SIGNAL_OF_LIBC) && strncmp(status.name, "iou-", 4) &&
           xs_now_ns() < until_ns)
        usleep(100);
    return status;
}

bool find_workers(Instance *instance, Threads before) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&lock);
    if (!instance->workers && !(instance->workers = xs_workers_create(is_shader))) return false;
    Threads now = list_threads();
    uint64_t until_ns = xs_now_ns() + START_NS;
    for (size_t i = 0; before.count && i < now.count; i++) {
        if (has(before, now.ids[i])) continue;
        Status status = await_start(now.ids[i], until_ns);
        if (!blocks(status, SIGUSR1) || !blocks(status, SIGILL) || blocks(status, SIGSYS) ||
            strstr(status.name, "disk$"))
            continue;
        /* Each worker is woken at every preemption, so those that only draw wait until needed. */
        if (strncmp(status.name, "llvmpipe-", 9) == 0)
            append(&instance->rasterizers, status.id);
        else
            xs_workers_add(instance->workers, status.id);
    }
    free(now.ids);
    return xs_workers_prune(instance->workers);
}

void expect_drawing(VkDevice device) {
    Instance *instance = device_of(device)->instance;
    XS_LOCKED(&lock);
    for (Threads *threads = &instance->rasterizers; threads->count;)
        xs_workers_add(instance->workers, threads->ids[--threads->count]);
}
