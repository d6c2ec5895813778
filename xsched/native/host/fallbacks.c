/* Counts the ways in which a program gets less than it asked for, and warns once of each. */
#include "host.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* All atomic. `counting` threads may still be using the table that `counters` was in. */
static uint64_t unsent[XS_MAX_FALLBACKS], *counters = unsent;
static unsigned counting, warned;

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

void xs_count_fallbacks_in(uint64_t *shared) {
    __atomic_store_n(&counters, shared ?: unsent, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&counting, __ATOMIC_SEQ_CST)) usleep(1);
    for (int kind = 0; shared && kind < XS_MAX_FALLBACKS; kind++) {
        uint64_t count = __atomic_exchange_n(&unsent[kind], 0, __ATOMIC_RELAXED);
        __atomic_add_fetch(&shared[kind], count, __ATOMIC_RELAXED);
    }
}

void xs_fall_back(XsFallback kind, const char *format, ...) {
    kind %= XS_MAX_FALLBACKS;
    __atomic_add_fetch(&counting, 1, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(__atomic_load_n(&counters, __ATOMIC_SEQ_CST) + kind, 1, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&counting, 1, __ATOMIC_SEQ_CST);
    if (!format || __atomic_fetch_or(&warned, 1u << kind, __ATOMIC_RELAXED) & 1u << kind) return;
    char line[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    xs_warn("%s", line);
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

static void forget_parent(void) {
    for (int kind = 0; kind < XS_MAX_FALLBACKS; kind++) unsent[kind] = 0;
    counters = unsent;
    counting = warned = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
