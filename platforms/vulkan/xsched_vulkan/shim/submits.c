/* Level 1. A submit that may go at once does, on its caller's thread. Any other joins its queue's
 * list of batches. The runner holds one piece of the first, and launching that plans the next. */
#include "shim.h"

/* A timeline may be waited for before its signal is submitted, so only a signal that has to come
 * first anyway is waited for here. */
Queue *holder_of_signal(Queue *queue, VkSemaphore semaphore, uint64_t value, uint64_t serial) {
    for (Queue *other = queue->device->queues; other; other = other->next)
        for (Batch *batch = other == queue ? NULL : other->first; batch && batch->serial < serial;
             batch = batch->next)
            for (uint32_t i = 0; i < batch->signal_count; i++)
                if (batch->signals[i].semaphore == semaphore &&
                    (batch->signals[i].value <= value ||
                     !find_object(queue->device, TIMELINES, semaphore)))
                    return other;
    return NULL;
}

static bool awaits_held_signal(Queue *queue, const Batch *batch) {
    for (uint32_t i = 0; i < batch->wait_count; i++)
        if (holder_of_signal(queue, batch->waits[i].semaphore, batch->waits[i].value,
                             batch->serial))
            return true;
    return false;
}

/* ---- Held batches ---- */

static void retire_batch(Queue *queue, VkResult result) {
    Device *device = queue->device;
    Batch *batch = queue->first;
    if (result && !device->error) {
        xs_fall_back(XS_FALLBACK_FAILED_PASS, "a held submit failed with VkResult %d", result);
        /* The program has been told that it succeeded, so nothing less says what has happened. */
        XS_STORE(device->error, VK_ERROR_DEVICE_LOST);
    }
    if (batch->fence) xs_map_remove(&device->held_fences, batch->fence);
    queue->first = batch->next;
    queue->at = (Cursor){0};
    free(batch);
    pthread_cond_broadcast(&device->launched);
}

static void submit_piece(Queue *queue) {
    Piece *piece = &queue->piece;
    VkResult result = XS_LOAD(queue->device->error) ?: piece->result ?: record_piece(queue, true);
    pthread_mutex_lock(&queue->device->lock);
    Batch part = *queue->first;
    pthread_mutex_unlock(&queue->device->lock);
    part.buffers += piece->first_buffer;
    part.buffer_count = piece->buffer_count;
    if (!piece->is_first) part.wait_count = 0;
    if (!piece->is_last) part.signal_count = 0, part.fence = NULL;
    add_waits(piece->flight, queue->device, &part);
    if (!result)
        result = submit_part(queue, &part,
                             part.fence
                                 ?: piece->flight ? piece->flight->fence
                                                  : NULL);
    send_flight(queue, piece->flight, result, part.fence, piece->command_count);
    XS_LOCKED(&queue->device->lock);
    if (piece->is_last || result) retire_batch(queue, result);
    queue->has_piece = false;
}

static void advance(Device *device);

static XsOutcome launch_piece(void *argument) {
    Queue *queue = *(Queue **)argument;
    uint64_t number = ++queue->launches;
    submit_piece(queue);
    advance(queue->device);
    return (XsOutcome){VK_SUCCESS, number};
}

/* The rest of a piece's commands went with its first. The runner knows of them to time each. */
static XsOutcome count_follower(void *argument) {
    return (XsOutcome){VK_SUCCESS, ++(*(Queue **)argument)->launches};
}

static bool hold_piece(Queue *queue) {
    Piece *piece = &queue->piece;
    XS_LOCKED(&queue->device->lock); /* so that the next piece can't come between its commands */
    int own_priority = xs_set_thread_priority(queue->first->priority);
    uint32_t held = 0;
    while (held < piece->command_count &&
           xs_queue_hold(queue->runner, piece->commands[held],
                         xs_call_create(held ? count_follower : launch_piece, sizeof queue),
                         &queue))
        held++;
    xs_set_thread_priority(own_priority);
    piece->command_count = held;
    return held;
}

