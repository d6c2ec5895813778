/* Level 3 on a CPU device: a signal parks the driver's worker threads in mid-kernel.
 *
 * The signal is the one with which glibc has its threads change their user id. glibc lets no
 * program block it, wait for it or change its action, so ours can never reach the program, and the
 * program can never disarm ours. glibc's own come from tgkill, and are passed on to its handler. */
#include "host/old_glibc.h"
#include "preempt.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(DLFO_STRUCT_HAS_EH_DBASE) && defined(__x86_64__)
#define INTERRUPTED_AT(context) ((context)->uc_mcontext.gregs[REG_RIP])
#elif defined(DLFO_STRUCT_HAS_EH_DBASE) && defined(__aarch64__)
#define INTERRUPTED_AT(context) ((context)->uc_mcontext.pc)
#endif

enum { SIGNAL = 33, MAX_DRIVERS = 1024, MAX_WORKERS = 8192 };
/* About the time that a worker takes to get from one work-group into the next. */
#define FASTEST_RETRY_NS (25 * XS_US)

/* What a queue wants of its driver's workers. */
typedef enum { NOTHING, TO_RUN, TO_PARK, ROLES } Role;

struct XsWorkers {
    bool (*is_kernel)(const char *path); /* NULL in a free place */
    unsigned queues[ROLES];
    uint32_t count;
    bool is_idle;     /* the workers are in the operating system's idle class */
    uint32_t parking; /* a futex, odd while they must stay parked */
};

typedef struct {
    XsWorkers *driver; /* NULL in a free place */
    pid_t thread;
    bool has_timer;
    timer_t retry;
    uint64_t retry_ns;
} Worker;

/* These are never freed, since a handler may still be on its way. */
static XsWorkers drivers[MAX_DRIVERS];
static Worker workers[MAX_WORKERS];
static uint32_t workers_used;
static unsigned unscheduled_commands;
static pthread_mutex_t parking_lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- The signal ---- */

typedef void Handler(int signal, siginfo_t *info, void *context);
/* As the kernel has it. The C library's sigaction refuses this signal. */
typedef struct {
    Handler *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
} Action;

static Handler *libc_handler;

static const char *file_at(ucontext_t *context) {
#ifdef INTERRUPTED_AT
    struct dl_find_object object;
    if (_dl_find_object((void *)INTERRUPTED_AT(context), &object) == 0)
        return object.dlfo_link_map->l_name;
#endif
    return NULL;
}

/* Outside a kernel the worker asks for another signal. An idle one never parks, so it asks ever
 * more rarely. No other thread has a part in this, since it might not get a core in time. */
static void park(int signal, siginfo_t *info, void *context) {
    if (info->si_code != SI_QUEUE && info->si_code != SI_TIMER)
        return libc_handler(signal, info, context);
    XS_KEEP_ERRNO;
    Worker *me = &workers[(unsigned)info->si_value.sival_int % MAX_WORKERS];
    XsWorkers *driver = XS_LOAD(me->driver);
    uint32_t seen = driver ? XS_LOAD(driver->parking) : 0;
    if (!(seen & 1) || XS_LOAD(me->thread) != gettid()) return;
    if (driver->is_kernel(file_at(context))) {
        while ((seen = XS_LOAD(driver->parking)) & 1)
            xs_futex_wait(&driver->parking, seen, XS_FOREVER);
        return (void)sched_yield(); /* the urgent program may still be running on this core */
    }
    uint64_t retry_ns = XS_LOAD(me->retry_ns);
    XS_STORE(me->retry_ns, retry_ns * 5 / 2);
    struct itimerspec once = {.it_value = xs_local_time(xs_now_ns() + retry_ns)};
    timer_settime(me->retry, TIMER_ABSTIME, &once, NULL);
}

static bool belongs_to_libc(Handler *handler) {
    Dl_info own, libcs;
    return dladdr(handler, &own) && dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libcs) &&
           own.dli_fbase == libcs.dli_fbase;
}

