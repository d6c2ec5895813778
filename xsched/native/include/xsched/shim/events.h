/* Queues of a driver whose commands can wait for events. Every command goes to the driver from the
 * program's own thread, so its arguments, errors and events are the driver's. One that must be held
 * has one more event in its wait list, a gate. Where a gate won't do, its caller waits.
 *
 * A shim that is generated from a description with a [gate] table calls all this. */
#pragma once
#include "ports.h"

typedef enum { XS_EVENT_FAILED, XS_EVENT_ENDED, XS_EVENT_BEGUN, XS_EVENT_QUEUED } XsEventState;

/* The driver's calls. None is made from one of its callbacks. */
typedef struct XsEventCalls {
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
    void (*report)(void *event);            /* like `watch`, but the call is to xs_event_ended */
    bool (*awaits_host)(void);              /* the program has an event yet to set */
    void (*release_queue)(XsNative native); /* for queues that count references */
} XsEventCalls;

/* ---- Queues ---- */

/* Finds a queue without retaining it. It is valid while the program holds the driver's queue. */
XsQueue *xs_events_find(const XsPort *port, uint64_t queue);
/* For the program's references. Each says whether the driver's own call is still to be made: the
 * last release of a queue that has work is put off, and made by us. */
bool xs_events_retain_queue(const XsPort *port, uint64_t queue);
bool xs_events_release_queue(XsQueue *queue);

/* ---- Commands ---- */

typedef enum {
    XS_WORK,
    XS_TRANSFER, /* work on the host's memory */
    XS_MARKER,   /* no work, and never gated, since a wait list would change its meaning */
    XS_BARRIER,  /* a marker that later commands wait for, in any queue */
    XS_OUTSIDE   /* a barrier that waits for something which is no event */
} XsKind;

enum { XS_MAX_SLICES_AT_ONCE = 16 };

/* Level 2: a launch whose work-groups leave when told to, and are run by a later slice. The first
 * slice is the command itself. A second command stands for the whole launch, and waits for `exit`.
 */
typedef struct XsSlices {
    /* Runs what is left, and returns its event. It must not wait for a slice that has not ended. */
    void *(*launch)(struct XsSlices *slices, unsigned slice);
    void (*stop)(struct XsSlices *slices, unsigned last_slice);
    /* Comes before `exit` opens, and takes over the event of the last slice, if there was one. */
    void (*finish)(struct XsSlices *slices, void *event);
    bool may_wait;    /* set by the platform: work-groups may wait for each other */
    bool leaves_some; /* set by the platform: the latest slice leaves work without being told to */
    uint64_t last_ns; /* how long the slice before ran */
    void *exit;       /* set by xs_launch_begin */
    void *first;      /* set by the platform, with a reference, before xs_launch_end */
} XsSlices;

typedef struct {
    XsQueue *queue; /* may be NULL */
    XsCommand command;
    XsKind kind;
    bool blocking;        /* the driver's call is then made without blocking, and the end waits */
    bool is_whole_launch; /* counted, for `xsched list` */
    XsSlices *slices;
    /* The program's, which `begin` replaces with those to give the driver. */
    uint32_t wait_count;
    void *const *wait_list;
    void **event;

    struct XsEventGroup *group;
    void **wanted, *made, *short_list[4], **long_list;
} XsLaunch;

/* False if the call must go to the driver as it is. */
bool xs_launch_begin(XsLaunch *launch);
/* Returns the call's status, which for a blocking call is that of its wait. */
int64_t xs_launch_end(XsLaunch *launch, int64_t status);
/* NULL if a command should run in slices. Else the reason, which is empty when there is no need.
 * Its work-groups fill the device `rounds` times. `always` leaves out the question of need. */
const char *xs_why_no_slices(XsQueue *queue, XsCommand command, uint64_t rounds, bool always);

/* ---- The program's waits. It sleeps here while its work is gated, as a driver might spin. ---- */

/* Returns what xs_queue_note_ended may be told when the driver's own wait has succeeded. */
uint64_t xs_events_await_queue(XsQueue *queue);
/* These bracket the driver's wait for events. */
void xs_events_await(const XsPort *port, uint32_t count, void *const *events);
void xs_events_note_ended(const XsPort *port, uint32_t count, void *const *events);
/* Opens the gates of the context's queues, or waits for that, if it needs no other help. */
void xs_events_drain(const XsPort *port, uint64_t context);

/* Whether any queue may need xs_defer_release, which spares most programs the call. */
bool xs_may_defer_releases(void);
/* Puts a release off until the context's closed gates are open. False if there are none. */
bool xs_defer_release(const XsPort *port, uint64_t context, void (*release)(void *), void *object);
/* An event has ended, for which a command may be waiting. NULL has every such command looked at, as
 * when an event is not known or has failed. Safe under a driver's locks. */
void xs_event_ended(const void *event);
/* Brackets a callback of the program's. The driver needs that thread, so we never block it. */
void xs_mark_in_callback(bool inside);
