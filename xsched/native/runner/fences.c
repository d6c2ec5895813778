/* Learning of a command's end from a fence of our own, for a driver in which our thread may not
 * wait for the queue. The launching thread records it, and only the worker asks after it. */
#include "runner.h"

#define FASTEST_POLL_NS (50 * XS_US)
#define SLOWEST_POLL_NS (1 * XS_MS)

struct XsFence {
    XsFence *next;
    uint64_t handle;
    uint64_t through; /* the last command that has ended once it is passed */
};

static void keep_spare(XsFences *fences, XsFence *fence) {
    fence->next = fences->spare;
    fences->spare = fence;
}

static void reclaim_passed(XsQueue *queue) {
    XsFences *fences = &queue->fences;
    for (XsFence *fence; (fence = fences->first) && fence->through <= queue->completed;) {
        fences->first = fence->next;
        if (fence == fences->awaited)
            fences->awaited = NULL; /* the worker spares it, once it is out of the driver */
        else
            keep_spare(fences, fence);
    }
}

static XsFence *take_fence(XsQueue *queue) {
    XsFence *fence = queue->fences.spare;
    if (fence) return queue->fences.spare = fence->next, fence;
    IN_DRIVER(queue, {
        fence = malloc(sizeof *fence);
        if (fence && !queue->driver.fences->create(queue->setup.native, &fence->handle))
            free(fence), fence = NULL;
    });
    return fence;
}

void xs_fences_record(XsQueue *queue) {
    XsFences *fences = &queue->fences;
    reclaim_passed(queue);
    XsFence *fence = take_fence(queue);
    if (!fence) return;
    bool recorded;
    IN_DRIVER(queue, recorded = queue->driver.fences->record(queue->setup.native, fence->handle));
    if (!recorded) return keep_spare(fences, fence);
    fence->next = NULL;
    fence->through = queue->launched + 1;
    *(fences->first ? &fences->last->next : &fences->first) = fence;
    fences->last = fence;
}

static void poll_until_passed(XsQueue *queue, XsFence *fence) {
    uint64_t start_ns = xs_now_ns(), expected_ns = xs_engine_in_flight_ns(queue->engine);
    for (bool passed = false; fence->through > queue->completed && !queue->closing;) {
        IN_DRIVER(queue,
                  passed = queue->driver.fences->is_passed(queue->setup.native, fence->handle));
        if (passed) return;
        uint64_t now = xs_now_ns(), step_ns = XS_MAX(expected_ns, now - start_ns) / 16;
        wait_until(queue, &queue->work,
                   now + XS_MIN(XS_MAX(step_ns, FASTEST_POLL_NS), SLOWEST_POLL_NS));
    }
}

void xs_fences_await(XsQueue *queue, uint64_t through) {
    XsFences *fences = &queue->fences;
    reclaim_passed(queue);
    /* A command that has no fence ends with the one before it. */
    XsFence *fence = NULL;
    for (XsFence *next = fences->first; next && next->through <= through; next = next->next)
        fence = next;
    if (fence) {
        queue->waiting = true;
        fences->awaited = fence;
        if (queue->driver.fences->wait)
            IN_DRIVER(queue, queue->driver.fences->wait(queue->setup.native, fence->handle));
        else
            poll_until_passed(queue, fence);
        if (!fences->awaited) keep_spare(fences, fence);
        fences->awaited = NULL;
        queue->waiting = false;
    }
    xs_runner_complete(queue, through);
}

static void free_list(XsQueue *queue, XsFence *fence, bool in_driver) {
    for (XsFence *next; fence; fence = next) {
        next = fence->next;
        if (in_driver)
            IN_DRIVER(queue, queue->driver.fences->destroy(queue->setup.native, fence->handle));
        free(fence);
    }
}

void xs_fences_free(XsQueue *queue, bool in_driver) {
    XsFences all = queue->fences;
    queue->fences = (XsFences){0};
    free_list(queue, all.first, in_driver);
    free_list(queue, all.spare, in_driver);
}
