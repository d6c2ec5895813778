/* A command queue under the scheduler. We gate, and never buffer: every command goes to the driver
 * at once, and one that must be held has a user event of ours, its gate, in its wait list. */
#ifndef XSCHED_OPENCL_QUEUE_H
#define XSCHED_OPENCL_QUEUE_H
#include "replay.h"
#include "shim.h"

enum { MAX_SPENT_EVENTS = 256 };

typedef struct Queue Queue;

typedef struct {
    cl_event *events; /* each retained */
    size_t count, capacity;
} Events;

/* Consecutive commands, of which only the first may have a gate. */
typedef struct Batch {
    Queue *queue;
    struct Batch *next, *previous, *next_due;
    cl_event gate, first, last;
    unsigned gate_epoch;
    uint64_t head, through; /* the engine's numbers for the first and last commands */
    bool sealed;            /* `last` is being watched, so no command may join */

    /* Until its dependencies have ended, the engine does not know of it. */
    bool waiting, due;
    Events dependencies;
    cl_event watched;
    XsCommand command;
    int priority;
} Batch;

typedef enum { QUEUE_IDLE, QUEUE_RUNNING, QUEUE_INTERRUPTED } Activity;

/* Queues and batches are reused and never freed. A driver may call back late, or never for a
 * failed command, and a stray callback then costs only a needless look. */
struct Queue {
    cl_command_queue handle;
    cl_context context;
    cl_device_id device_id;
    Device device;
    bool out_of_order, profiling;
    unsigned references; /* the program's; under the registry's lock */
    bool owes_release;
    Queue *next_spare;

    /* Keeps our order the driver's. Held across a driver's enqueue, and taken by no callback. */
    pthread_mutex_t enqueuing;
    Events fences; /* what markers and barriers make later commands wait for */
    /* No longer needed. Releasing each at once would contend with the worker that is running it.
     * Not on the heap: asking for so large a block makes malloc undo the driver's free lists. */
    cl_event spent[MAX_SPENT_EVENTS];
    size_t spent_count;

    uint64_t allowance_ns; /* what may be launched without asking the engine; the pump clears it */
    uint64_t short_launches;

    pthread_mutex_t lock; /* guards the rest */
    XsEngine *engine;
    Batch *first, *last; /* known to the engine, in its order */
    Batch *first_held;
    Batch *first_waiting, *last_waiting, *first_due, *last_due;
    Batch *spare;
    uint64_t head_since_ns, short_launches_told;
    bool pumping, pump_again, monitored, closed, interrupted, lending, blocked;
    Activity activity;
};

/* queue.c */
/* NULL too for a call that is scheduled already: from an XQueue, or from inside another. */
Queue *find_queue(cl_command_queue handle);
/* Takes over a queue that the program has just made. */
cl_command_queue adopt_queue(cl_command_queue handle);
void start_monitor(Queue *queue);
void lend_rank(Queue *queue, cl_command_queue borrower);
cl_command_queue queue_of_command_buffer(void *buffer, cl_uint count, cl_command_queue *queues);

/* pump.c */
/* Retires what has ended and opens the gates that may open. Call it without the lock. */
void pump(Queue *queue);
/* The same, but never left to the monitor. */
void pump_here(Queue *queue);
/* Looks for what no callback will report. */
void poll_queue(Queue *queue);
/* With the lock: appends to what the engine knows, or to what waits for dependencies. */
void append_batch(Queue *queue, Batch *batch, bool held);
void append_waiting(Queue *queue, Batch *batch);
bool has_ended(cl_event event);
void release_events(Events *events);

/* enqueue.c */
typedef struct {
    Queue *queue;
    XsCommand command;
    Batch *batch; /* NULL for a command that went on the allowance */
    bool is_short_launch;
    /* Give these to the driver in place of the program's. */
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event event;
    cl_event short_list[4], *long_list;
} Enqueue;

/* False when the call must go to the driver as it is. The estimate may be 0, at some cost. */
bool begin_enqueue(Enqueue *enqueue, Queue *queue, XsCommand command, uint64_t estimate_ns,
                   cl_uint wait_count, const cl_event *wait_list);
/* Returns the call's status, which for a blocking call is that of its wait. */
cl_int end_enqueue(Enqueue *enqueue, cl_int status, cl_bool blocking, cl_event *event);
void release_spent_events(Queue *queue);
/* The key for commands of one kind and about one size. */
XsCommand sized_command(uint64_t kind, uint64_t units);
uint64_t volume(const size_t *region);

/* parking.c */
bool can_park(const Device *device);
void find_workers(Queue *queue);
void note_activity(Activity before, Activity now);
/* Signals the workers that should be parked and are not. Returns whether any remain. */
bool park_stragglers(void);

#endif
