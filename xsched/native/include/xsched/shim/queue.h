/* A queue of commands that the scheduler lets through to a driver. Shims, the C API and Python's
 * XQueue are all built on it. docs/architecture.md follows a command through it.
 *
 * Each call that gives a queue work gets a serial number, from 1. Any thread may call these, and
 * none changes errno. Python reads this file through cffi, without its preprocessor lines. */
#pragma once
#include "hints.h"
#include "host.h"

/* In an XsNative: the call does not say. */
#define XS_ANY UINT64_MAX
/* As a serial: the latest so far. */
#define XS_ALL UINT64_MAX

typedef struct XsQueue XsQueue;

typedef struct {
    uint64_t key;     /* commands with one key take the same time for each unit; see xs_key */
    uint64_t units;   /* work-groups, bytes, or 1 */
    bool follows;     /* nothing can hold it on its own: it is launched when its predecessor is */
    const char *name; /* for traces: a literal, or from xs_name; may be NULL */
} XsCommand;

/* Makes a command whose key also tells its size, to a factor of two. A GPU's time is far from
 * proportional to the size. */
XsCommand xs_sized_command(uint64_t kind, uint64_t units);

/* The driver's names for a queue. */
typedef struct {
    uint64_t context, queue;
    uint64_t thread; /* where the handle stands for one queue on each thread; otherwise 0 */
} XsNative;

/* What the driver said to a launch. */
typedef struct {
    int64_t status;
    uint64_t ticket; /* its name for the command, if it gives one */
} XsOutcome;

/* ---- What a queue may ask of its driver. It does so with none of its locks held. ---- */

/* How a queue learns that a command has ended. */
typedef enum {
    XS_FINISH_BY_WAIT,   /* the driver's wait for the queue, or for a ticket */
    XS_FINISH_BY_MARKER, /* an event or fence of ours, which the launching thread records */
    XS_FINISH_BY_EVENT,  /* the events of a driver that has wait lists; see events.h */
    XS_FINISH_BY_RETURN  /* the call runs to completion */
} XsFinishKind;

/* How a queue stops work that is in flight. */
typedef enum {
    XS_PREEMPT_NEVER,
    XS_PREEMPT_BY_DRIVER,  /* XsDriver.control */
    XS_PREEMPT_IN_SLICES,  /* XsSlices, of events.h */
    XS_PREEMPT_BY_PARKING, /* XsWorkers */
} XsPreemptKind;

/* Level 2 is the first pair, and Level 3 the second, which comes between them. */
typedef enum { XS_DEACTIVATE, XS_REACTIVATE, XS_INTERRUPT, XS_RESTORE } XsControl;

typedef enum {
    XS_MARKER_AHEAD,
    XS_MARKER_PASSED,
    XS_MARKER_STUCK /* the work before it waits for the host or another queue, and is not running */
} XsMarkerState;

typedef struct {
    /* On the launching thread. Each is false if the driver refuses. */
    bool (*create)(XsNative native, uint64_t *marker);
    bool (*record)(XsNative native, uint64_t marker); /* NULL: see xs_queue_use_marker */
    bool (*reset)(XsNative native, uint64_t marker); /* for another use; NULL if there is no need */
    /* On a thread of ours. Either may be NULL. With no `wait`, that thread polls. */
    XsMarkerState (*wait)(XsNative native, uint64_t marker);
    bool (*is_passed)(XsNative native, uint64_t marker);
    void (*destroy)(XsNative native, uint64_t marker);
} XsMarkerCalls;

typedef struct {
    int64_t ok; /* the status of success */
    XsFinishKind finish;
    /* Waits for everything launched, or with `waits_by_ticket` for that command. */
    int64_t (*wait)(XsNative native, uint64_t ticket);
    const XsMarkerCalls *markers;
    const struct XsEventCalls *events;
    void (*control)(XsNative native, XsControl control);
    const char *(*last_error)(void);       /* the calling thread's, or NULL; it must not block */
    void (*thread_start)(XsNative native); /* when a thread of ours begins to serve the queue */
    bool has_tickets, waits_by_ticket;
    bool wait_clears_error; /* then what our own waits learn is kept for the program's next one */
    bool never_holds;       /* every launch blocks until its turn, so no wait need be delayed */
    bool one_at_a_time;     /* a busy queue refuses a launch, so none may wait for the one before */
    bool launches_apart;    /* no launch may overlap a wait or a control */
    uint32_t patience_ms;   /* after which work is taken to be waiting for a later launch; or 0 */
} XsDriver;

