#include "host.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int64_t clock_offset_ns; /* how far our time namespace is ahead of the host */

static void read_clock_offset(void) {
    XS_KEEP_ERRNO;
    long long seconds, nanoseconds;
    FILE *file = fopen("/proc/self/timens_offsets", "re");
    if (file && fscanf(file, "monotonic %lld %lld", &seconds, &nanoseconds) == 2)
        clock_offset_ns = seconds * 1000 * XS_MS + nanoseconds;
    if (file) fclose(file);
}

__attribute__((constructor)) static void follow_clock_offset(void) {
    read_clock_offset();
    pthread_atfork(NULL, NULL, read_clock_offset); /* a child may be in another namespace */
}

uint64_t xs_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * XS_MS + now.tv_nsec - clock_offset_ns;
}

struct timespec xs_local_time(uint64_t time_ns) {
    int64_t local_ns = XS_MAX((int64_t)XS_MIN(time_ns, INT64_MAX / 2) + clock_offset_ns, 0);
    return (struct timespec){local_ns / (1000 * XS_MS), local_ns % (1000 * XS_MS)};
}

void xs_futex_wait(uint32_t *word, uint32_t seen, uint64_t until_ns) {
    XS_KEEP_ERRNO;
    struct timespec until = xs_local_time(until_ns);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET, seen, until_ns == XS_FOREVER ? NULL : &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

void xs_futex_bump(uint32_t *word) {
    XS_KEEP_ERRNO;
    __atomic_add_fetch(word, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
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

void xs_warn(const char *format, ...) {
    XS_KEEP_ERRNO;
    char line[600] = "xsched: ";
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    va_end(arguments);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ') line[length] = '?';
    line[length++] = '\n';

    /* If nobody reads stderr any more, our line must not kill the program with SIGPIPE. */
    sigset_t sigpipe, before;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    if (write(STDERR_FILENO, line, length) < 0 && errno == EPIPE)
        sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

long xs_setting(const char *name, long lowest, long highest, long fallback) {
    const char *text = getenv(name);
    if (!text || !*text) return fallback;
    XS_KEEP_ERRNO;
    char *end;
    long value = strtol(text, &end, 10);
    if (!*end && lowest <= value && value <= highest) return value;
    xs_warn("ignoring %s=%s: give a whole number from %ld to %ld", name, text, lowest, highest);
    xs_fall_back(XS_FALLBACK_BAD_SETTING, NULL);
    return fallback;
}

typedef struct {
    char name[16];
    void *(*run)(void *);
    void *argument;
} Start;

static void *begin_thread(void *pointer) {
    Start start = *(Start *)pointer;
    free(pointer);
    prctl(PR_SET_NAME, start.name);
    xs_wake_promptly();
    return start.run(start.argument);
}

bool xs_start_thread(const char *name, void *(*run)(void *), void *argument) {
    XS_KEEP_ERRNO;
    Start *start = malloc(sizeof *start);
    if (!start) return false;
    *start = (Start){.run = run, .argument = argument};
    snprintf(start->name, sizeof start->name, "%s", name);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, begin_thread, start) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) free(start);
    return started && pthread_detach(thread) == 0;
}
