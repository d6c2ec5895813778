/* What a shim that is generated from a port description calls. It maps the driver's handles to
 * queues, and gives each kind of described call its meaning. errno is never changed. */
#pragma once
#include "queue.h"

typedef struct {
    const char *platform;
    int max_level, default_level;
    bool destroy_drops; /* destroying a queue cancels its unfinished commands */
    XsDriver driver;
} XsPort;

/* ---- Queues ---- */

void xs_port_add_context(const XsPort *port, uint64_t context, const XsDeviceKey *device);
/* The key that xs_port_add_context was given, or an empty one. */
XsDeviceKey xs_port_device_of(const XsPort *port, uint64_t context);

/* Fills in what the description says of a queue. With no device, it is on its context's. */
void xs_port_describe(const XsPort *port, XsNative native, const XsDeviceKey *device,
                      XsQueueSetup *setup);
/* Takes over a queue of the program's, unless it has been already or is not to be scheduled. */
void xs_port_adopt(const XsQueueSetup *setup);
/* Does both. */
void xs_port_add_queue(const XsPort *port, XsNative native, const XsDeviceKey *device);
/* Whether a queue that is added now, on this thread, will be scheduled. */
bool xs_port_takes_queues(void);
/* Retains the queue. NULL means that the call goes straight to the driver. */
XsQueue *xs_port_find(const XsPort *port, XsNative native);

/* Closes every queue that matches. Returns the refusal of a held launch, or `ok`. One queue with
 * markers is not waited for: it is closed when its work has ended. */
int64_t xs_port_remove(const XsPort *port, XsNative native);

/* For XsNative.thread. The queues that have it end with the calling thread. */
uint64_t xs_thread_number(void);

/* ---- Waiting ---- */

/* Gives the driver what the queues hold. A refusal replaces an `ok` in `late`, if given. */
void xs_port_drain(const XsPort *port, XsNative native, int64_t *late);
/* Keeps calls on the default queue, and on the others, from overtaking each other's held ones. */
void xs_port_keep_order(const XsPort *port, XsNative native, uint64_t default_queue);

/* Brackets a wait of the program's. Unless `begin` says that the time is up, or already has the
 * error in `late`, the caller makes the driver's call, with `ticket`, and passes its status to
 * `end`, which returns the status for the program. If the driver's call ran out of time, the caller
 * asks `is_excused` first, and begins again if so. */
typedef struct {
    const XsPort *port;
    XsNative native;
    uint64_t serial;     /* the program's ticket, or XS_ALL */
    uint64_t timeout_us; /* XS_FOREVER if none */

    uint64_t ticket, through;
    int64_t late;
    XsDeadline deadline;
    bool is_repeated;
} XsWait;
typedef enum { XS_ASK_DRIVER, XS_TIMED_OUT, XS_FAILED } XsWaitStep;
XsWaitStep xs_wait_begin(XsWait *wait);
bool xs_wait_is_excused(XsWait *wait);
int64_t xs_wait_end(XsWait *wait, int64_t status);

/* The driver's text for the error that this thread was given last from a held call, or NULL. */
const char *xs_late_error(void);
void xs_forget_late_error(void);

/* ---- Calls that run to completion, and name no queue ---- */

/* Blocks until the call's turn, and returns the queue that stands for it meanwhile, or NULL. */
XsQueue *xs_call_enter(const XsPort *port, const XsDeviceKey *device, XsCommand command);
void xs_call_leave(XsQueue *queue);

/* For a caller that has more to do than sleep, such as an interpreter. */
typedef struct XsCaller {
    /* Called with no lock held before anything slow, after a signal, and now and then during a
     * wait. False gives the call up. */
    bool (*goes_on)(struct XsCaller *caller);
    bool cannot_wait;      /* it gives the call up unless its turn is now */
    uint32_t most_at_once; /* the device's calls in progress, while contested; or 0 */
    bool has_given_up;     /* the answer: then it must not make the call */
} XsCaller;

/* As xs_call_enter. `platform` is a literal, or from xs_name. */
XsQueue *xs_call_enter_as(XsCaller *caller, const char *platform, const XsDeviceKey *device,
                          XsCommand command);
/* xs_call_leave in two halves, for a call that returns before its work has ended. Its thread calls
 * the first when it returns. Any thread calls the second, which may come sooner. */
void xs_call_return(XsQueue *queue);
void xs_call_end(XsQueue *queue);
