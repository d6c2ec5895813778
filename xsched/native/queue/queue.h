/* A queue is one loop and three parts. Each part is a small table of functions:
 *
 *   hold      where a command waits for its turn    hold/replay.c, gate.c, block.c
 *   finish    how we learn that it has ended        finish/wait.c, marker.c, event.c, return.c
 *   preempt   how it is stopped early               preempt/driver.c, slices.c, parking.c
 *
 * Commands move through the queue in groups. A group's state says which list it is on:
 *
 *   WAITING ------> HELD ------> IN_FLIGHT ------> ENDED ------> freed
 *            admit        release            retire       discard
 *
 * A group may also begin as HELD, or as IN_FLIGHT. checks.c has the invariants.
 *
 * A command has two numbers. Its *serial* is its place in the program's order. Its *number* is the
 * engine's, and is given on admission, which may be in another order.
 *
 * Functions here need the queue's lock, unless they say otherwise. Those that call the driver drop
 * it meanwhile. */
#pragma once
#include "engine/engine.h"
#include "outcomes.h"
#include "ranks/accounts.h"

#include <stdlib.h>
#include <sys/queue.h>

typedef struct XsGroup XsGroup;

typedef enum {
    XS_WAITING,   /* it could not run yet, so the engine does not know of it */
    XS_HELD,      /* it awaits its turn, or room in flight */
    XS_IN_FLIGHT, /* the device may run it */
    XS_ENDED
} XsGroupState;

/* Consecutive commands that are let through together, and whose end is learnt together. A way of
 * holding allocates it, as the first member of a record of its own. */
struct XsGroup {
    XsGroup *previous, *next;
    TAILQ_ENTRY(XsGroup) among_elders;
    XsGroupState state;
    const struct XsHold *hold;
    uint64_t first_serial, last_serial;
    uint64_t last_number; /* 0 while it is waiting */
    uint64_t ns;          /* estimated */
    bool is_untimed;      /* the estimate lacks some command */
    bool is_open;         /* later commands may join it */
    bool is_in_call;      /* a thread is in the driver on its behalf, so it must stay */
    void *marker;         /* the finish part's sign of its end */

    /* What the engine is told on admission. */
    XsSlice work;
    XsCommand command; /* for `work` to point to */
    int priority;
    /* For a group that waits: gives what may be admitted now. That is the group itself, or a new
     * one for its next slice, or NULL. See xs_await_news. */
    XsGroup *(*admit)(XsQueue *queue, XsGroup *group);
    const void *needs; /* the event that `admit` last found it waiting for, if any */
    struct XsGroupFile *file;
    TAILQ_ENTRY(XsGroup) in_file;
};

typedef struct {
    XsGroup *first, *last;
    size_t count;
} XsGroupList;

/* Waiting groups that need the same event. See overtaking.c. */
typedef struct XsGroupFile {
    TAILQ_HEAD(, XsGroup) groups;
    const void *event;
} XsGroupFile;

typedef struct {
    XsMap files;     /* by their events */
    XsGroupFile due; /* which has no event */
    uint64_t ends_seen, sweep_ns;
} XsOvertaking;

/* ---- The parts. A function that a part has no need of is NULL. ---- */

typedef struct XsHold {
    /* The group's turn has come, and it is now in flight. Lets it go to the device. */
    void (*release)(XsQueue *queue, XsGroup *group);
    /* Makes the launch on a worker, if `release` made the group the queue's errand. */
    void (*launch)(XsQueue *queue, XsGroup *group);
    void (*forget)(XsQueue *queue, XsGroup *group);
} XsHold;

typedef struct {
    /* On the launching thread: the driver has answered the launch of the group's last command. */
    void (*launched)(XsQueue *queue, XsGroup *group, bool was_accepted);
    /* On a launching thread: no more commands will join the group, which was open. */
    void (*seal)(XsQueue *queue, XsGroup *group);
    /* Asks the driver, without waiting. */
    bool (*has_ended)(XsQueue *queue, XsGroup *group);
    /* On a worker: waits until the oldest group in flight may have ended. False if there is nothing
     * to wait on until some other thread has moved on. */
    bool (*await)(XsQueue *queue);
    /* On a thread of the program's: waits for this serial, which has been launched. */
    void (*await_serial)(XsQueue *queue, uint64_t serial);
    void (*forget)(XsQueue *queue, XsGroup *group);
    void (*close)(XsQueue *queue);
    int depth; /* the windows that it takes to keep the device fed */
} XsFinish;