/* False if the signal has been taken from glibc, as only a raw system call can do. */
static bool claim_signal(void) {
    Action action;
    if (syscall(SYS_rt_sigaction, SIGNAL, NULL, &action, sizeof action.mask) != 0) return false;
    if (action.handler == park) return true;
    if (action.handler != libc_handler) return false;
    action.handler = park;
    action.flags |= SA_NODEFER; /* so that a parked thread still takes part in a change of user */
    return syscall(SYS_rt_sigaction, SIGNAL, &action, NULL, sizeof action.mask) == 0;
}

/* The driver has threads by now, so glibc has set its handler. */
static void find_libc_handler(void) {
#ifdef INTERRUPTED_AT
    Action action;
    if (!xs_glibc_finds_objects()) return;
    if (syscall(SYS_rt_sigaction, SIGNAL, NULL, &action, sizeof action.mask) == 0 &&
        belongs_to_libc(action.handler))
        libc_handler = action.handler;
#endif
}

static bool send_signal(Worker *worker) {
    union sigval place = {.sival_int = worker - workers};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL};
    event.sigev_value = place;
    event._sigev_un._tid = worker->thread;
    if (!worker->has_timer && timer_create(CLOCK_MONOTONIC, &event, &worker->retry) != 0)
        return false;
    worker->has_timer = true;
    XS_STORE(worker->retry_ns, FASTEST_RETRY_NS);
    siginfo_t info = {.si_signo = SIGNAL, .si_code = SI_QUEUE};
    info.si_value = place;
    return syscall(SYS_rt_tgsigqueueinfo, getpid(), worker->thread, SIGNAL, &info) == 0;
}

/* ---- The workers of each driver ---- */

#define EACH_WORKER(worker, of)                                                                    \
    for (Worker *worker = workers; worker < workers + workers_used; worker++)                      \
        if (worker->driver == (of))

XsWorkers *xs_workers_create(bool (*is_kernel)(const char *path)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    XS_KEEP_ERRNO;
    pthread_once(&once, find_libc_handler);
    XS_LOCKED(&parking_lock);
    for (XsWorkers *driver = drivers; libc_handler && driver < drivers + MAX_DRIVERS; driver++) {
        if (driver->is_kernel) continue;
        driver->is_kernel = is_kernel;
        return driver;
    }
    return NULL;
}

/* Leaving the idle class takes RLIMIT_NICE or a privilege, as undoing `nice` does, and may fail. */
static void set_class(Worker *worker) {
    XS_KEEP_ERRNO;
    bool is_idle = worker->driver->is_idle;
    if (sched_getscheduler(worker->thread) == (is_idle ? SCHED_OTHER : SCHED_IDLE))
        sched_setscheduler(worker->thread, is_idle ? SCHED_IDLE : SCHED_OTHER,
                           &(struct sched_param){0});
}

uint32_t xs_workers_add(XsWorkers *driver, int thread) {
    XS_LOCKED(&parking_lock);
    EACH_WORKER(worker, driver) {
        if (worker->thread == thread) return driver->count;
    }
    Worker *place = workers;
    while (place < workers + workers_used && place->driver) place++;
    if (place == workers + MAX_WORKERS) return driver->count;
    workers_used = XS_MAX(workers_used, place - workers + 1);
    XS_STORE(place->thread, thread);
    XS_STORE(place->driver, driver);
    if (driver->is_idle) set_class(place);
    return ++driver->count;
}

static void forget(Worker *worker) {
    if (worker->has_timer) timer_delete(worker->retry);
    worker->has_timer = false;
    worker->driver->count--;
    XS_STORE(worker->driver, NULL);
}

static bool has_ended(Worker *worker) { return tgkill(getpid(), worker->thread, 0) != 0; }

uint32_t xs_workers_prune(XsWorkers *driver) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&parking_lock);
    EACH_WORKER(worker, driver) {
        if (has_ended(worker)) forget(worker);
    }
    return driver->count;
}