/* What a driver with events can be trusted with, as a description's `manners` lists it. */
typedef struct {
    bool takes_gates;      /* otherwise the caller is blocked until its turn */
    bool takes_marks;      /* otherwise each command is asked for an event */
    bool transfers_return; /* otherwise a transfer may block inside its call, and gets no gate */
    bool waits_sleep;      /* otherwise a wait spins a core, and we poll */
    bool releases_early;   /* otherwise the program's releases wait for the gates before them */
    uint32_t most_gated;   /* commands behind gates, past which we gate no more, or block */
} XsManners;

/* ---- Level 3 on a CPU device: a signal parks the driver's threads in mid-kernel ---- */

/* The threads that run one driver's kernels. */
typedef struct XsWorkers XsWorkers;

/* NULL where threads can't be parked. `is_kernel` says whether a file holds nothing but kernels,
 * since elsewhere a thread may hold a lock. It runs in a signal handler, and gets NULL for code
 * that was compiled into memory. */
XsWorkers *xs_workers_create(bool (*is_kernel)(const char *path));
/* Returns how many are known. It sends no signal. */
uint32_t xs_workers_add(XsWorkers *workers, int thread);
/* Forgets those that have ended, and returns how many are left. */
uint32_t xs_workers_prune(XsWorkers *workers);
/* Their queues must have been closed. */
void xs_workers_destroy(XsWorkers *workers);

/* ---- A queue's life ---- */

typedef struct {
    const char *platform;
    XsDeviceKey device; /* empty stands for the platform's name */
    XsNative native;
    const XsDriver *driver; /* which outlives the queue */
    const char *socket;     /* a private scheduler's; NULL for the process's server */

    int max_level;
    int default_level; /* used unless someone asks for another; 0 means max_level */
    bool fixed_level;  /* the level cannot change while commands are in flight */
    XsPreemptKind level_2, level_3;
    bool cuts_ahead;    /* Level 2 stops nothing, but keeps work short: see xs_call_cut_with */
    XsWorkers *workers; /* for parking */

    XsManners manners;
    bool out_of_order;       /* a command may overtake an earlier one */
    bool is_single_threaded; /* our threads may ask for an event's state, and call nothing else */
    int driver_priority; /* what the program asked of its driver, which counts if nobody gives one
                          */
    bool is_nested;      /* it joins no server: its owner is scheduled already, and suspends it */

    void *data; /* the platform's own, for xs_queue_data */
    void (*forget)(void *data);
} XsQueueSetup;

/* NULL when memory runs out. The caller has one reference. */
XsQueue *xs_queue_create(const XsQueueSetup *setup);
/* Waits for what was submitted, and leaves the scheduler. It then calls the driver no more. */
void xs_queue_close(XsQueue *queue);
/* For a process that is exiting: gives the driver what is held, schedules no more, and waits until
 * then for our threads to leave the driver. */
void xs_queue_abandon(XsQueue *queue, uint64_t until_ns);
void xs_queue_release(XsQueue *queue);
void *xs_queue_data(XsQueue *queue);
/* True on a thread that is calling a driver for a queue. What that calls is already scheduled. */
bool xs_inside_driver(void);

/* ---- Launching on the caller's thread ---- */

/* Returns the command's serial if it may be launched now, or else 0. `could_hold` says that the
 * caller would then hold it. Otherwise the caller would block, which a lone program never does. */
uint64_t xs_queue_try_turn(XsQueue *queue, XsCommand command, bool could_hold);
/* Blocks until the command may be launched, and returns its serial. */
uint64_t xs_queue_await_turn(XsQueue *queue, XsCommand command);
/* Follows the launch that either of those allowed. */
void xs_queue_end_turn(XsQueue *queue, XsOutcome outcome);
/* The same, for a call that runs to completion. `begin` follows the turn, and `end` the call. */
void xs_queue_begin_call(XsQueue *queue);
void xs_queue_end_call(XsQueue *queue, XsOutcome outcome);

/* For a driver whose launch takes its marker as an argument. Gives a marker, or 0. */
uint64_t xs_queue_take_marker(XsQueue *queue);
/* Gives it back during the launch, saying whether the driver has it. */
void xs_queue_use_marker(XsQueue *queue, uint64_t marker, bool is_recorded);

/* ---- Holding a call, to replay it later on a thread of ours ---- */

typedef struct XsCall XsCall;

/* Makes a call to `run`, with room for its arguments. NULL when memory runs out, which the other
 * xs_call functions and xs_queue_hold accept. */
XsCall *xs_call_create(XsOutcome (*run)(void *arguments), size_t size);
/* Redirects the pointer at `where` to a copy of `count` elements that lives as long as the
 * command. Returns false if there is nothing to copy, or no room: the call is then refused. */
bool xs_call_copy(XsCall *call, const void *where, uint64_t count, size_t size);
/* Once the call is held, `finish` gets its arguments when it has ended or been dropped. */
void xs_call_on_free(XsCall *call, void (*finish)(void *arguments));
/* Keeps the call from the driver until another queue has launched this serial. */
void xs_call_after(XsCall *call, XsQueue *other, uint64_t serial);