typedef struct {
    void (*control)(XsQueue *queue, XsControl control);
    /* Comes last in each turn of the loop. Returns whether the work in flight stands still. */
    bool (*follow)(XsQueue *queue);
} XsPreempt;

/* ---- The queue ---- */

/*   OPEN <--> RELEASED --> CLOSED
 *     \           |          ^
 *      `--> UNSCHEDULED -----'   */
typedef enum {
    XS_OPEN,
    XS_RELEASED,    /* its owner is done with it, so it closes when its work has ended */
    XS_UNSCHEDULED, /* everything goes at once: the process is exiting, or lacks memory or threads
                     */
    XS_CLOSED       /* the driver is called no more */
} XsQueueLife;

/* How far the work in flight has been told to stop. */
typedef enum { XS_NOT_STOPPED, XS_DEACTIVATED, XS_INTERRUPTED } XsStop;

/* Who is waiting in the driver for the work in flight. */
typedef enum { XS_NOBODY, XS_WORKER, XS_PROGRAM } XsWatcher;

/* The threads of ours that serve a queue. See threads.c. */
typedef struct {
    int workers;
    bool has_pacer;
    bool is_dozing;      /* a worker will soon look by itself */
    bool program_waited; /* for its last commands, and so it may well for the next */
    uint64_t doze_ns, trusted_since_ns, pacer_wakes_ns;
    XsCondition work;
} XsCrew;

struct XsQueue {
    XsQueueSetup setup;
    const XsDriver *driver;
    XsEngine *engine;
    const XsFinish *finish;
    const XsPreempt *preempt[2]; /* for Levels 2 and 3 */
    unsigned references, forks;

    pthread_mutex_t lock; /* guards the rest, and is never held across a call to the driver */
    XsQueueLife life;
    XsGroupList waiting, held, in_flight, ended;
    /* The held groups that have no older one behind them, so the first is the oldest of all. Out of
     * order, groups are not admitted by age, and there may be too many to search. */
    TAILQ_HEAD(XsElders, XsGroup) elders;
    XsOvertaking overtaking;
    XsGroup *newest;
    uint64_t serial;
    uint64_t submitted, allowed, completed; /* the engine's last number that is so */

    /* One launch is made at a time, so that the driver's order is ours. */
    uint64_t launching; /* its serial, or 0 */
    XsGroup *launching_group;
    XsGroup *errand;  /* the same group, until a worker has taken it */
    XsOffer offer;    /* the engine's last, less what has been launched on it */
    uint64_t hurried; /* atomic: a caller is blocked until this serial has been launched */
    /* The last held group that need not wait for room, so that no search for it starts over. */
    XsGroup *last_waived;

    bool is_deciding; /* a thread is running the loop */
    bool has_news;    /* something has changed since it last looked */
    int in_driver;    /* threads */
    uint64_t look_again_ns, patience_ends_ns;
    XsStop stop;
    bool is_halted; /* it has stopped */
    bool is_stuck;  /* it waits for the host, or for another queue */
    bool is_aside;  /* the launch is busy with something that needs no device */

    XsWatcher watcher;
    XsGroup *awaited; /* the worker is using its marker, so it must stay */
    XsCrew crew;
    XsCondition progress; /* anything has changed */
    XsCondition released; /* `awaited_serial` has been launched */
    uint64_t awaited_serial;

    XsOutcomes outcomes;
    size_t held_bytes;
    uint64_t short_launches; /* yet to be counted, for `xsched list` */
    bool is_in_call;         /* atomic: a call that runs to completion is in the driver */
    int parking_role;
    bool was_background; /* when the class of its driver's workers was last chosen */
    struct XsEvents *events;
    struct XsMarkers *markers;

