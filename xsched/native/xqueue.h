/* The runner: a queue of calls that the engine lets through to a driver. Generated shims (replay.h
 * and gates.h) and the public C API (xsched.h) are all built on it.
 *
 * A call that may go at once is made on the caller's thread. Others are held, and made by the
 * queue's worker thread, which also waits in the driver to learn of completions. A second thread,
 * the pacer, waits in the engine, to deactivate and reactivate while the worker is blocked.
 *
 * Commands are numbered from 1. No function here changes errno.
 */
#pragma once
#include "engine.h"

#include <stddef.h>
#pragma GCC visibility push(default)
/* These structs grow at their ends, and shims that were generated earlier fill them by position. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

typedef struct XsQueue XsQueue;
typedef struct XsCall XsCall;

/* What the driver said to a launch. */
typedef struct {
    int64_t status;
    uint64_t ticket; /* its name for the command, if it gives one */
} XsOutcome;

typedef struct {
    uint64_t context, queue;
    uint64_t thread; /* where the handle stands for one queue on each thread; otherwise 0 */
} XsNative;

/* Events of our own, for a driver in which another thread may not wait for the queue. */
typedef struct {
    /* On the launching thread, right after the launch. False if the driver refuses. */
    bool (*create)(XsNative native, uint64_t *fence);
    bool (*record)(XsNative native, uint64_t fence);
    /* On the worker. With no `wait`, it polls. */
    void (*wait)(XsNative native, uint64_t fence);
    bool (*is_passed)(XsNative native, uint64_t fence);
    void (*destroy)(XsNative native, uint64_t fence);
} XsFenceCalls;

typedef struct {
    int64_t ok;
    /* Waits for everything launched, or with `waits_by_ticket` for that command. */
    int64_t (*wait)(XsNative native, uint64_t ticket);
    void (*control)(XsNative native, XsActionKind action); /* NULL: Level 3 parks its workers */
    const char *(*last_error)(void); /* the calling thread's, or NULL; it must not block */
    bool has_tickets, waits_by_ticket;
    bool wait_clears_error; /* then what our own waits learn is kept for the program's next one */
    bool never_holds;       /* every launch blocks until its turn, so no wait need be delayed */
    bool one_at_a_time;     /* a busy queue refuses a launch, so none may wait for the one before */
    uint32_t patience_ms;   /* see xs_engine_let_overdue_go; 0 for no limit */
    const XsFenceCalls *fences;            /* in place of `wait`, or NULL */
    void (*thread_start)(XsNative native); /* on each of our threads, or NULL */
} XsDriver;

/* NULL when memory runs out. The caller has one reference. */
XsQueue *xs_queue_create(const XsEngineConfig *config, const XsDriver *driver, XsNative native);
/* Waits for what was submitted, then stops using the driver. */
void xs_queue_close(XsQueue *queue);
void xs_queue_retain(XsQueue *queue);
void xs_queue_release(XsQueue *queue);
XsEngine *xs_queue_engine(XsQueue *queue);
/* True on a thread that is calling a driver for a queue. What that calls is already scheduled. */
bool xs_inside_driver(void);
/* For the Python XQueue, around its own calls to a driver. They nest. */
void xs_mark_inside_driver(bool inside);

/* ---- Launching on the caller's thread ---- */

/* Returns the command's number if it may be launched now, or else 0. */
uint64_t xs_queue_try_turn(XsQueue *queue, XsCommand command);
/* Blocks until the command may be launched, and returns its number. */
uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command);
/* Follows the launch that either of those allowed. */
void xs_queue_end_turn(XsQueue *queue, XsOutcome outcome);
/* The same, for a call that runs to completion. `begin` follows the turn, and `end` the call. */
void xs_queue_begin_call(XsQueue *queue);
void xs_queue_end_call(XsQueue *queue, XsOutcome outcome);

/* ---- Holding ---- */

/* A call to `run`, with room for its arguments. NULL when memory runs out, which the other
 * xs_call functions and xs_queue_hold accept. */
XsCall *xs_call_create(XsOutcome (*run)(void *arguments), size_t size);
/* Redirects the pointer at `where` to a copy of `count` elements that lives as long as the
 * command. Returns false if there is nothing to copy, or no room: the call is then refused. */
bool xs_call_copy(XsCall *call, const void *where, uint64_t count, size_t size);
/* Once the call is held, `finish` gets its arguments when it has ended or been dropped. */
void xs_call_on_free(XsCall *call, void (*finish)(void *arguments));
/* Takes over the call, and returns its number. Returns 0 if it cannot be held: await a turn. */
uint64_t xs_queue_hold(XsQueue *queue, XsCommand command, XsCall *call, const void *arguments);
/* Forgets the held calls that the engine has not let through. Their numbers are used again. */
void xs_queue_drop(XsQueue *queue);
/* Carries out what the engine now wants, and returns the last command that it has let through. */
uint64_t xs_queue_review(XsQueue *queue);

/* ---- Waiting. A number past the last command stands for the last. ---- */

#define XS_ALL UINT64_MAX
#define XS_NO_TIMEOUT UINT64_MAX

uint64_t xs_queue_submitted(XsQueue *queue);
/* Until the driver has been given the command. False if the monotonic clock reaches `until_ns`. */
bool xs_queue_wait_launched(XsQueue *queue, uint64_t number, uint64_t until_ns);
bool xs_queue_wait_completed(XsQueue *queue, uint64_t number, uint64_t until_ns);
/* The caller has learnt from the driver that this command has ended. */
void xs_queue_completed(XsQueue *queue, uint64_t number);
/* The driver's ticket for a launched command, or the status with which it was refused. */
XsOutcome xs_queue_outcome(XsQueue *queue, uint64_t number);
/* The first refusal of a held command up to `number`, once; otherwise `ok`. */
int64_t xs_queue_take_refusal(XsQueue *queue, uint64_t number);
/* The first error that a wait of ours took from the driver, once; otherwise `ok`. */
int64_t xs_queue_take_failure(XsQueue *queue);

/* The driver's text for the error that this thread took last, or NULL. */
const char *xs_late_error(void);
void xs_forget_late_error(void);

/* For a process that is exiting: gives the driver what is held, and schedules no more. */
void xs_queue_abandon(XsQueue *queue, uint64_t until_ns);

#pragma GCC visibility pop
