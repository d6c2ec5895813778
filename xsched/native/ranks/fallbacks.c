#include "member.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* All atomic. `counting` threads may still be using the table that `counters` was in. */
static uint64_t unsent[XS_MAX_FALLBACKS], *counters = unsent;
static unsigned counting, warned;

void xs_count_fallbacks_in(XsTable *table) {
    __atomic_store_n(&counters, table ? table->fallbacks : unsent, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&counting, __ATOMIC_SEQ_CST)) usleep(1);
    for (int kind = 0; table && kind < XS_MAX_FALLBACKS; kind++) {
        uint64_t count = __atomic_exchange_n(&unsent[kind], 0, __ATOMIC_RELAXED);
        __atomic_add_fetch(&table->fallbacks[kind], count, __ATOMIC_RELAXED);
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

static void forget_parent(void) {
    for (int kind = 0; kind < XS_MAX_FALLBACKS; kind++) unsent[kind] = 0;
    counters = unsent;
    counting = warned = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
}