    /* Under xs_tables_lock. */
    struct XsListing {
        XsQueue *next, **link; /* among all */
        XsQueue *same_handle;
        bool is_listed, is_findable;
    } listing;
    LIST_ENTRY(XsQueue) neighbours; /* see whereabouts.c */
    XsQueue *next_for_news;
    bool awaits_news;
};

/* How deep the calling thread is in calls to drivers, and in the program's callbacks. */
extern _Thread_local int xs_driver_depth, xs_callback_depth;

static inline void lock(XsQueue *queue) { pthread_mutex_lock(&queue->lock); }
static inline void unlock(XsQueue *queue) { pthread_mutex_unlock(&queue->lock); }

/* Runs statements that call the driver. */
#define IN_DRIVER(queue, ...)                                                                      \
    do {                                                                                           \
        int errno_before = errno;                                                                  \
        (queue)->in_driver++;                                                                      \
        unlock(queue);                                                                             \
        xs_driver_depth++;                                                                         \
        __VA_ARGS__;                                                                               \
        xs_driver_depth--;                                                                         \
        lock(queue);                                                                               \
        (queue)->in_driver--;                                                                      \
        errno = errno_before;                                                                      \
    } while (0)

static inline bool is_scheduled(const XsQueue *queue) { return queue->life <= XS_RELEASED; }

static inline bool has_work(const XsQueue *queue) {
    return queue->waiting.first || queue->held.first || queue->in_flight.first;
}

/* Whether the engine's last offer still covers a command of this estimate. */
static inline bool is_within_offer(const XsQueue *queue, uint64_t ns) {
    return ns && ns < queue->offer.allowance_ns && queue->submitted < queue->offer.last_number;
}

static inline void look_again_by(XsQueue *queue, uint64_t time_ns) {
    queue->look_again_ns = XS_MIN(queue->look_again_ns, time_ns);
}

/* ---- groups.c ---- */

/* Allocates a record of this size that starts with a group of one command. */
XsGroup *xs_group_create(size_t size, const XsHold *hold, XsCommand command);
/* Gives it the next serial, and puts it on the list where it belongs. With an `admit`, it waits. */
void xs_group_add(XsQueue *queue, XsGroup *group);
/* Adds a command to the newest group, if that is open and has room. */
XsGroup *xs_group_join(XsQueue *queue, XsCommand command, uint64_t ns);
/* Tells the engine of a group that is on no list, and holds it. */
void xs_group_admit(XsQueue *queue, XsGroup *group);
/* Puts the oldest held group in flight. */
void xs_release_next(XsQueue *queue);
/* Frees the held groups whose turn has not come. */
void xs_drop_held(XsQueue *queue);
void xs_group_move(XsGroupList *to, XsGroup *group, XsGroupState state);
void xs_group_remove(XsGroupList *list, XsGroup *group);
XsGroup *xs_group_pop(XsGroupList *list);
/* Makes the group's last command the one that is being launched. */
void xs_begin_launch(XsQueue *queue, XsGroup *group);
/* Whether the command may be launched at once, as far as the engine is concerned. */
bool xs_may_launch(XsQueue *queue, XsCommand command, uint64_t ns, bool overfills);
/* The serial of the oldest call that the device may not have all of; or past the newest. */
uint64_t xs_oldest_held(XsQueue *queue);
uint64_t xs_oldest_unfinished(XsQueue *queue);
/* These tell the engine of an end at once. The loop retires the groups. */
void xs_note_number_ended(XsQueue *queue, uint64_t number, bool was_seen);
void xs_note_serial_ended(XsQueue *queue, uint64_t serial);
void xs_set_stuck(XsQueue *queue, bool is_stuck);
void xs_stop_scheduling(XsQueue *queue, const char *lack);

/* ---- news.c: for a queue that waits for something outside it ---- */

/* Has the loop run again at the next news. Call it before looking, so that none is missed. */
void xs_await_news(XsQueue *queue);
/* Needs no lock. */
void xs_spread_news(void);
/* Reads on in the log of the events that have ended. NULL stands for any number of unknown ones. */
bool xs_next_ended_event(uint64_t *place, const void **event);
void xs_forget_news(XsQueue *queue);

/* ---- overtaking.c: the waiting groups of an out-of-order queue ---- */

