/* The life of a queue on a driver with events: taken over when it is made, and let go when the
 * program has released it and it has no work. */
#include "runner.h"
#include "scope.h"

XsQueue *xs_gates_find(XsGatePort *port, uint64_t queue) {
    XsQueue *found = xs_map_get(&port->queues, XS_KEY(queue));
    return found && found->forks == xs_forks() ? found : NULL;
}

void *xs_queue_data(XsQueue *queue) { return queue->setup.data; }

XsQueue *xs_gates_add_queue(XsGatePort *port, const XsQueueSetup *setup) {
    XsEngineConfig config = {
        .platform = port->port->platform,
        .device = *setup->device.text ? setup->device.text : port->port->platform,
        .max_level = setup->max_level,
        .default_level = setup->default_level,
        .preempts_from = port->port->max_level > 1 ? 2 : 3, /* but see passes.c */
        .depth = 2, /* the device has one window while we hear of the other, and open the next */
        .alone = setup->alone,
        .stops_anywhere = setup->parks,
    };
    bool is_wanted = setup->alone || xs_auto_queues();
    XsQueue *queue =
        is_wanted ? xs_queue_create(&config, &port->port->driver, setup->native) : NULL;
    if (queue) {
        queue->setup = *setup;
        queue->setup.manners.takes_marks &= port->calls.mark != NULL;
        queue->port = port;
        queue->events = &port->calls;
        queue->programs_references = 1;
        queue->left_to_us_ns = xs_now_ns();
        if (!setup->manners.releases_early) XS_STORE(port->defers_releases, true);
        if (setup->alone) return queue;
        if (xs_map_put(&port->queues, XS_KEY(setup->native.queue), queue) &&
            xs_port_register(port->port, queue))
            return queue;
        xs_map_remove(&port->queues, XS_KEY(setup->native.queue));
        xs_queue_release(queue);
    }
    if (setup->forget) setup->forget(setup->data);
    if (is_wanted)
        xs_fall_back(XS_FALLBACK_NO_RESOURCES, "out of memory, so a queue runs unscheduled");
    return NULL;
}

static bool is_idle(XsQueue *queue) {
    return xs_runner_is_empty(queue) && !queue->deciding && !queue->waiting && !queue->enqueuing;
}

static void close_queue(XsQueue *queue) {
    queue->closing = true;
    xs_engine_rouse(queue->engine);
    pthread_cond_signal(&queue->work);
    IN_DRIVER(queue, {
        if (!queue->setup.alone) xs_port_unregister(queue->port->port, queue);
        if (!queue->setup.alone)
            xs_map_remove(&queue->port->queues, XS_KEY(queue->setup.native.queue));
        if (queue->fence) queue->events->release(queue->fence);
        if (queue->setup.forget) queue->setup.forget(queue->setup.data);
        if (queue->owes_release) queue->events->release_queue(queue->setup.native);
    });
}

void xs_close_if_released(XsQueue *queue) {
    if (!queue->owes_release || queue->closing || !is_idle(queue)) return;
    close_queue(queue);
    xs_queue_release(queue); /* not the last reference, since this thread has one */
}

/* A queue that the program has released can come back to it through one of its events. */
static void retain(XsQueue *queue, void *is_still_to_do) {
    XS_LOCKED(&queue->lock);
    if (queue->closing) return;
    queue->programs_references++;
    *(bool *)is_still_to_do = !queue->owes_release;
    queue->owes_release = false;
}

bool xs_gates_retain(XsGatePort *port, uint64_t queue) {
    bool is_still_to_do = true;
    xs_port_visit(port->port, (XsNative){XS_ANY, queue}, retain, &is_still_to_do);
    return is_still_to_do;
}

bool xs_gates_release(XsQueue *queue) {
    if (!queue) return true;
    lock(queue);
    bool is_last = queue->programs_references && !--queue->programs_references;
    bool may_wait = !xs_driver_depth && !xs_callback_depth;
    if (is_last) xs_runner_decide(queue);
    /* Our threads leave the driver in a moment, and the program may be about to exit. */
    while (is_last && !is_idle(queue) &&
           (!queue->events->release_queue || (may_wait && xs_runner_is_empty(queue))))
        xs_runner_await(queue, xs_now_ns() + XS_MS);
    bool closes = is_last && is_idle(queue);
    if (is_last) queue->owes_release = !closes;
    if (closes) close_queue(queue);
    unlock(queue);
    if (closes) xs_queue_release(queue);
    return closes || !is_last;
}
