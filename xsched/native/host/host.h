/* What the core's own files need of the operating system. None of it changes errno. */
#pragma once
#include <time.h>
#include <xsched/shim/condition.h>
#include <xsched/shim/fallback.h>
#include <xsched/shim/host.h>
#include <xsched/shim/macros.h>
#include <xsched/shim/settings.h>

/* A time of xs_now_ns, for the calls that wait on the process's own CLOCK_MONOTONIC. */
struct timespec xs_local_time(uint64_t time_ns);
/* Sleeps while the word holds `seen`, at most until that time of xs_now_ns. */
void xs_futex_wait(uint32_t *word, uint32_t seen, uint64_t until_ns);
/* Changes the word, and wakes everyone who sleeps on it, in any process. */
void xs_futex_bump(uint32_t *word);
/* A whole number from the environment; `fallback`, with a warning, if it is out of range. */
long xs_setting(const char *name, long lowest, long highest, long fallback);

/* Where xs_fall_back counts from now on. While that is NULL, the counts are kept for later. */
void xs_count_fallbacks_in(uint64_t *counters);

/* Guards the maps and the lists of queues, and is held across a fork. It is recursive. */
extern pthread_mutex_t xs_tables_lock;
/* The forks that led to this process. What was made under a lower count has lost its threads. */
unsigned xs_forks(void);

/* ---- threads.c ---- */

/* Starts a detached thread that takes none of the program's signals. */
bool xs_start_thread(const char *name, void *(*run)(void *), void *argument);
/* Runs a task at once on such a thread, which then stays a moment in case there is another. */
bool xs_start_task(const char *name, void (*run)(void *), void *argument);
bool xs_on_own_thread(void);
/* Makes the calling thread's timers exact, and lets it run soon after it wakes on a busy core. */
void xs_wake_promptly(void);
