/* The engine: every decision on one queue's launch path.
 *
 * It is passive. Whoever drives it (a shim, the C XQueue, the Python XQueue) reports what was
 * submitted and what completed, asks for the next action, and carries that out. It calls nothing
 * back, never blocks except in create, hint and wait, and may be called from any thread.
 *
 * Commands are opaque, and numbered from 1 in the order of submission. Python reads this file as
 * a cffi cdef, without its preprocessor lines, so constants are enums.
 */
#pragma once
#include "fallback.h"
#include "hints.h"

#include <stdbool.h>
#include <stdint.h>
#pragma GCC visibility push(default)

typedef struct XsEngine XsEngine;

typedef struct {
    const char *platform;
    const char *device;  /* the same in every process: queues with one key share a domain */
    int max_level;       /* the best that the device has */
    int default_level;   /* used unless the user asks for another; 0 means max_level */
    int preempts_from;   /* the first level that wants DEACTIVATE and INTERRUPT; 0 means 2 */
    bool fixed_level;    /* the level cannot change while commands are unfinished */
    int depth;           /* windows in flight at once; 0 means 1 */
    bool whole_windows;  /* launch only when a whole window has room, never to top one up */
    uint32_t linger_us;  /* how long the queue stays ready after its last command; 0: learnt */
    const char *socket;  /* a private scheduler's socket; NULL for the process's server */
    bool alone;          /* it joins no server, and only xs_engine_suspend holds it */
    bool stops_anywhere; /* at Level 3 nothing in flight delays a rival, so windows stay long */
    bool unbounded;      /* no command waits for room in flight, only for its turn */
} XsEngineConfig;

typedef struct {
    uint64_t key;     /* commands with one key take the same time for each unit; see xs_key */
    uint64_t units;   /* work-groups, bytes, or 1 */
    bool follows;     /* nothing can hold it on its own: it is launched when its predecessor is */
    const char *name; /* for traces: a literal, or from xs_name; may be NULL */
} XsCommand;

typedef enum {
    XS_NOTHING,    /* call again after a submit, a completion or xs_engine_wait */
    XS_LAUNCH,     /* launch every command up to and including `through` */
    XS_DEACTIVATE, /* Level 2 */
    XS_REACTIVATE,
    XS_INTERRUPT, /* Level 3; comes after DEACTIVATE, and RESTORE comes before REACTIVATE */
    XS_RESTORE
} XsActionKind;

typedef struct {
    XsActionKind kind;
    uint64_t through;
} XsAction;

/* Joins the server, or runs unscheduled until there is one. NULL only when memory runs out. */
XsEngine *xs_engine_create(const XsEngineConfig *config);
/* No other thread may be inside the engine, in xs_engine_wait or elsewhere. */
void xs_engine_destroy(XsEngine *engine);

/* ---- The launch path ---- */

/* Returns the command's number, or 0 when memory runs out: then launch it unscheduled. */
uint64_t xs_engine_submit(XsEngine *engine, XsCommand command);
/* An action counts as done once returned: carry actions out in order, from one thread at a time. */
XsAction xs_engine_next_action(XsEngine *engine);
/* Every launched command up to `through` has ended. Report promptly: this is what is timed. */
void xs_engine_completed(XsEngine *engine, uint64_t through);

/* Sleeps until an action is due, xs_engine_rouse is called, or the time is up; it may return
 * early. Ranks change behind the driver's back, so one thread (no more) must sit here whenever
 * commands are held, and at Levels 2 and 3 also while they are in flight. */
void xs_engine_wait(XsEngine *engine, uint64_t timeout_us);
/* Ends the present wait, or the next one. Submitting and completing do not. */
void xs_engine_rouse(XsEngine *engine);

/* ---- For shims that gate, and so must choose before the driver sees a command ---- */

