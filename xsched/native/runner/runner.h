/* What the runner's files share. Functions here need the queue's lock. Those that call the driver
 * drop it meanwhile. */
#pragma once
#include "calls.h"
#include "gates.h"

typedef struct {
    XsPasses *of;
    void *running[XS_MAX_PASSES_AT_ONCE], *last;
    unsigned count, begun;
    bool whole; /* the latest pass began after the others had ended, and has not been stopped */
    bool stopped, failed;
    uint64_t since_ns, drain_ns; /* of the latest start or stop; how long a stop took */
} XsPassState;

/* Consecutive commands of a driver with events, of which only the first may have a gate. */
typedef struct XsBatch {
    XsCall call;
    uint64_t head;   /* the engine's number for the first command; 0 if it follows another */
    uint64_t serial; /* its place in the order of submission */
    uint64_t ns;     /* estimated */
    void *gate, *event;
    bool joinable; /* it has no event yet, and will get a mark */
    bool marked, flushed, opened;
    bool in_call; /* a thread is in the driver for it, so it must stay */
    XsPassState *passes;

    /* Until its dependencies have ended, the engine does not know of it. */
    bool waiting;
    void **dependencies, *watched;
    size_t dependency_count;
    uint64_t news_seen;
    XsCommand command;
    int priority;
} XsBatch;

typedef struct XsFence XsFence;
typedef struct {
    XsFence *first, *last; /* recorded, in order */
    XsFence *awaited, *spare;
} XsFences;

typedef enum { XS_NOTHING_IN_FLIGHT, XS_ON_WORKERS, XS_TO_BE_PARKED } XsActivity;

struct XsQueue {
    XsEngine *engine;
    XsDriver driver;
    XsQueueSetup setup;
    unsigned references, forks;

    pthread_mutex_t lock;          /* never held across a call to the driver */
    pthread_cond_t progress, work; /* for the program's threads, and for the worker */
    uint64_t submitted, allowed, launched, completed;
    XsCallList held, in_flight; /* a driver may read the copies until the command ends */
    size_t bytes;
    XsTickets tickets;
    XsLateError refusal, failure;
    uint64_t refused;
    XsFences fences;

    /* Each of these is done by one thread at a time. */
    bool launching, waiting, deciding;
    bool undecided; /* something has changed since the deciding thread last looked */
    bool deactivated, interrupted;
    bool program_waited; /* for the last commands, and so it may well for the next */
    bool started, unscheduled, closing, dozing;
    bool retired;   /* its handle is gone, and the worker closes it when its work has ended */
    bool abandoned; /* the process is exiting, and the driver may be shutting down */
    bool in_call;   /* atomic: a call that runs to completion is in the driver */
    int threads;
    uint64_t look_again_ns, pacer_wakes_ns;
    XsActivity activity;

    /* The rest is for a driver with events. */
    XsGatePort *port;
    const XsEventCalls *events;
    unsigned programs_references;
    bool owes_release;
    bool enqueuing; /* keeps our order the driver's */
    pthread_cond_t enqueued, opened;
    XsCallList dependent; /* batches that wait for events */
    XsBatch *newest, *in_passes;
    XsMap by_event;
    void *fence;      /* later commands wait for this */
    void *last_event; /* the program's, of the last command; not retained */
    uint64_t serial, awaited_serial, passes_serial, extra_gated;
    uint64_t allowance_ns; /* what may be launched without asking the engine */
    uint64_t window_ns, whole_launches, doze_ns, left_to_us_ns, head_seen;
    int dependency_news; /* atomic: how many dependent batches to look at */
    struct XsQueue *next_dependent;
    struct XsDeferred *deferred, **last_deferred;
};

extern _Thread_local int xs_driver_depth;

static inline void lock(XsQueue *queue) { pthread_mutex_lock(&queue->lock); }
static inline void unlock(XsQueue *queue) { pthread_mutex_unlock(&queue->lock); }
static inline XsBatch *first_of(XsCallList list) { return (XsBatch *)list.first; }

/* Runs a statement that calls the driver. */
#define IN_DRIVER(queue, ...)                                                                      \
    do {                                                                                           \
        int errno_before = errno;                                                                  \
        unlock(queue);                                                                             \
        xs_driver_depth++;                                                                         \
        __VA_ARGS__;                                                                               \
        xs_driver_depth--;                                                                         \
        lock(queue);                                                                               \
        errno = errno_before;                                                                      \
    } while (0)

