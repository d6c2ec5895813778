/* The program's threads wait here, for a launch or for an end. */
#include "queue.h"

/* A wait this long is there to detect a hung device. */
#define PATIENT_FROM_NS (1000 * XS_MS)

/* ---- Deadlines ---- */

XsDeadline xs_deadline(uint64_t timeout_ns, uint64_t held_ns) {
    if (timeout_ns > XS_FOREVER / 2) return (XsDeadline){.until_ns = XS_FOREVER};
    return (XsDeadline){xs_now_ns() + timeout_ns, timeout_ns >= PATIENT_FROM_NS, held_ns};
}

uint64_t xs_deadline_left_ns(XsDeadline *deadline, uint64_t held_ns) {
    if (deadline->until_ns == XS_FOREVER) return XS_FOREVER;
    if (deadline->is_patient && held_ns > deadline->held_ns) {
        deadline->until_ns += held_ns - deadline->held_ns;
        deadline->held_ns = held_ns;
    }
    uint64_t now = xs_now_ns();
    return deadline->until_ns - XS_MIN(deadline->until_ns, now);
}

uint64_t xs_queue_held_ns(XsQueue *queue) { return xs_engine_held_ns(queue->engine); }

/* Returns when to look again, or 0 if the time is up. */
static uint64_t next_look_ns(XsQueue *queue, XsDeadline *deadline) {
    if (!deadline) return XS_FOREVER;
    uint64_t held_ns = deadline->is_patient ? xs_queue_held_ns(queue) : 0;
    if (!xs_deadline_left_ns(deadline, held_ns)) return 0;
    /* While the work is held, the little time that may be left does not run down. */
    return deadline->is_patient ? XS_MAX(deadline->until_ns, xs_now_ns() + 10 * XS_MS)
                                : deadline->until_ns;
}

/* ---- For a launch ---- */

uint64_t xs_queue_last_serial(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    return queue->serial;
}

void xs_hurry(XsQueue *queue, uint64_t serial) {
    for (uint64_t seen = XS_LOAD(queue->hurried); seen < serial;)
        __atomic_compare_exchange_n(&queue->hurried, &seen, serial, true, __ATOMIC_SEQ_CST,
                                    __ATOMIC_RELAXED);
}

void xs_sleep_until_released(XsQueue *queue, uint64_t serial, uint64_t until_ns) {
    queue->awaited_serial = XS_MIN(serial, queue->awaited_serial ?: serial);
    xs_sleep(queue, &queue->released, until_ns);
}

static bool wait_launched(XsQueue *queue, uint64_t serial, XsDeadline *deadline) {
    while (xs_oldest_held(queue) <= serial) {
        uint64_t until_ns = next_look_ns(queue, deadline);
        if (!until_ns) return false;
        xs_sleep_until_released(queue, serial, until_ns);
    }
    return true;
}

bool xs_queue_wait_launched(XsQueue *queue, uint64_t serial, XsDeadline *deadline) {
    XS_LOCKED(&queue->lock);
    return wait_launched(queue, XS_MIN(serial, queue->serial), deadline);
}

bool xs_queue_has_launched(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    return xs_oldest_held(queue) > XS_MIN(serial, queue->serial);
}

void xs_queue_flush(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    serial = XS_MIN(serial, queue->serial);
    if (xs_oldest_held(queue) > serial) return;
    xs_hurry(queue, serial);
    xs_step(queue);
    wait_launched(queue, serial, NULL);
}

/* ---- For an end ---- */

bool xs_queue_has_ended(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    return xs_oldest_unfinished(queue) > XS_MIN(serial, queue->serial);
}

void xs_queue_note_ended(XsQueue *queue, uint64_t serial) {
    XS_LOCKED(&queue->lock);
    if (serial && serial >= queue->serial) queue->crew.program_waited = true;
    xs_note_serial_ended(queue, serial);
    xs_step(queue);
}

static void await_on_own_behalf(XsQueue *queue, uint64_t serial) {
    queue->watcher = XS_PROGRAM;
    queue->finish->await_serial(queue, serial);
    queue->watcher = XS_NOBODY;
    xs_step(queue);
}

bool xs_queue_wait_ended(XsQueue *queue, uint64_t serial, XsDeadline *deadline) {
    XS_LOCKED(&queue->lock);
    serial = XS_MIN(serial, queue->serial);
    bool is_timed = deadline && deadline->until_ns != XS_FOREVER;
    /* That saves a wake-up, but the driver's wait has no timeout. */
    bool may_ask_driver = queue->finish->await_serial && !is_timed;
    while (is_scheduled(queue) && xs_oldest_unfinished(queue) <= serial) {
        if (may_ask_driver && !queue->watcher && xs_oldest_held(queue) > serial) {
            await_on_own_behalf(queue, serial);
            continue;
        }
        /* This thread will not tell the worker of the end, so that must not count on it. */
        queue->crew.program_waited = false;
        if (queue->crew.is_dozing) xs_condition_wake(&queue->crew.work);
        uint64_t until_ns = next_look_ns(queue, deadline);
        if (!until_ns) return false;
        xs_sleep(queue, &queue->progress, until_ns);
    }
    if (may_ask_driver && serial == queue->serial) queue->crew.program_waited = true;
    if (queue->life != XS_UNSCHEDULED) return true;
    if (!wait_launched(queue, serial, deadline)) return false;
    if (may_ask_driver) await_on_own_behalf(queue, serial);
    return true;
}
