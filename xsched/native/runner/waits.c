/* A program's threads sleep here: in their own waits, for their turn, or under back-pressure. */
#include "runner.h"

/* After so long on the device with no progress, the work may be waiting for the caller. */
#define PATIENCE_NS (10000 * XS_MS)
#define LOOK_NS (200 * XS_MS)

_Thread_local int xs_callback_depth;

void xs_mark_in_callback(bool inside) { xs_callback_depth += inside ? 1 : -1; }

static void sleep_until_opened(XsQueue *queue, uint64_t serial) {
    queue->awaited_serial = XS_MIN(serial, queue->awaited_serial ?: serial);
    wait_until(queue, &queue->opened, xs_now_ns() + LOOK_NS);
}

bool xs_may_block(XsQueue *queue, bool is_dependent) {
    if (xs_driver_depth || xs_callback_depth || xs_engine_is_suspended(queue->engine)) return false;
    if (!is_dependent && !queue->dependent.first) return true;
    return queue->events->awaits_host && !queue->events->awaits_host();
}

bool xs_block_until_opened(XsQueue *queue, uint64_t serial) {
    uint64_t until_ns = 0, completed = 0;
    while (xs_oldest_gated(queue) <= serial) {
        bool is_held = queue->deactivated || (queue->held.first && !queue->in_flight.first);
        if (!until_ns || is_held || completed != queue->completed)
            until_ns = xs_now_ns() + PATIENCE_NS;
        if (xs_now_ns() > until_ns || !xs_may_block(queue, false)) return false;
        completed = queue->completed;
        sleep_until_opened(queue, serial);
    }
    return true;
}

static bool may_sleep(XsQueue *queue) {
    return !xs_callback_depth && (!xs_driver_depth || queue->setup.alone);
}

uint64_t xs_gates_await_queue(XsQueue *queue) {
    XS_LOCKED(&queue->lock);
    uint64_t serial = queue->serial;
    while (may_sleep(queue) && xs_oldest_gated(queue) <= serial) sleep_until_opened(queue, serial);
    return queue->enqueuing ? 0 : queue->launched;
}

static void await_event(XsQueue *queue, void *event) {
    XS_LOCKED(&queue->lock);
    for (XsBatch *batch; may_sleep(queue) && (batch = xs_map_get(&queue->by_event, event)) &&
                         (!batch->opened || batch == queue->in_passes);)
        sleep_until_opened(queue, batch->serial);
}

static void note_ended(XsQueue *queue, void *event) {
    XS_LOCKED(&queue->lock);
    bool is_last = event == queue->last_event && !queue->enqueuing && !queue->setup.out_of_order;
    queue->program_waited |= is_last;
    if (!queue->closing) xs_runner_complete(queue, is_last ? queue->launched : 0);
}

int64_t xs_wait_for_event(XsQueue *queue, void *event) {
    await_event(queue, event);
    int64_t status = queue->events->wait(event);
    note_ended(queue, status == queue->driver.ok ? event : &status);
    return status;
}

/* The program may have released an event's queue, so it is looked up and kept for the visit. */
static void visit_owners(XsGatePort *port, uint32_t count, void *const *events,
                         void (*visit)(XsQueue *, void *)) {
    for (uint32_t i = 0; events && i < count; i++) {
        uint64_t owner = !events[i] ? 0 : port->calls.owner ? port->calls.owner(events[i]) : XS_ANY;
        if (owner) xs_port_visit(port->port, (XsNative){XS_ANY, owner}, visit, events[i]);
    }
}

void xs_gates_await_events(XsGatePort *port, uint32_t count, void *const *events) {
    visit_owners(port, count, events, await_event);
}

void xs_gates_events_ended(XsGatePort *port, uint32_t count, void *const *events) {
    visit_owners(port, count, events, note_ended);
}

static void drain(XsQueue *queue, void *unused) {
    XS_LOCKED(&queue->lock);
    xs_block_until_opened(queue, queue->serial);
}

void xs_gates_drain(XsGatePort *port, uint64_t context) {
    xs_port_visit(port->port, (XsNative){context, XS_ANY}, drain, NULL);
}