static inline void wait_until(XsQueue *queue, pthread_cond_t *condition, uint64_t until_ns) {
    struct timespec until = xs_local_time(until_ns);
    pthread_cond_clockwait(condition, &queue->lock, CLOCK_MONOTONIC, &until);
}

static inline void look_again_by(XsQueue *queue, uint64_t time_ns) {
    queue->look_again_ns = XS_MIN(queue->look_again_ns, time_ns);
}

/* loop.c */
void xs_runner_start(XsQueue *queue);
/* Lets everything go, and tells the two threads to end. */
void xs_runner_stop_scheduling(XsQueue *queue);
/* Retires, admits and acts, or leaves that to the thread that is at it. */
void xs_runner_decide(XsQueue *queue);
void xs_runner_complete(XsQueue *queue, uint64_t through);
void xs_runner_announce(XsQueue *queue);
bool xs_runner_may_launch(XsQueue *queue, XsCall *call);
void xs_runner_launched(XsQueue *queue, XsOutcome outcome);
void xs_runner_replay(XsQueue *queue);
void xs_runner_wait_in_driver(XsQueue *queue, uint64_t through);
/* False once the time is up. */
bool xs_runner_await(XsQueue *queue, uint64_t until_ns);
bool xs_runner_is_empty(XsQueue *queue);

/* fences.c */
/* For the command that is being launched. */
void xs_fences_record(XsQueue *queue);
void xs_fences_await(XsQueue *queue, uint64_t through);
void xs_fences_free(XsQueue *queue, bool in_driver);

/* batches.c */
/* Tells the engine of one more command of the batch. */
void xs_batch_count(XsQueue *queue, XsBatch *batch, XsCommand command);
/* Gives the newest batch its mark, so that its end can be seen. The caller is `enqueuing`. */
void xs_batch_seal(XsQueue *queue, bool flush);
bool xs_batch_has_ended(XsQueue *queue, XsBatch *batch);
void xs_batch_free(XsQueue *queue, XsBatch *batch);
void xs_batches_open(XsQueue *queue);
/* Sleeps, or waits in the driver, until the oldest batch in flight may have ended. */
void xs_batches_watch(XsQueue *queue);
void xs_batches_drop_stuck(XsQueue *queue);
/* The serial of the oldest command behind a gate, or past the newest if there is none. */
uint64_t xs_oldest_gated(XsQueue *queue);

/* dependencies.c */
/* Without the lock. Keeps the events that could hold a command up. False if one is no event. */
bool xs_find_dependencies(XsQueue *queue, XsBatch *batch, uint32_t count, void *const *list);
/* If so, the batch is to be added. */
bool xs_is_dependent(XsQueue *queue, XsBatch *batch);
void xs_add_dependent(XsQueue *queue, XsBatch *batch);
void xs_admit_dependents(XsQueue *queue);
/* Some queue has retired a batch. */
void xs_nudge_dependents(void);

/* passes.c. Starts and stops passes, and opens the exit after the last. */
void xs_passes_advance(XsQueue *queue);

/* releases.c. Makes the releases that no gate holds up any more. */
void xs_release_deferred(XsQueue *queue);

/* parking.c, without the lock or with it. */
void xs_note_activity(XsActivity before, XsActivity now);

/* ports.c, without the lock. */
bool xs_port_register(const XsPort *port, XsQueue *queue);
void xs_port_unregister(const XsPort *port, XsQueue *queue);
/* Hides the queue's handle, and has it closed when its work has ended. */
void xs_port_retire(XsQueue *queue);
/* Gives up the registry's reference, if it still has one. */
void xs_port_forget(XsQueue *queue);
/* Unlike xs_port_find, this finds queues inside the driver too. */
void xs_port_visit(const XsPort *port, XsNative native, void (*visit)(XsQueue *, void *),
                   void *with);

/* waits.c. Sleeps until no command up to `serial` is gated, as long as that harms nobody. */
bool xs_may_block(XsQueue *queue, bool is_dependent);
bool xs_block_until_opened(XsQueue *queue, uint64_t serial);
/* Without the lock. */
int64_t xs_wait_for_event(XsQueue *queue, void *event);
extern _Thread_local int xs_callback_depth;

/* adoption.c. Ends a queue that the program has released, once it has no work. */
void xs_close_if_released(XsQueue *queue);
