/* Small services for code that lives in someone else's process. None of them changes errno. */
#ifndef XSCHED_HOST_H
#define XSCHED_HOST_H
#include "engine.h"

#include <time.h>
#pragma GCC visibility push(default)

#define XS_US 1000ull
#define XS_MS 1000000ull
#define XS_FOREVER UINT64_MAX
#define XS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define XS_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For fields that another thread or process writes. Order comes from explicit fences. */
#define XS_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define XS_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)

/* A time of xs_now_ns, for the calls that wait on the process's own CLOCK_MONOTONIC. */
struct timespec xs_local_time(uint64_t time_ns);
/* Sleeps while the word holds `seen`, at most until that time of xs_now_ns. */
void xs_futex_wait(uint32_t *word, uint32_t seen, uint64_t until_ns);
/* Changes the word, and wakes everyone who sleeps on it. Safe in a signal handler. */
void xs_futex_bump(uint32_t *word);
/* Makes the calling thread's timers exact, and lets it run soon after it wakes on a busy core. */
void xs_wake_promptly(void);
/* A whole number from the environment; `fallback`, with a warning, if it is out of range. */
long xs_setting(const char *name, long lowest, long highest, long fallback);

#pragma GCC visibility pop
#endif
