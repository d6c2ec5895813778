/* Our own threads, and how they sleep. */
#include "host.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Making a thread costs about 30 us, so waiting this long for another task makes that negligible.
 */
#define SPARE_NS (100 * XS_MS)

static _Thread_local bool is_own_thread;

bool xs_on_own_thread(void) { return is_own_thread; }

void xs_condition_wait(XsCondition *condition, pthread_mutex_t *mutex, uint64_t until_ns) {
    XS_KEEP_ERRNO;
    uint32_t seen = condition->word;
    struct timespec until = xs_local_time(until_ns);
    condition->sleepers++;
    pthread_mutex_unlock(mutex);
    syscall(SYS_futex, &condition->word, FUTEX_WAIT_BITSET_PRIVATE, seen,
            until_ns == XS_FOREVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
    pthread_mutex_lock(mutex);
    if (condition->word == seen) condition->sleepers--;
}

void xs_condition_wake(XsCondition *condition) {
    if (!condition->sleepers) return;
    XS_KEEP_ERRNO;
    condition->sleepers = 0;
    condition->word++;
    syscall(SYS_futex, &condition->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void xs_wake_promptly(void) {
    XS_KEEP_ERRNO;
    prctl(PR_SET_TIMERSLACK, 1);
    /* Since Linux 6.12 a thread may ask for a short time slice, with the same share of the CPU. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = 100 * XS_US;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

/* ---- Threads ---- */

typedef struct {
    const char *name;
    void *(*run)(void *);
    void *argument;
} Start;

static void *begin_thread(void *pointer) {
    Start start = *(Start *)pointer;
    free(pointer);
    is_own_thread = true;
    prctl(PR_SET_NAME, start.name);
    xs_wake_promptly();
    return start.run(start.argument);
}

bool xs_start_thread(const char *name, void *(*run)(void *), void *argument) {
    XS_KEEP_ERRNO;
    Start *start = malloc(sizeof *start);
    if (!start) return false;
    *start = (Start){name, run, argument};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, begin_thread, start) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) free(start);
    return started && pthread_detach(thread) == 0;
}

/* ---- Tasks ---- */

typedef struct Runner {
    const char *name;
    void (*run)(void *); /* NULL while it is spare */
    void *argument;
    XsCondition given;
    struct Runner *next;
} Runner;

static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static Runner *spares; /* the latest first, so that those which are not needed end */

static bool await_task(Runner *runner) {
    XS_LOCKED(&spares_lock);
    runner->run = NULL;
    runner->next = spares;
    spares = runner;
    for (uint64_t until_ns = xs_now_ns() + SPARE_NS; !runner->run && xs_now_ns() < until_ns;)
        xs_condition_wait(&runner->given, &spares_lock, until_ns);
    if (runner->run) return true;
    Runner **link = &spares;
    while (*link != runner) link = &(*link)->next;
    *link = runner->next;
    return false;
}

static void *run_tasks(void *argument) {
    Runner runner = *(Runner *)argument;
    free(argument);
    do {
        prctl(PR_SET_NAME, runner.name);
        runner.run(runner.argument);
    } while (await_task(&runner));
    return NULL;
}

static bool give_to_spare(const char *name, void (*run)(void *), void *argument) {
    XS_LOCKED(&spares_lock);
    Runner *runner = spares;
    if (!runner) return false;
    spares = runner->next;
    runner->name = name;
    runner->run = run;
    runner->argument = argument;
    xs_condition_wake(&runner->given);
    return true;
}

bool xs_start_task(const char *name, void (*run)(void *), void *argument) {
    if (give_to_spare(name, run, argument)) return true;
    XS_KEEP_ERRNO;
    Runner *runner = malloc(sizeof *runner);
    if (!runner) return false;
    *runner = (Runner){.name = name, .run = run, .argument = argument};
    if (xs_start_thread(name, run_tasks, runner)) return true;
    free(runner);
    return false;
}

static void forget_spares(void) {
    spares_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spares = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_spares);
}
