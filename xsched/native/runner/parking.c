/* Level 3 on a CPU device: a signal parks the driver's worker threads in mid-kernel. */
#include "runner.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(DLFO_STRUCT_HAS_EH_DBASE) && defined(__x86_64__)
#define INTERRUPTED_AT(context) ((context)->uc_mcontext.gregs[REG_RIP])
#elif defined(DLFO_STRUCT_HAS_EH_DBASE) && defined(__aarch64__)
#define INTERRUPTED_AT(context) ((context)->uc_mcontext.pc)
#endif

enum { MAX_WORKERS = 1024 };
#define FASTEST_RETRY_NS (50 * XS_US)

static struct {
    pid_t thread;
    bool (*is_kernel)(const char *path);
    bool parked;
} workers[MAX_WORKERS];
static uint32_t worker_count;
static int park_signal;

static pthread_mutex_t parking_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned queues_that_are[3]; /* by XsActivity */
static uint32_t parking;            /* a futex, odd while workers must stay parked */
static uint64_t parking_since_ns, retry_ns;

/* NULL if that can't be told from a signal handler here. */
static const char *file_at(ucontext_t *context) {
#ifdef INTERRUPTED_AT
    struct dl_find_object object;
    if (_dl_find_object((void *)INTERRUPTED_AT(context), &object) == 0)
        return object.dlfo_link_map->l_name;
#endif
    return (void)context, NULL;
}

bool xs_can_park(void) {
#ifdef INTERRUPTED_AT
    return true;
#else
    return false;
#endif
}

uint32_t xs_enlisted_workers(void) { return __atomic_load_n(&worker_count, __ATOMIC_ACQUIRE); }

static uint32_t place_of_caller(void) {
    uint32_t me = 0, count = xs_enlisted_workers();
    for (pid_t thread = gettid(); me < count && workers[me].thread != thread;) me++;
    return me < count ? me : MAX_WORKERS;
}

static void park(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    uint32_t me = place_of_caller();
    const char *file = me < MAX_WORKERS ? file_at(context) : NULL;
    if (!file || !workers[me].is_kernel(file)) return;
    XS_STORE(workers[me].parked, true);
    for (uint32_t seen; (seen = XS_LOAD(parking)) & 1;) xs_futex_wait(&parking, seen, XS_FOREVER);
    XS_STORE(workers[me].parked, false);
}

/* With the lock. Takes a real-time signal that the program does not use, or has since taken. */
static bool claim_signal(void) {
    struct sigaction action;
    if (park_signal && !sigaction(park_signal, NULL, &action) && action.sa_sigaction == park)
        return true;
    for (park_signal = SIGRTMAX - 4; park_signal > SIGRTMIN + 8; park_signal--) {
        if (sigaction(park_signal, NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
        action = (struct sigaction){.sa_sigaction = park,
                                    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
        return sigaction(park_signal, &action, NULL) == 0;
    }
    park_signal = 0;
    return false;
}

uint32_t xs_enlist_worker(bool (*is_kernel)(const char *path)) {
    pthread_mutex_lock(&parking_lock);
    if (place_of_caller() == MAX_WORKERS && worker_count < MAX_WORKERS && claim_signal()) {
        sigset_t ours;
        sigemptyset(&ours);
        sigaddset(&ours, park_signal);
        pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
        workers[worker_count].thread = gettid();
        workers[worker_count].is_kernel = is_kernel;
        __atomic_add_fetch(&worker_count, 1, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&parking_lock);
    return xs_enlisted_workers();
}

/* A worker that has nothing to do never parks, so the retries grow rarer. */
static uint64_t signal_stragglers(void) {
    uint64_t now = xs_now_ns();
    if (now < retry_ns) return retry_ns;
    bool any = false;
    for (uint32_t i = 0; parking & 1 && i < worker_count; i++)
        if (!XS_LOAD(workers[i].parked) && (any || claim_signal()))
            any |= tgkill(getpid(), workers[i].thread, park_signal) == 0;
    retry_ns = now + XS_MAX((now - parking_since_ns) / 2, FASTEST_RETRY_NS);
    return any ? retry_ns : XS_FOREVER;
}

uint64_t xs_park_stragglers(void) {
    XS_LOCKED(&parking_lock);
    return signal_stragglers();
}

/* The workers serve all of the process's queues, so they stop only when all of those must. */
void xs_note_activity(XsActivity before, XsActivity now) {
    XS_LOCKED(&parking_lock);
    queues_that_are[before]--;
    queues_that_are[now]++;
    bool wanted = queues_that_are[XS_TO_BE_PARKED] && !queues_that_are[XS_ON_WORKERS];
    if (wanted != (parking & 1)) {
        xs_futex_bump(&parking);
        parking_since_ns = retry_ns = xs_now_ns();
        signal_stragglers();
    }
}