void xs_workers_destroy(XsWorkers *driver) {
    XS_KEEP_ERRNO;
    XS_LOCKED(&parking_lock);
    EACH_WORKER(worker, driver) forget(worker);
    driver->is_kernel = NULL;
    driver->is_idle = false;
}

/* A whole job must be in the background, since the workers serve all of its queues. */
static void follow_background(XsQueue *queue) {
    bool is_background = xs_engine_is_background(queue->engine);
    if (is_background == queue->was_background) return;
    queue->was_background = is_background;
    bool is_idle = !queue->setup.socket && xs_is_background();
    XsWorkers *driver = queue->setup.workers;
    xs_engine_note_idle_workers(queue->engine, is_idle);
    XS_LOCKED(&parking_lock);
    if (driver->is_idle == is_idle) return;
    driver->is_idle = is_idle;
    EACH_WORKER(worker, driver) set_class(worker);
}

/* ---- Parking them ---- */

/* The workers serve all of the driver's queues, so they stop only when all of those must. Returns
 * false if they should have been parked, and could not all be. */
static bool review(XsWorkers *driver) {
    bool wanted = driver->queues[TO_PARK] && !driver->queues[TO_RUN] && !unscheduled_commands;
    if (wanted == (driver->parking & 1)) return true;
    if (!wanted) return xs_futex_bump(&driver->parking), true;
    XS_KEEP_ERRNO;
    if (!claim_signal()) return false;
    __atomic_add_fetch(&driver->parking, 1, __ATOMIC_SEQ_CST);
    bool reached_all = true;
    EACH_WORKER(worker, driver) {
        if (send_signal(worker)) continue;
        if (has_ended(worker))
            forget(worker);
        else
            reached_all = false;
    }
    return reached_all && driver->count;
}

static void count_unscheduled(int change) {
    XS_LOCKED(&parking_lock);
    unscheduled_commands += change;
    for (XsWorkers *driver = drivers; driver < drivers + MAX_DRIVERS; driver++)
        if (driver->queues[TO_PARK]) review(driver);
}

void xs_begin_unscheduled_work(void) { count_unscheduled(1); }
void xs_end_unscheduled_work(void) { count_unscheduled(-1); }

static bool change_role(XsQueue *queue, Role role) {
    XsWorkers *driver = queue->setup.workers;
    XS_LOCKED(&parking_lock);
    driver->queues[queue->parking_role]--;
    driver->queues[queue->parking_role = role]++;
    return review(driver);
}

static bool follow(XsQueue *queue) {
    follow_background(queue);
    Role role = !queue->in_flight.first         ? NOTHING
                : queue->stop == XS_INTERRUPTED ? TO_PARK
                                                : TO_RUN;
    if ((int)role != queue->parking_role && !change_role(queue, role) && role == TO_PARK) {
        xs_engine_lose_level_3(queue->engine, queue->setup.cuts_ahead ? 2 : 1);
        xs_fall_back(XS_FALLBACK_LOWER_LEVEL, "cannot park the threads of %s: using Level %d",
                     queue->setup.platform, xs_engine_level(queue->engine));
        queue->has_news = true;
    }
    if (role != TO_PARK) return false;
    bool is_parked = XS_LOAD(queue->setup.workers->parking) & 1;
    if (!is_parked) xs_await_news(queue); /* of the end of the work that keeps them running */
    return is_parked;
}

const XsPreempt xs_preempt_by_parking = {.follow = follow};

/* A forked child has none of the workers, and none of their timers. */
static void forget_parent(void) {
    parking_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(workers, 0, workers_used * sizeof *workers);
    workers_used = unscheduled_commands = 0;
    for (XsWorkers *driver = drivers; driver < drivers + MAX_DRIVERS; driver++)
        if (driver->is_kernel) *driver = (XsWorkers){.is_kernel = driver->is_kernel};
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