typedef struct {
    const XsCommand *commands; /* at least one; they need last only until the next slice */
    uint32_t count;
    bool is_last;
} XsSlice;

/* Has the call made in slices, each with a turn and a `run` of its own. `cut` chooses the next one
 * when the one before has been launched, so that its length can suit the rivals of the moment. */
void xs_call_cut_with(XsCall *call, XsSlice (*cut)(void *arguments));

/* Takes over the call, and returns its serial. Returns 0 if it cannot be held: await a turn. */
uint64_t xs_queue_hold(XsQueue *queue, XsCommand command, XsCall *call, const void *arguments);
/* Forgets the held calls whose turn has not come. */
void xs_queue_drop(XsQueue *queue);
/* While a `run` does something slow that needs no device, its queue holds nobody back. */
void xs_queue_stand_aside(XsQueue *queue, bool aside);

/* ---- Waiting ---- */

/* When a wait of the program's is over. If it is a second or longer, it is there to detect a hung
 * device, so the time for which we hold its work does not count. A shorter one is a poll. */
typedef struct {
    uint64_t until_ns;
    bool is_patient;
    uint64_t held_ns; /* what xs_queue_held_ns gave at the last look */
} XsDeadline;

XsDeadline xs_deadline(uint64_t timeout_ns, uint64_t held_ns);
/* Returns the time left, which is XS_FOREVER if there is no limit. */
uint64_t xs_deadline_left_ns(XsDeadline *deadline, uint64_t held_ns);
/* The total time for which the queue has had work that we kept off the device. */
uint64_t xs_queue_held_ns(XsQueue *queue);

uint64_t xs_queue_last_serial(XsQueue *queue);
/* Waits until the driver has the call, on behalf of a call of the program's that would not have
 * waited at all. So unless the queue is contested, it launches what it holds at once. */
void xs_queue_flush(XsQueue *queue, uint64_t serial);
/* For the program's own waits. False once the deadline, if any, has passed. */
bool xs_queue_wait_launched(XsQueue *queue, uint64_t serial, XsDeadline *deadline);
bool xs_queue_has_launched(XsQueue *queue, uint64_t serial);
bool xs_queue_has_ended(XsQueue *queue, uint64_t serial);
/* The caller has learnt from the driver that the calls up to this one have ended. */
void xs_queue_note_ended(XsQueue *queue, uint64_t serial);

/* ---- Steering ---- */

/* Stops the queue as far as its level allows, or lets it go on. False if it can't be held. */
bool xs_queue_suspend(XsQueue *queue, bool suspended);
/* Returns the level asked for, or the best that the queue has. 0 asks for its default. */
int xs_queue_set_level(XsQueue *queue, int level);
/* Bounds by count what is otherwise bounded by time: the commands in flight, and in one window.
 * 0 goes back to time. */
void xs_queue_set_limits(XsQueue *queue, uint32_t threshold, uint32_t window_size);
/* Returns once the server has ranked the queue anew. False when there is no server, in which case
 * the hint is kept for the next one. */
bool xs_queue_hint(XsQueue *queue, XsHint hint, int64_t value);
/* The server's id for the queue; 0 while it runs unscheduled. */
uint64_t xs_queue_id(XsQueue *queue);
/* The program has begun to prepare a command, so worse queues start nothing for a moment. */
void xs_queue_expect_work(XsQueue *queue);
/* The program has opened a window, or presented a frame that the calls so far draw. */
void xs_queue_note_frame(XsQueue *queue);
/* Whether the process's new queues will be in the background. A platform then asks its driver for
 * low priority, which can only be done as a queue is made. */
bool xs_is_background(void);

/* Commands that this thread submits carry the priority until they end. Returns the previous one. */
enum { XS_NO_PRIORITY = -32768 };
int xs_set_thread_priority(int priority);

/* ---- What a platform needs to know to cut its work ---- */

typedef struct {
    int level;
    bool may_build; /* someone asked for Level 2 or more, which allows a second build of a kernel */
    bool is_contested;  /* some queue could outrank this one */
    uint64_t window_ns; /* how long a slice should be */
} XsOutlook;

XsOutlook xs_queue_outlook(XsQueue *queue);
int xs_queue_level(XsQueue *queue);
/* 0 when the command's key has not been timed yet. */
uint64_t xs_queue_estimate_ns(XsQueue *queue, XsCommand command);
/* The reason for a launch that ran whole only because nobody has asked for second builds. */
#define XS_ASK_FOR_LEVEL_2 "slicing it takes a second build: ask for --level 2"
/* For `xsched list`: a launch was cut into slices (NULL), or ran whole for this reason, which
 * replaces the one shown unless it is empty. */
void xs_queue_count_launch(XsQueue *queue, const char *why_whole);
