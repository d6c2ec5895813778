/* Where a program's threads sleep on a driver with events: in their own waits, and when we make
 * them wait for a gate. */
#include "enqueue.h"

/* After so long with no progress, an event may be waiting for the caller in a way we can't see. */
#define PATIENCE_NS (10000 * XS_MS)
#define LOOK_NS (200 * XS_MS)

void xs_mark_in_callback(bool inside) { xs_callback_depth += inside ? 1 : -1; }

/* ---- Waits that are our doing ---- */

bool xs_may_block(XsQueue *queue, bool is_dependent) {
    if (xs_driver_depth || xs_callback_depth || xs_engine_is_suspended(queue->engine)) return false;
    if (!is_dependent) return true;
    /* We can't hurry an event. So a lone program is not made to wait for one, nor is a thread that
     * may be the one to set it, or the only one that can get the driver to run it. */
    bool (*awaits_host)(void) = queue->events->calls->awaits_host;
    return awaits_host && !awaits_host() && !queue->setup.is_single_threaded &&
           xs_engine_is_bounded(queue->engine);
}

bool xs_block_until_opened(XsQueue *queue, uint64_t serial) {
    uint64_t until_ns = 0, completed = 0;
    xs_hurry(queue, serial);
    xs_step(queue);
    while (xs_oldest_held(queue) <= serial) {
        XsGroup *launching = queue->launching_group, *waiting = queue->waiting.first;
        if (launching && launching->first_serial == serial && !event_group(launching)->slicing)
            break; /* it is the caller's own, and its turn has come */
        bool is_dependent = waiting && waiting->first_serial <= serial;
        bool is_up_to_us = queue->held.first || queue->in_flight.first;
        if (!until_ns || is_up_to_us || completed != queue->completed)
            until_ns = xs_now_ns() + PATIENCE_NS;
        if (xs_now_ns() > until_ns || !xs_may_block(queue, is_dependent)) return false;
        completed = queue->completed;
        xs_sleep_until_released(queue, serial, xs_now_ns() + LOOK_NS);
    }
    return true;
}

void xs_events_drain(const XsPort *port, uint64_t context) {
    EACH_QUEUE(queue, &port->driver, (XsNative){context, XS_ANY, 0}) {
        XS_LOCKED(&queue->lock);
        if (queue->setup.manners.takes_gates && xs_oldest_held(queue) <= queue->serial)
            xs_block_until_opened(queue, queue->serial);
    }
}

/* ---- The program's own ---- */

static bool sleeps_for_gates(XsQueue *queue) {
    return queue->setup.manners.takes_gates && !xs_callback_depth &&
           (!xs_driver_depth || queue->setup.is_nested);
}

uint64_t xs_events_await_queue(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    uint64_t serial = queue->serial;
    while (sleeps_for_gates(queue) && xs_oldest_held(queue) <= serial)
        xs_sleep_until_released(queue, serial, XS_FOREVER);
    return queue->events->is_enqueuing && serial == queue->serial ? 0 : serial;
}

static void await_event(XsQueue *queue, void *event) {
    XS_LOCKED(&queue->lock);
    for (XsGroup *group; sleeps_for_gates(queue) &&
                         (group = xs_map_get(&queue->events->groups, event)) &&
                         (group->state < XS_IN_FLIGHT || group == queue->launching_group);)
        xs_sleep_until_released(queue, group->first_serial, XS_FOREVER);
}

static void note_ended(XsQueue *queue, void *event) {
    XS_LOCKED(&queue->lock);
    XsEvents *events = queue->events;
    if (event == events->last_event && !events->is_enqueuing && !queue->setup.out_of_order) {
        queue->crew.program_waited = true;
        xs_note_serial_ended(queue, queue->serial);
    }
    xs_step(queue);
}

int64_t xs_wait_for_event(XsQueue *queue, void *event) {
    const XsEventCalls *calls = queue->events->calls;
    await_event(queue, event);
    /* The blocking call that this stands for would have flushed. Oclgrind heeds barriers only then.
     */
    if (queue->setup.is_single_threaded && queue->setup.out_of_order && calls->flush)
        calls->flush(queue->setup.native);
    int64_t status = calls->wait(event);
    note_ended(queue, status == queue->driver->ok ? event : &status);
    return status;
}

/* The program may have released an event's queue, so it is looked up and kept for the visit. */
static void visit_owners(const XsPort *port, uint32_t count, void *const *events,
                         void (*visit)(XsQueue *, void *)) {
    uint64_t (*owner_of)(void *event) = port->driver.events->owner;
    for (uint32_t i = 0; events && i < count; i++) {
        uint64_t owner = !events[i] ? 0 : owner_of ? owner_of(events[i]) : XS_ANY;
        if (!owner) continue;
        EACH_QUEUE(queue, &port->driver, (XsNative){XS_ANY, owner, 0}) visit(queue, events[i]);
    }
}

void xs_events_await(const XsPort *port, uint32_t count, void *const *events) {
    visit_owners(port, count, events, await_event);
}

void xs_events_note_ended(const XsPort *port, uint32_t count, void *const *events) {
    visit_owners(port, count, events, note_ended);
}