/* Whether `command` may follow the last one submitted without overfilling its window. */
bool xs_engine_fits(XsEngine *engine, XsCommand command);
/* Whether `command`, submitted now, would be launched at once. */
bool xs_engine_would_launch(XsEngine *engine, XsCommand command);
/* The same, as a time: 0 if not, else how much may be launched after it without asking again. */
uint64_t xs_engine_allowance_ns(XsEngine *engine, XsCommand command);
/* 0 when the key has not been timed yet. */
uint64_t xs_engine_estimate_ns(XsEngine *engine, XsCommand command);
uint64_t xs_engine_in_flight_ns(XsEngine *engine);
uint64_t xs_engine_window_ns(XsEngine *engine);
/* Whether a registered queue could outrank this one. Windows are short then. */
bool xs_engine_contested(XsEngine *engine);
/* This queue's next command waits for `other`, of the same process, which borrows its rank until
 * the next call. NULL ends the loan. Submit a command only once it could run. */
void xs_engine_waits_for(XsEngine *engine, XsEngine *other);
/* The program has begun to prepare a command. The queue lingers, so that worse ones start nothing.
 */
void xs_engine_expect_work(XsEngine *engine);
/* What was launched is stuck behind something outside the queue: it is neither ready nor busy. */
void xs_engine_set_blocked(XsEngine *engine, bool blocked);
/* For work that may be waiting for a later launch. Once it has run this long past twice its
 * estimate, it holds no other queue back, and each call lets twice as many commands follow it. */
void xs_engine_let_overdue_go(XsEngine *engine, uint64_t patience_ns);

/* ---- Control ---- */

void xs_engine_suspend(XsEngine *engine, bool suspended);
bool xs_engine_is_suspended(XsEngine *engine);
/* Changes `preempts_from`, for a queue on which only some commands can be deactivated. */
void xs_engine_preempt_from(XsEngine *engine, int level);
/* For a queue whose work is cut just before it runs: its windows follow its rivals' habits. */
void xs_engine_vary_windows(XsEngine *engine);
/* Forgets the commands not yet launched, and returns the number of the last launched one. Their
 * numbers are used again. */
uint64_t xs_engine_drop(XsEngine *engine);
/* Returns the level asked for, or the best that the device has. */
int xs_engine_set_level(XsEngine *engine, int level);
int xs_engine_level(XsEngine *engine);
/* Bounds by count what is otherwise bounded by time: the commands in flight, and in one window.
 * 0 goes back to time. */
void xs_engine_set_limits(XsEngine *engine, uint32_t threshold, uint32_t batch_size);
/* Returns once the server has ranked the queue anew; false when there is no server, in which
 * case the hint is kept for the next one. */
bool xs_engine_hint(XsEngine *engine, XsHint hint, int64_t value);
/* The server's id for the queue, which a new one waits for; 0 while it runs unscheduled. */
uint64_t xs_engine_id(XsEngine *engine);
/* For `xsched list`: a launch was cut into slices (NULL), or ran whole for this reason,
 * which replaces the one shown unless it is empty. */
void xs_engine_count_launch(XsEngine *engine, const char *why_whole);
void xs_engine_count_short_launches(XsEngine *engine, uint64_t count);

/* ---- Process-wide ---- */

/* Commands that this thread submits carry the priority until they end. Returns the previous one. */
enum { XS_NO_PRIORITY = -32768 };
int xs_set_thread_priority(int priority);
/* Whether any queue of this process has a server now. */
bool xs_is_scheduling(void);
/* Mixes `value` into a command's key. Start from 0. */
uint64_t xs_key(uint64_t key, uint64_t value);
/* A copy of a kernel's name that is never freed; NULL after some 4,000. Not for each launch. */
const char *xs_name(const char *text);
/* The host's monotonic clock. In a time namespace it is not the process's own CLOCK_MONOTONIC. */
uint64_t xs_now_ns(void);
/* One line on stderr, starting "xsched: ". Keeps errno. */
void xs_warn(const char *format, ...);
/* A detached thread that takes none of the program's signals. */
bool xs_start_thread(const char *name, void *(*run)(void *), void *argument);

#pragma GCC visibility pop
