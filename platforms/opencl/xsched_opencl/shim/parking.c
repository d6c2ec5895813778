/* Level 3 on a CPU device: a signal parks the driver's worker threads in mid-kernel. */
#include "queue.h"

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
#define ROLL_CALL_NS (100 * XS_MS)

static struct {
    pid_t thread;
    bool parked;
} workers[MAX_WORKERS];
static uint32_t worker_count, called;
static uint64_t roll_call_ends_ns;
static int park_signal;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned queues_that_are[3]; /* by Activity */
static uint32_t parking;            /* a futex, odd while workers must stay parked */

bool can_park(const Device *device) {
#ifdef INTERRUPTED_AT
    return device->is_cpu && device->runs_native_kernels;
#else
    return (void)device, false;
#endif
}

/* Elsewhere a worker may hold a lock of the driver or the dynamic loader. PoCL loads each kernel
 * from a file .../NAME/VARIANT/NAME.so. */
static bool is_in_kernel(ucontext_t *context) {
#ifdef INTERRUPTED_AT
    struct dl_find_object object;
    if (_dl_find_object((void *)INTERRUPTED_AT(context), &object) != 0) return false;
    const char *path = object.dlfo_link_map->l_name, *file = strrchr(path, '/');
    const char *variant = file ? memrchr(path, '/', file - path) : NULL;
    const char *folder = variant ? memrchr(path, '/', variant - path) : NULL;
    return folder && strncmp(folder, file, variant - folder) == 0 &&
           strcmp(file + (variant - folder), ".so") == 0;
#else
    return (void)context, false;
#endif
}

static void park(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    uint32_t me = 0, count = XS_LOAD(worker_count);
    for (pid_t thread = gettid(); me < count && workers[me].thread != thread;) me++;
    if (me == count || !is_in_kernel(context)) return;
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
        action = (struct sigaction){.sa_sigaction = park, .sa_flags = SA_SIGINFO | SA_RESTART};
        return sigaction(park_signal, &action, NULL) == 0;
    }
    park_signal = 0;
    return false;
}

/* Runs on a worker, as a native kernel, and keeps it until each of the others has run one too. */
static void CL_CALLBACK answer_roll_call(void *caller) {
    pid_t thread = gettid();
    if (thread == *(pid_t *)caller) return; /* a device that runs commands on the caller's thread */
    pthread_mutex_lock(&lock);
    uint32_t at = 0;
    while (at < worker_count && workers[at].thread != thread) at++;
    if (at == worker_count && at < MAX_WORKERS && claim_signal()) {
        sigset_t ours;
        sigemptyset(&ours);
        sigaddset(&ours, park_signal);
        pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
        workers[at].thread = thread;
        xs_futex_bump(&worker_count);
    }
    if (!roll_call_ends_ns) roll_call_ends_ns = xs_now_ns() + ROLL_CALL_NS;
    uint64_t ends_ns = roll_call_ends_ns;
    pthread_mutex_unlock(&lock);
    for (uint32_t seen; (seen = XS_LOAD(worker_count)) < XS_LOAD(called) && xs_now_ns() < ends_ns;)
        xs_futex_wait(&worker_count, seen, ends_ns);
}

void find_workers(Queue *queue) {
    enum { ATTEMPTS = 5 };
    static unsigned attempts;
    static uint64_t tried_ns;
    uint32_t wanted = XS_MIN(queue->device.compute_units, MAX_WORKERS);
    pthread_mutex_lock(&lock);
    bool due = worker_count < wanted && attempts < ATTEMPTS &&
               (!attempts || xs_now_ns() - tried_ns > 10 * ROLL_CALL_NS);
    if (due) {
        attempts++;
        tried_ns = xs_now_ns();
        roll_call_ends_ns = 0;
        XS_STORE(called, wanted);
    }
    pthread_mutex_unlock(&lock);
    if (!due) return;
    cl_command_queue roll = next.clCreateCommandQueue(queue->context, queue->device_id,
                                                      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (!roll) return;
    pid_t caller = gettid();
    for (uint32_t i = 0; i < wanted; i++)
        next.clEnqueueNativeKernel(roll, answer_roll_call, &caller, sizeof caller, 0, NULL, NULL, 0,
                                   NULL, NULL);
    next.clReleaseCommandQueue(roll);
}

bool park_stragglers(void) {
    if (!(XS_LOAD(parking) & 1)) return false;
    bool any = false;
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; parking & 1 && i < worker_count; i++)
        if (!XS_LOAD(workers[i].parked) && (any || claim_signal()))
            any |= tgkill(getpid(), workers[i].thread, park_signal) == 0;
    pthread_mutex_unlock(&lock);
    return any;
}

/* The workers serve all of the process's queues, so they stop only when all of those must. */
void note_activity(Activity before, Activity now) {
    pthread_mutex_lock(&lock);
    queues_that_are[before]--;
    queues_that_are[now]++;
    bool wanted = queues_that_are[QUEUE_INTERRUPTED] && !queues_that_are[QUEUE_RUNNING];
    bool changed = wanted != (parking & 1);
    if (changed) xs_futex_bump(&parking);
    pthread_mutex_unlock(&lock);
    if (changed) park_stragglers();
}
