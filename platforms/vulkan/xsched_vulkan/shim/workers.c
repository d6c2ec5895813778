/* Finds lavapipe's threads for Level 3. Mesa starts them with every signal blocked but SIGSYS and
 * SIGSEGV, so each is sent one SIGSYS, in whose handler it enlists and unblocks the runner's. */
#include "shim.h"

#include <dirent.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#define ROLL_CALL_NS (1000 * XS_MS)
/* The C library blocks this signal of its own only in a thread that has yet to start. */
enum { SIGNAL_OF_LIBC = 33 };

static uint32_t answers;
static struct sigaction before;

static bool is_shader(const char *path) { return !path; }

/* A sandbox, or Node, may have its own use for the signal in the moment that we borrow it. */
static void pass_on(int signal, siginfo_t *info, void *context) {
    if (before.sa_handler == SIG_DFL)
        sigaction(signal, &before, NULL), raise(signal);
    else if (before.sa_handler != SIG_IGN)
        before.sa_sigaction(signal, info, context);
}

static void answer(int signal, siginfo_t *info, void *context) {
    XS_KEEP_ERRNO;
    if (info->si_code != SI_TKILL || info->si_pid != getpid())
        return pass_on(signal, info, context);
    sigset_t blocked;
    xs_enlist_worker(is_shader);
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    for (int other = SIGRTMIN; other <= SIGRTMAX; other++)
        if (!sigismember(&blocked, other)) sigdelset(&((ucontext_t *)context)->uc_sigmask, other);
    xs_futex_bump(&answers);
}

typedef struct {
    char name[32];
    unsigned long long blocked;
} Thread;

static bool blocks(Thread thread, int signal) { return thread.blocked >> (signal - 1) & 1; }

static Thread look_at(pid_t id) {
    Thread thread = {0};
    char line[128];
    snprintf(line, sizeof line, "/proc/self/task/%d/status", id);
    FILE *file = fopen(line, "re");
    while (file && fgets(line, sizeof line, file))
        if (!sscanf(line, "Name: %31s", thread.name)) sscanf(line, "SigBlk: %llx", &thread.blocked);
    if (file) fclose(file);
    return thread;
}

/* Each enlisted thread is woken at every preemption, so those that only draw wait until needed. */
static bool is_worker(pid_t id, bool draws, uint64_t until_ns) {
    Thread thread;
    /* The kernel's own threads for io_uring block it for ever. */
    while (blocks(thread = look_at(id), SIGNAL_OF_LIBC) && strncmp(thread.name, "iou-", 4) &&
           xs_now_ns() < until_ns)
        usleep(100);
    return blocks(thread, SIGUSR1) && blocks(thread, SIGILL) && !blocks(thread, SIGSYS) &&
           !strstr(thread.name, "disk$") && (draws || strncmp(thread.name, "llvmpipe-", 9));
}

bool enlist_workers(bool draws) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    XS_LOCKED(&lock);
    XS_KEEP_ERRNO;
    struct sigaction ours = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO | SA_RESTART}, now;
    if (!xs_can_park() || sigaction(SIGSYS, NULL, &now) || now.sa_sigaction == answer) return false;
    before = now;
    DIR *threads = opendir("/proc/self/task");
    if (!threads) return false;
    sigaction(SIGSYS, &ours, NULL);
    uint64_t until_ns = xs_now_ns() + ROLL_CALL_NS;
    uint32_t first = XS_LOAD(answers), called = 0, seen;
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t id = atoi(entry->d_name);
        called += id && is_worker(id, draws, until_ns) && tgkill(getpid(), id, SIGSYS) == 0;
    }
    closedir(threads);
    while ((seen = XS_LOAD(answers)) - first < called && xs_now_ns() < until_ns)
        xs_futex_wait(&answers, seen, until_ns);
    /* With the default action, a signal that is still on its way would end the program. */
    if (seen - first < called) return false;
    sigaction(SIGSYS, &before, NULL);
    return called && xs_enlisted_workers() >= called;
}
