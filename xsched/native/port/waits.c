/* The program's waits and polls, on a driver without events. The driver must not be asked about
 * what it has not been given yet. */
#include "queue/queue.h"

#include <xsched/shim/ports.h>

/* What is called from inside a driver is scheduled already, so it waits for no queue. */
#define EACH_QUEUE_OF(queue, port, native)                                                         \
    if (!xs_inside_driver())                                                                       \
        EACH_QUEUE(queue, &(port)->driver, native)

static int64_t take_late(XsQueue *queue, XsLateError *error, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    return xs_late_take(error, queue->driver, serial);
}

void xs_port_drain(const XsPort *port, XsNative native, int64_t *late) {
    EACH_QUEUE_OF(queue, port, native) {
        xs_queue_flush(queue, XS_ALL);
        if (late && *late == port->driver.ok)
            *late = take_late(queue, &queue->outcomes.refusal, XS_ALL);
    }
}

void xs_port_keep_order(const XsPort *port, XsNative native, uint64_t default_queue) {
    XsNative others = {native.context, native.queue == default_queue ? XS_ANY : default_queue, 0};
    EACH_QUEUE_OF(queue, port, others) {
        if (queue->setup.native.queue != native.queue) xs_queue_flush(queue, XS_ALL);
    }
}

/* The serial of the last call that the wait concerns. */
static uint64_t last_awaited(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    return XS_MIN(serial, queue->driver->never_holds ? xs_oldest_held(queue) - 1 : queue->serial);
}

static XsOutcome outcome_of(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    int64_t ok = queue->driver->ok;
    uint64_t launched = xs_oldest_held(queue) - 1;
    XsOutcome outcome = xs_tickets_find(&queue->outcomes, serial, ok).outcome;
    /* A ticket that was never given out stays one that the driver has not given out. */
    if (serial > launched && outcome.status != ok)
        outcome = (XsOutcome){ok, outcome.ticket + serial - launched};
    return outcome;
}

/* For how long the queues of the wait have been held, in all. */
static uint64_t held_ns(const XsWait *wait) {
    uint64_t ns = 0;
    if (wait->timeout_us != XS_FOREVER && wait->timeout_us) {
        EACH_QUEUE_OF(queue, wait->port, wait->native) ns += xs_queue_held_ns(queue);
    }
    return ns;
}

static bool await_queue(XsWait *wait, XsQueue *queue, uint64_t serial) {
    XsDeadline own = wait->deadline;
    bool is_timed = own.until_ns != XS_FOREVER;
    if (own.is_patient) {
        xs_deadline_left_ns(&wait->deadline, held_ns(wait));
        own = wait->deadline;
        own.held_ns = xs_queue_held_ns(queue);
    }
    /* If a wait clears the error, ours and the program's must not overlap. And once some of its
     * time has gone by, the driver's wait must not start the clock anew. */
    bool is_late = wait->is_repeated || (is_timed && !xs_queue_has_launched(queue, serial));
    if (queue->driver->wait_clears_error || is_late)
        return xs_queue_wait_ended(queue, serial, &own);
    return xs_queue_wait_launched(queue, serial, &own);
}

XsWaitStep xs_wait_begin(XsWait *wait) {
    const XsDriver *driver = &wait->port->driver;
    bool is_endless = wait->timeout_us > XS_FOREVER / 2 / XS_US;
    bool is_of_one = wait->native.queue != XS_ANY;
    if (!wait->is_repeated)
        wait->deadline =
            xs_deadline(is_endless ? XS_FOREVER : wait->timeout_us * XS_US, held_ns(wait));
    XsWaitStep next = XS_ASK_DRIVER;
    wait->ticket = wait->serial;
    wait->late = driver->ok;
    wait->through = 0;
    EACH_QUEUE_OF(queue, wait->port, wait->native) {
        uint64_t through = last_awaited(queue, wait->serial);
        if (!await_queue(wait, queue, through)) next = XS_TIMED_OUT;
        if (next != XS_ASK_DRIVER) continue;
        if (is_of_one) wait->through = through;
        if (wait->serial != XS_ALL) {
            XsOutcome outcome = outcome_of(queue, wait->serial);
            wait->ticket = outcome.ticket;
            wait->late = outcome.status;
            if (wait->late != driver->ok) take_late(queue, &queue->outcomes.refusal, wait->serial);
        }
        /* The driver's own wait would have ended with this error, and done no more. */
        if (wait->late == driver->ok && is_of_one)
            wait->late = take_late(queue, &queue->outcomes.failure, XS_ALL);
        if (wait->late != driver->ok) next = XS_FAILED;
    }
    return next;
}

bool xs_wait_is_excused(XsWait *wait) {
    if (!wait->deadline.is_patient || wait->is_repeated) return false;
    uint64_t before_ns = wait->deadline.held_ns, now_held_ns = held_ns(wait);
    wait->is_repeated =
        now_held_ns > before_ns && xs_deadline_left_ns(&wait->deadline, now_held_ns);
    return wait->is_repeated;
}

int64_t xs_wait_end(XsWait *wait, int64_t status) {
    int64_t ok = wait->port->driver.ok;
    bool is_of_one = wait->native.queue != XS_ANY;
    bool has_ended = is_of_one && status == ok && wait->timeout_us == XS_FOREVER;
    EACH_QUEUE_OF(queue, wait->port, wait->native) {
        if (has_ended) xs_queue_note_ended(queue, wait->through);
        /* One status cannot carry two errors, so a second stays for the next wait. */
        if (status == ok && !is_of_one) status = take_late(queue, &queue->outcomes.failure, XS_ALL);
        if (status == ok)
            status = take_late(queue, &queue->outcomes.refusal, is_of_one ? wait->through : XS_ALL);
    }
    return status;
}
