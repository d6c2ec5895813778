/* The runner, for a driver that has events. Every command goes to the driver from the program's own
 * thread, so its arguments, errors and events are the driver's. One that must be held has one more
 * event in its wait list, a gate, which the runner opens. Where a gate won't do, its caller waits.
 *
 * A shim that is generated from a description with a [gate] table calls all this.
 */
#pragma once
#include "map.h"
#include "replay.h"
#pragma GCC visibility push(default)

typedef enum { XS_EVENT_FAILED, XS_EVENT_ENDED, XS_EVENT_BEGUN, XS_EVENT_QUEUED } XsEventState;

/* The driver's calls. The runner makes none under a lock of its own, or from a callback. */
typedef struct {
    void *(*make_gate)(XsNative native);
    void (*open_gate)(void *event, bool failed);
    XsEventState (*state)(void *event);
    int64_t (*wait)(void *event); /* returns the driver's status */
    void (*retain)(void *event);
    void (*release)(void *event);
    /* The rest may be NULL. */
    uint64_t (*owner)(void *event); /* its queue; 0 if it has none, and XS_ANY if it is no event */
    void *(*mark)(XsNative native); /* an event that ends when all earlier commands have */
    void (*flush)(XsNative native);
    void (*watch)(void *event, void (*notify)(void)); /* calls back at its end, however late */
    bool (*awaits_host)(void);                        /* the program has an event yet to set */
    void (*release_queue)(XsNative native);           /* for queues that count references */
} XsEventCalls;

/* What a driver can be trusted with. All zeros is the most careful. */
typedef struct {
    bool takes_gates;      /* otherwise the caller is blocked until its turn */
    bool takes_marks;      /* otherwise each command is asked for an event */
    bool transfers_return; /* otherwise a transfer may block inside its call, and gets no gate */
    bool waits_sleep;      /* otherwise a wait spins a core, and the runner polls */
    bool releases_early;   /* otherwise the program's releases wait for the gates before them */
    uint32_t most_gated;   /* commands behind gates, past which the caller is blocked */
} XsManners;

typedef struct {
    XsNative native;
    XsDeviceKey device;
    XsManners manners;
    int max_level, default_level;
    bool out_of_order; /* a command may overtake an earlier one that is behind a gate */
    bool parks;        /* Level 3 parks the enlisted workers; needs `watch` */
    bool alone;        /* no server, since its owner is scheduled already, and suspends it */
    void *data;        /* the platform's own, for xs_queue_data */
    void (*forget)(void *data);
} XsQueueSetup;

typedef struct {
    const XsPort *port;
    XsEventCalls calls;
    XsMap queues;
    bool defers_releases; /* some queue needs xs_gates_defer */
} XsGatePort;

/* ---- Queues ---- */

/* Takes over a queue that the program has just made. NULL if it runs unscheduled. */
XsQueue *xs_gates_add_queue(XsGatePort *port, const XsQueueSetup *setup);
/* Valid while the program holds the driver's queue. */
XsQueue *xs_gates_find(XsGatePort *port, uint64_t queue);
void *xs_queue_data(XsQueue *queue);
/* For the program's references. Each says whether the driver's own call is still to be made: the
 * last release of a queue that has work is put off, and made by the runner. */
bool xs_gates_retain(XsGatePort *port, uint64_t queue);
bool xs_gates_release(XsQueue *queue);

/* ---- Commands ---- */

typedef enum {
    XS_WORK,
    XS_TRANSFER, /* work on the host's memory */
    XS_MARKER,   /* no work, and never gated, since a wait list would change its meaning */
    XS_BARRIER,  /* a marker that later commands wait for, in any queue */
    XS_OUTSIDE   /* a barrier that waits for something which is no event */
} XsKind;

enum { XS_MAX_PASSES_AT_ONCE = 16 };

/* Level 2: a launch whose pieces leave when told to, and are run by a later pass. The first pass is
 * the command itself. A second command stands for the whole launch, and waits for `exit`. */
typedef struct XsPasses {
    /* Runs what is owed, and returns its event. It must not wait for a pass that has not ended. */
    void *(*launch)(struct XsPasses *passes, unsigned pass);
    void (*stop)(struct XsPasses *passes, unsigned last_pass);
    /* Comes before `exit` opens, and takes over the event of the last pass, if there was one. */
    void (*finish)(struct XsPasses *passes, void *event);
    unsigned forced; /* for tests: so many passes leave pieces without being told to */
    void *exit;      /* set by xs_launch_begin */
    void *first;     /* set by the platform, with a reference, before xs_launch_end */
} XsPasses;

typedef struct {
    XsQueue *queue; /* may be NULL */
    XsCommand command;
    XsKind kind;
    bool blocking;        /* the driver's call is then made without blocking, and the end waits */
    bool is_whole_launch; /* counted, for `xsched list` */
    XsPasses *passes;
    /* The program's, which `begin` replaces with those to give the driver. */
    uint32_t wait_count;
    void *const *wait_list;
    void **event;

    struct XsBatch *batch;
    void **wanted, *made, *short_list[4], **long_list;
} XsLaunch;

/* False if the call must go to the driver as it is. */
bool xs_launch_begin(XsLaunch *launch);
/* Returns the call's status, which for a blocking call is that of its wait. */
int64_t xs_launch_end(XsLaunch *launch, int64_t status);
/* The key for commands of one kind and about one size. */
XsCommand xs_sized_command(uint64_t kind, uint64_t units);
/* NULL if a command should run in passes. Else the reason, which is empty when there is no need.
 * Its pieces fill the device `rounds` times. `always` leaves out the question of need. */
const char *xs_why_no_passes(XsQueue *queue, XsCommand command, uint64_t rounds, bool always);

/* ---- The program's waits. It sleeps here while its work is held, as a driver might spin. ---- */

/* Returns what xs_queue_completed may be told when the driver's own wait has succeeded. */
uint64_t xs_gates_await_queue(XsQueue *queue);
/* These bracket the driver's wait for events. */
void xs_gates_await_events(XsGatePort *port, uint32_t count, void *const *events);
void xs_gates_events_ended(XsGatePort *port, uint32_t count, void *const *events);
/* Until the context's queues have given the device what they hold, if that needs no other help. */
void xs_gates_drain(XsGatePort *port, uint64_t context);
/* Puts a release off until the context's closed gates are open. False if there are none. */
bool xs_gates_defer(XsGatePort *port, uint64_t context, void (*release)(void *), void *object);
/* An event may have ended for which a command waits. Safe under a driver's locks. */
void xs_event_ended(void);
/* Brackets a callback of the program's. The driver needs that thread, so we never block it. */
void xs_mark_in_callback(bool inside);

/* ---- Level 3 on a CPU device: a signal parks the driver's workers in mid-kernel ---- */

bool xs_can_park(void);
/* Call on each worker. Returns how many are known. `is_kernel` says whether a file holds nothing
 * but kernels, since elsewhere a worker may hold a lock. It runs in a signal handler, and gets NULL
 * for code that was compiled into memory. */
uint32_t xs_enlist_worker(bool (*is_kernel)(const char *path));
uint32_t xs_enlisted_workers(void);

#pragma GCC visibility pop
