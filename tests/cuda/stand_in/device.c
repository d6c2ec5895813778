/* The lock, the logs, and the passing of time: each lane has a thread that runs its commands. */
#include "driver.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { LAUNCH_QUEUE = 1024 }; /* past so many commands, a launch blocks */

Lane *lanes;
_Thread_local bool null_is_per_thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_locked;
static int calls, timeline;
static uint64_t own_clocks[DEVICES], *busy_until = own_clocks;

static int open_named(const char *variable, int flags) {
    const char *path = getenv(variable);
    return path ? open(path, flags | O_CREAT | O_CLOEXEC, 0600) : -1;
}

__attribute__((constructor)) static void start(void) {
    calls = open_named("STAND_IN_CALLS", O_WRONLY | O_APPEND);
    timeline = open_named("STAND_IN_TIMELINE", O_WRONLY | O_APPEND);
    int shared = open_named("STAND_IN_DEVICE", O_RDWR);
    if (shared >= 0 && !ftruncate(shared, sizeof own_clocks))
        busy_until = mmap(NULL, sizeof own_clocks, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
}

void enter(const char *name, const char *format, ...) {
    pthread_mutex_lock(&lock);
    while (is_locked && strncmp(name, "cuCheckpoint", 12)) pthread_cond_wait(&changed, &lock);
    null_is_per_thread = strstr(name, "_pt");
    if (calls < 0) return;
    char thread[16], details[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(details, sizeof details, format, arguments);
    va_end(arguments);
    prctl(PR_GET_NAME, thread);
    dprintf(calls, "%s %s%s\n", thread, name, details);
}

void set_locked(bool locks) {
    is_locked = locks;
    pthread_cond_broadcast(&changed);
}

CUresult leave(CUresult status) {
    pthread_mutex_unlock(&lock);
    return status;
}

void undefined(const char *what) {
    fprintf(stderr, "the stand-in driver was given %s\n", what);
    abort();
}

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

void await(Point point) {
    while (point.lane && point.lane->ended < point.count) pthread_cond_wait(&changed, &lock);
}

/* First come, first served. */
static void occupy(CUdevice device, const Command *command) {
    uint64_t *clock = &busy_until[device], free_at = *clock, now = now_ns(), end;
    do end = (free_at > now ? free_at : now) + command->ns;
    while (!__atomic_compare_exchange_n(clock, &free_at, end, 0, __ATOMIC_SEQ_CST, 0));
    struct timespec until = {end / 1000000000, end % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL)) continue;
    if (timeline >= 0)
        dprintf(timeline, "%d %s %lu %lu\n", getpid(), command->name, end - command->ns, end);
}

static void *run_lane(void *argument) {
    Lane *lane = argument;
    prctl(PR_SET_NAME, "stand-in");
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_mutex_lock(&lock);
    for (Command *command;; free(command->implied), free(command)) {
        while (!(command = lane->first)) pthread_cond_wait(&changed, &lock);
        await(command->after);
        for (size_t i = 0; i < command->implied_count; i++) await(command->implied[i]);
        pthread_mutex_unlock(&lock);
        if (command->name) occupy(lane->context->device, command);
        if (command->run) command->run(command);
        pthread_mutex_lock(&lock);
        lane->first = command->next;
        lane->ended++;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

Lane *make_lane(CUcontext context, int kind) {
    Lane *lane = malloc(sizeof *lane);
    *lane = (Lane){.next = lanes, .context = context, .kind = kind};
    return lanes = lane;
}

/* The legacy stream and the blocking streams of its context each wait for the other. */
static bool are_ordered(const Lane *one, const Lane *other) {
    return one->context == other->context && one->kind + other->kind == LEGACY + BLOCKING;
}

Point submit(Lane *lane, Command given) {
    if (lane->submitted >= LAUNCH_QUEUE) await((Point){lane, lane->submitted - LAUNCH_QUEUE});
    Command *command = memcpy(malloc(sizeof given), &given, sizeof given);
    for (Lane *other = lanes; other; other = other->next) {
        if (!other->first || !are_ordered(lane, other)) continue;
        command->implied = reallocarray(command->implied, ++command->implied_count, sizeof(Point));
        command->implied[command->implied_count - 1] = (Point){other, other->submitted};
    }
    *(lane->first ? &lane->last->next : &lane->first) = command;
    lane->last = command;
    pthread_t thread;
    if (!lane->has_thread) lane->has_thread = !pthread_create(&thread, NULL, run_lane, lane);
    pthread_cond_broadcast(&changed);
    return (Point){lane, ++lane->submitted};
}
