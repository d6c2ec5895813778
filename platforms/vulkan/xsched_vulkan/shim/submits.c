/* A submit that may go at once does, on its caller's thread. Any other is held, or where it can't
 * be copied whole, blocks its caller. */
#include "shim.h"

typedef struct {
    VkQueue queue;
    uint32_t count;
    const void *infos;
    bool is_version_2;
    VkFence fence;
} Call;

static VkResult make(Call call, VkFence fence) {
    Device *device = device_of(call.queue);
    return call.is_version_2 ? VK(device, QueueSubmit2)(call.queue, call.count, call.infos, fence)
                             : VK(device, QueueSubmit)(call.queue, call.count, call.infos, fence);
}

/* Goes through the held signals of other queues that the batches wait for. */
#define EACH_HELD_SIGNAL(signal, queue, batches)                                                   \
    for (const Batch *batch = (batches); batch; batch = batch->next)                               \
        for (uint32_t i = 0; i < batch->wait_count; i++)                                           \
            for (Signal signal =                                                                   \
                     held_signal(queue, batch->waits[i].semaphore, batch->waits[i].value);         \
                 signal.queue; signal.queue = NULL)

static bool awaits_held_signal(Queue *queue, const Batch *batches) {
    EACH_HELD_SIGNAL(signal, queue, batches) return true;
    return false;
}

static XsCommand command_of(const Batch *batches) {
    XsCommand whole = {0};
    for (const Batch *batch = batches; batch; batch = batch->next)
        for (uint32_t i = 0; i < batch->buffer_count; i++)
            add_whole(&whole, batch->buffers[i].commandBuffer);
    return whole;
}

static bool is_copied_whole(const Batch *batches) {
    for (const Batch *batch = batches; batch; batch = batch->next)
        if (batch->is_partial) return false;
    return batches;
}

static uint64_t hold(Queue *queue, Batch *batches, VkFence fence) {
    if (!make_slicer(queue)) return 0;
    XsCall *call = xs_call_create(launch_slice, sizeof(Held));
    xs_call_cut_with(call, cut_slice);
    xs_call_on_free(call, forget_held);
    EACH_HELD_SIGNAL(signal, queue, batches) xs_call_after(call, signal.queue->core, signal.serial);
    Held held = {queue, share_batches(batches), fence};
    uint64_t serial = xs_queue_hold(queue->core, (XsCommand){0}, call, &held);
    if (!serial) release_batches(batches);
    return serial;
}

static uint64_t await_turn(Queue *queue, const Batch *batches, XsCommand whole) {
    if (!batches) flush_device(queue->device->handle);
    EACH_HELD_SIGNAL(signal, queue, batches) xs_queue_flush(signal.queue->core, signal.serial);
    if (wants_cuts(queue)) xs_queue_count_launch(queue->core, "its submit has an extension");
    return xs_queue_await_turn(queue->core, whole);
}

static VkResult launch(Queue *queue, Call call, const Batch *batches, uint64_t serial) {
    Marker *marker = take_marker(queue);
    for (const Batch *batch = batches; batch; batch = batch->next)
        add_waits(marker, queue->device, batch);
    VkResult result = make(call, call.fence ?: marker ? marker->fence : NULL);
    use_marker(queue, marker, result, call.fence);
    if (!result) note_signals(queue, serial, batches, call.fence);
    xs_queue_end_turn(queue->core, (XsOutcome){result});
    return result;
}

static VkResult schedule(Queue *queue, Call call, Batch *batches) {
    XsCommand whole = command_of(batches);
    bool can_hold = is_copied_whole(batches);
    /* Another API may use a shared semaphore as soon as we return, and by then the driver must have
     * our use of it. */
    bool is_due_at_return = uses_shared_semaphore(queue->device, batches);
    uint64_t serial = 0;
    if (batches && !wants_cuts(queue) && !awaits_held_signal(queue, batches))
        serial = xs_queue_try_turn(queue->core, whole, can_hold && !is_due_at_return);
    if (serial) return launch(queue, call, batches, serial);
    if (!can_hold || !(serial = hold(queue, batches, call.fence)))
        return launch(queue, call, batches, await_turn(queue, batches, whole));
    note_signals(queue, serial, batches, call.fence);
    if (is_due_at_return) xs_queue_flush(queue->core, serial);
    return VK_SUCCESS;
}

static VkResult submit(Call call) {
    Queue *queue = scheduled_queue(call.queue);
    if (!queue) return flush_queue(call.queue), make(call, call.fence);
    if (XS_LOAD(queue->device->error)) return queue->device->error;
    xs_guard_exit();
    Batch *batches = copy_batches(call.count, call.infos, call.is_version_2);
    VkResult result = schedule(queue, call, batches);
    release_batches(batches);
    return result;
}

VkResult XQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    return submit((Call){queue, count, infos, false, fence});
}

VkResult XQueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos, VkFence fence) {
    return submit((Call){queue, count, infos, true, fence});
}
ALSO_KHR(QueueSubmit2);
