/* Small services for code that lives in someone else's process. None of them changes errno. */
#pragma once
#include "engine.h"

#include <errno.h>
#include <pthread.h>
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

/* Holds a mutex until the end of the block. */
#define XS_LOCKED(mutex)                                                                           \
    pthread_mutex_t *xs_locked __attribute__((cleanup(xs_unlock))) = (mutex);                      \
    pthread_mutex_lock(xs_locked)
static inline void xs_unlock(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

/* Puts errno back at the end of the block. */
#define XS_KEEP_ERRNO int xs_errno __attribute__((cleanup(xs_restore_errno))) = errno
static inline void xs_restore_errno(const int *saved) { errno = *saved; }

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

/* The core's own. It guards the maps and the lists of queues, and is held across a fork. */
extern pthread_mutex_t xs_tables_lock;