static Queue *claim_ready_queue(Device *device) {
    XS_LOCKED(&device->lock);
    for (Queue *queue = device->queues; queue; queue = queue->next)
        if (queue->first && !queue->has_piece &&
            (queue->at.has_begun || !awaits_held_signal(queue, queue->first)))
            return queue->has_piece = true, queue;
    return NULL;
}

/* Gives the runner a piece from each queue that has none there. It takes none once the program is
 * exiting, and then the driver gets the rest. */
static void advance(Device *device) {
    for (Queue *queue; (queue = claim_ready_queue(device));) {
        plan_piece(queue);
        queue->piece.flight = take_flight(queue);
        queue->piece.result = record_piece(queue, false);
        if (hold_piece(queue)) continue;
        XS_STORE(queue->is_unscheduled, true);
        submit_piece(queue);
    }
}

static bool hold(Queue *queue, Batch *batches, VkFence fence) {
    XS_LOCKED(&queue->device->lock);
    if (fence && !xs_map_put(&queue->device->held_fences, fence, queue)) return false;
    int priority = xs_set_thread_priority(XS_NO_PRIORITY);
    xs_set_thread_priority(priority);
    *(queue->first ? &queue->last->next : &queue->first) = batches;
    for (Batch *batch = batches; batch; batch = batch->next) {
        batch->serial = ++queue->device->serial;
        batch->priority = priority;
        queue->last = batch;
    }
    queue->last->fence = fence;
    return true;
}

/* ---- The program's call ---- */

/* Recording takes tens of microseconds, in which a worse queue could start a whole piece. */
void expect_submit(Device *device) {
    XS_LOCKED(&device->lock);
    for (Queue *queue = device->queues; queue; queue = queue->next)
        if (queue->runner) xs_engine_expect_work(xs_queue_engine(queue->runner));
}

typedef struct {
    VkQueue queue;
    uint32_t count;
    const void *infos;
    bool is_version_2;
} Call;

static VkResult make(Call call, VkFence fence) {
    Device *device = device_of(call.queue);
    return call.is_version_2 ? VK(device, QueueSubmit2)(call.queue, call.count, call.infos, fence)
                             : VK(device, QueueSubmit)(call.queue, call.count, call.infos, fence);
}

static bool try_turn(Queue *queue, Batch *batches) {
    XsCommand whole = {0};
    pthread_mutex_lock(&queue->device->lock);
    bool is_next = !queue->first;
    for (Batch *batch = batches; batch && is_next; batch = batch->next) {
        batch->serial = UINT64_MAX;
        is_next = !awaits_held_signal(queue, batch);
        for (uint32_t i = 0; i < batch->buffer_count; i++) add_whole(&whole, batch->buffers[i]);
    }
    pthread_mutex_unlock(&queue->device->lock);
    return is_next && !wants_cuts(queue) && xs_queue_try_turn(queue->runner, whole);
}

static VkResult submit(Call call, VkFence fence) {
    Queue *queue = scheduled_queue(call.queue);
    if (!queue) return drain_queue(call.queue), make(call, fence);
    if (XS_LOAD(queue->device->error)) return queue->device->error;
    Batch *batches = copy_batches(call.count, call.infos, call.is_version_2);
    if (!batches || !try_turn(queue, batches)) {
        if (batches && hold(queue, batches, fence)) return advance(queue->device), VK_SUCCESS;
        drain_device(queue->device->handle);
        if (wants_cuts(queue))
            xs_engine_count_launch(xs_queue_engine(queue->runner), "its submit has an extension");
        await_turn(queue);
    }
    Flight *flight = take_flight(queue);
    for (Batch *batch = batches; batch; batch = batch->next)
        add_waits(flight, queue->device, batch);
    free_batches(batches);
    VkResult result = make(call, fence ?: flight ? flight->fence : NULL);
    uint64_t number = ++queue->launches;
    send_flight(queue, flight, result, fence, 1);
    xs_queue_end_turn(queue->runner, (XsOutcome){VK_SUCCESS, number});
    return result;
}

VkResult XQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    return submit((Call){queue, count, infos, false}, fence);
}

VkResult XQueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos, VkFence fence) {
    return submit((Call){queue, count, infos, true}, fence);
}
ALSO_KHR(QueueSubmit2);
