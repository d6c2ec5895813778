/* The engine makes every decision on one queue's launch path.
 *
 * It is passive. The queue's loop tells it what was submitted and what has ended, asks it for the
 * next action, and carries that out. It calls nothing back, blocks only in create, hint and wait,
 * and may be called from any thread. Commands are numbered from 1, in the order of submission. */
#pragma once
#include "ranks/verdict.h"

#include <xsched/shim/queue.h>

typedef struct XsEngine XsEngine;

typedef struct {
    const char *platform;
    const char *device;  /* the same in every process: queues with one key share a domain */
    int max_level;       /* the best that the device has */
    int default_level;   /* used unless someone asks for another; 0 means max_level */
    int preempts_from;   /* the first level at which work in flight can be stopped; 0 means 2 */
    bool fixed_level;    /* the level cannot change while commands are in flight */
    int driver_priority; /* see XsQueueSetup */
    int depth;           /* windows in flight at once; 0 means 1 */
    bool whole_windows;  /* launch only when a whole window has room, never to top one up */
    bool varies_windows; /* work is cut just before it runs, so windows can follow a rival's habits
                          */
    uint32_t linger_us;  /* how long the queue stays ready after its last command; 0: learnt */
    const char *socket;  /* a private scheduler's socket; NULL for the process's server */
    bool is_nested;      /* it joins no server, and only xs_engine_suspend holds it */
    bool stops_anywhere; /* at Level 3 nothing in flight delays a rival, so windows stay long */
    bool unbounded;      /* no command waits for room in flight, only for its turn */
} XsEngineConfig;

typedef enum {
    XS_DO_NOTHING, /* ask again after a submit, a completion or xs_engine_wait */
    XS_DO_LAUNCH,  /* launch every command up to and including `through` */
    XS_DO_CONTROL  /* carry out `control` */
} XsActionKind;

typedef struct {
    XsActionKind kind;
    uint64_t through;
    XsControl control;
} XsAction;

/* Joins the server, or runs unscheduled until there is one. NULL only when memory runs out. */
XsEngine *xs_engine_create(const XsEngineConfig *config);
/* Leaves the server for good. */
void xs_engine_leave(XsEngine *engine);
/* No other thread may be inside the engine. */
void xs_engine_destroy(XsEngine *engine);

/* ---- The launch path ---- */

/* Returns the command's number, or 0 when memory runs out. Submit one only once it could run. */
uint64_t xs_engine_submit(XsEngine *engine, XsCommand command, int priority);
/* An action counts as done once returned: carry actions out in order, from one thread at a time. */
XsAction xs_engine_next_action(XsEngine *engine);
/* Every launched command up to `through` has ended. Report promptly, since this is what is timed.
 * Nothing is learnt from an end that was not seen, but only presumed. */
void xs_engine_completed(XsEngine *engine, uint64_t through, bool was_seen);

/* Sleeps until an action is due, xs_engine_rouse is called, or the time comes; it may return early.
 * Ranks change behind the queue's back, so one thread (no more) must sit here whenever commands are
 * held, or in flight and able to be stopped. */
void xs_engine_wait(XsEngine *engine, uint64_t until_ns);
/* Ends the present wait, or the next one. Submitting and completing do not. */
void xs_engine_rouse(XsEngine *engine);

/* ---- Questions ---- */

typedef struct {
    /* 0 if the command may not be launched at once. Otherwise, how much estimated work may follow
     * it without asking again. */
    uint64_t allowance_ns;
    uint64_t last_number; /* past which no command may */
    uint64_t window_ns;
    XsCompany company;
} XsOffer;

/* With `overfills`, a queue that is not contested needs no room in flight. */
XsOffer xs_engine_offer(XsEngine *engine, XsCommand command, bool overfills);
XsOutlook xs_engine_outlook(XsEngine *engine);
/* Whether a command must wait for room, even if that blocks its caller. */
bool xs_engine_is_bounded(XsEngine *engine);
/* Whether `command` may follow the last one submitted without overfilling its window. */
bool xs_engine_fits(XsEngine *engine, XsCommand command);
/* 0 when the key has not been timed yet. */
uint64_t xs_engine_estimate_ns(XsEngine *engine, XsCommand command);
/* The estimate of what is in flight, counting no command for more than a long window. */
uint64_t xs_engine_in_flight_ns(XsEngine *engine);
/* For how long the device has worked for the queue since a command last ended. */
uint64_t xs_engine_running_ns(XsEngine *engine);
/* For how long, in all, the queue has been ready and has had nothing running. */
uint64_t xs_engine_held_ns(XsEngine *engine);
int xs_engine_level(XsEngine *engine);
bool xs_engine_is_background(XsEngine *engine);
bool xs_engine_is_suspended(XsEngine *engine);
/* The server's id for the queue; 0 while it runs unscheduled. */
uint64_t xs_engine_id(XsEngine *engine);

/* ---- What the queue knows better ---- */

/* The commands up to this one wait only for their turn, and not for room in flight. */
void xs_engine_waive_room(XsEngine *engine, uint64_t through);
/* The work in flight has really stopped. Until then it is charged, whatever was asked of it. */
void xs_engine_set_halted(XsEngine *engine, bool halted);
/* The work in flight is stuck behind something outside the queue: it is neither ready nor busy. */
void xs_engine_set_blocked(XsEngine *engine, bool blocked);
/* For work that may be waiting for a later launch. Once it has run this long past twice its
 * estimate, it holds no other queue back, and each call lets twice as many commands follow it. */
void xs_engine_let_overdue_go(XsEngine *engine, uint64_t patience_ns);
/* This queue's next command waits for `other`, of the same process, which borrows its rank until
 * the next call. NULL ends the loan. */
void xs_engine_waits_for(XsEngine *engine, XsEngine *other);
/* The program has begun to prepare a command, so the queue lingers. */
void xs_engine_expect_work(XsEngine *engine);
/* The program has presented a frame, which the commands so far draw. */
void xs_engine_note_frame(XsEngine *engine);
/* The operating system keeps the queue's work out of everybody's way, or no longer does. */
void xs_engine_note_idle_workers(XsEngine *engine, bool are_idle);
/* The queue has been idle for a while. */
void xs_engine_rest(XsEngine *engine);
/* Changes `preempts_from`, for a queue on which only some commands can be deactivated. */
void xs_engine_preempt_from(XsEngine *engine, int level);
/* Level 3 has stopped working. The queue takes this level, or Level 2 if more was asked for. */
void xs_engine_lose_level_3(XsEngine *engine, int default_level);

/* ---- Steering: see the functions of the same names in xsched/shim/queue.h ---- */

void xs_engine_suspend(XsEngine *engine, bool suspended);
void xs_engine_set_whereabouts(XsEngine *engine, XsWhereabouts where, uint32_t *swappers_news);
/* Forgets the commands not yet launched. Their numbers are used again. */
void xs_engine_drop(XsEngine *engine);
int xs_engine_set_level(XsEngine *engine, int level);
void xs_engine_set_limits(XsEngine *engine, uint32_t threshold, uint32_t window_size);
bool xs_engine_hint(XsEngine *engine, XsHint hint, int64_t value);
void xs_engine_count_launch(XsEngine *engine, const char *why_whole);
void xs_engine_count_short_launches(XsEngine *engine, uint64_t count);
