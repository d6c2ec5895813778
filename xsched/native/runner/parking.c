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
#define FASTEST_RETRY_NS (25 * XS_US)

static struct Worker {
    pid_t thread;
    bool (*is_kernel)(const char *path);
    timer_t retry;
    uint64_t retry_ns;
} workers[MAX_WORKERS];
static uint32_t worker_count;
static int park_signal;

static pthread_mutex_t parking_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned queues_that_are[3]; /* by XsActivity */
static uint32_t parking;            /* a futex, odd while workers must stay parked */

#ifdef INTERRUPTED_AT
static const char *file_at(ucontext_t *context) {
    struct dl_find_object object;
    bool is_known = _dl_find_object((void *)INTERRUPTED_AT(context), &object) == 0;
    return is_known ? object.dlfo_link_map->l_name : NULL;
}
bool xs_can_park(void) { return true; }
#else /* a signal handler can't tell here where a thread was */
static const char *file_at(ucontext_t *context) { return NULL; }
bool xs_can_park(void) { return false; }
#endif

uint32_t xs_enlisted_workers(void) { return __atomic_load_n(&worker_count, __ATOMIC_ACQUIRE); }

static uint32_t place_of_caller(void) {
    uint32_t me = 0, count = xs_enlisted_workers();
    for (pid_t thread = gettid(); me < count && workers[me].thread != thread;) me++;
    return me < count ? me : MAX_WORKERS;
}

/* Outside a kernel the worker asks for another signal. An idle one never parks, so it asks ever
 * more rarely. No other thread has a part in this, since it might not get a core in time. */
static void park(int signal, siginfo_t *info, void *context) {
    XS_KEEP_ERRNO;
    uint32_t me = place_of_caller(), seen = XS_LOAD(parking);
    if (me == MAX_WORKERS || !(seen & 1)) return;
    if (workers[me].is_kernel(file_at(context))) {
        while ((seen = XS_LOAD(parking)) & 1) xs_futex_wait(&parking, seen, XS_FOREVER);
        return (void)sched_yield(); /* the urgent program may still be running on this core */
    }
    uint64_t retry_ns = XS_LOAD(workers[me].retry_ns);
    XS_STORE(workers[me].retry_ns, retry_ns * 5 / 2);
    struct itimerspec once = {.it_value = xs_local_time(xs_now_ns() + retry_ns)};
    timer_settime(workers[me].retry, TIMER_ABSTIME, &once, NULL);
}

static bool make_timer(struct Worker *worker) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = park_signal};
    event._sigev_un._tid = worker->thread;
    return timer_create(CLOCK_MONOTONIC, &event, &worker->retry) == 0;
}

/* With the lock. Takes a real-time signal that the program does not use, or has since taken. */
static bool claim_signal(void) {
    struct sigaction action;
    if (park_signal && !sigaction(park_signal, NULL, &action) && action.sa_sigaction == park)
        return true;
    for (park_signal = SIGRTMAX - 4; park_signal > SIGRTMIN + 8; park_signal--) {
        if (sigaction(park_signal, NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
        for (uint32_t i = 0; i < worker_count; i++)
            timer_delete(workers[i].retry), make_timer(&workers[i]);
        action = (struct sigaction){.sa_sigaction = park,
                                    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
        return sigaction(park_signal, &action, NULL) == 0;
    }
    return (park_signal = 0);
}

uint32_t xs_enlist_worker(bool (*is_kernel)(const char *path)) {
    XS_LOCKED(&parking_lock);
    if (place_of_caller() < MAX_WORKERS || worker_count == MAX_WORKERS || !claim_signal())
        return worker_count;
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, park_signal);
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
    workers[worker_count] = (struct Worker){gettid(), is_kernel, NULL, 0};
    return __atomic_add_fetch(&worker_count, make_timer(&workers[worker_count]), __ATOMIC_RELEASE);
}

/* The workers serve all of the process's queues, so they stop only when all of those must. */
void xs_note_activity(XsActivity before, XsActivity now) {
    XS_LOCKED(&parking_lock);
    queues_that_are[before]--;
    queues_that_are[now]++;
    bool wanted = queues_that_are[XS_TO_BE_PARKED] && !queues_that_are[XS_ON_WORKERS];
    if (wanted == (parking & 1)) return;
    if (!wanted) return xs_futex_bump(&parking);
    __atomic_add_fetch(&parking, 1, __ATOMIC_SEQ_CST);
    for (uint32_t i = 0, count = claim_signal() ? worker_count : 0; i < count; i++) {
        XS_STORE(workers[i].retry_ns, FASTEST_RETRY_NS);
        tgkill(getpid(), workers[i].thread, park_signal);
    }
}