void xs_make_due(XsQueue *queue, XsGroup *group);
/* These two are for the loop alone, so that no end falls between a look and the filing after it. */
void xs_find_due(XsQueue *queue);
void xs_refile(XsQueue *queue, XsGroup *group);
bool xs_has_file_for(XsQueue *queue, const void *event);
/* For any queue, since not every end is told. With very many groups it takes longer. */
void xs_look_at_all_within(XsQueue *queue, uint64_t ns);

/* ---- loop.c ---- */

/* Retires, admits, acts and releases, or leaves that to the thread that is at it. */
void xs_decide(XsQueue *queue);
/* Whether a driver whose launches must stand apart has yet to get the rest of a window. */
bool xs_is_mid_window(XsQueue *queue);
/* Frees every group that has ended. */
void xs_discard(XsQueue *queue);

/* ---- checks.c ---- */

extern bool xs_checks_invariants;
void xs_check(XsQueue *queue);

/* ---- registry.c: the queues that shims have taken over. Call these without a queue's lock. ----
 */

void xs_queue_retain(XsQueue *queue);
/* Takes a reference of its own. False if memory runs out, or the handle has a queue already. */
bool xs_register(XsQueue *queue);
/* The driver may now give its handle to another queue. */
void xs_hide(XsQueue *queue);
/* Gives up the registry's reference, if it has one. */
void xs_unregister(XsQueue *queue);
/* A NULL driver, or XS_ANY for the context, matches any. `xs_find` retains the queue. */
XsQueue *xs_find(const XsDriver *driver, XsNative native);
XsQueue *xs_peek(const XsDriver *driver, uint64_t handle);
/* Releases `last`, and retains the next queue that matches. XS_ANY for the queue matches any. */
XsQueue *xs_find_next(const XsDriver *driver, XsNative native, XsQueue *last);
#define EACH_QUEUE(queue, driver, ...)                                                             \
    for (XsQueue *queue = NULL; (queue = xs_find_next(driver, __VA_ARGS__, queue));)

/* ---- threads.c ---- */

/* Runs the loop, wakes whoever waits for it, and sees that the queue has the threads it needs. */
void xs_step(XsQueue *queue);
/* The last two alone. */
void xs_announce(XsQueue *queue);
/* Sleeps on one of the queue's conditions. With no worker to do an errand, it does that instead. */
void xs_sleep(XsQueue *queue, XsCondition *condition, uint64_t until_ns);
/* For a finish part that polls: sleeps for a small part of the time that the group should take. */
void xs_sleep_between_polls(XsQueue *queue, XsGroup *group);

/* ---- turns.c ---- */

/* Follows the driver's answer to the launch that is being made. */
void xs_end_launch(XsQueue *queue, XsOutcome outcome);
/* Seals a group that has just ceased to be the newest. It may be NULL. */
void xs_seal_previous(XsQueue *queue, XsGroup *previous);

/* ---- waits.c ---- */

/* Says that a caller is blocked until this serial has been launched. Needs no lock. */
void xs_hurry(XsQueue *queue, uint64_t serial);
/* Sleeps until that serial may have been launched. */
void xs_sleep_until_released(XsQueue *queue, uint64_t serial, uint64_t until_ns);
/* Without the lock: like xs_queue_wait_launched, but for the call's end. */
bool xs_queue_wait_ended(XsQueue *queue, uint64_t serial, XsDeadline *deadline);

/* ---- whereabouts.c: a process's queues on one device. Call these without a queue's lock. ---- */

typedef struct {
    bool has_work, has_in_flight, is_stuck;
    uint64_t serials; /* their sum, which grows with each command */
} XsActivity;

/* For a new queue, which is held from the start if the memory is away. */
void xs_follow_whereabouts(XsQueue *queue);
void xs_queues_set_whereabouts(XsOwnAccount *account, XsWhereabouts where);
XsActivity xs_queues_activity(XsOwnAccount *account);

/* ---- life.c ---- */

XsQueue *xs_queue_assemble(const XsQueueSetup *setup, const XsFinish *finish,
                           const XsPreempt *level_2, const XsPreempt *level_3);
/* Without the lock: has the queue close when its work has ended. */
void xs_queue_retire(XsQueue *queue);
