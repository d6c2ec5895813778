/* Learns when what the driver has ends, from fences of our own: the program may reset or destroy
 * its fences, and no thread of ours may wait on its queue. */
#include "shim.h"

#define FIRST_LOOK_NS (200 * XS_US)
#define SLOWEST_LOOK_NS (20 * XS_MS)

typedef struct Wait {
    struct Wait *next;
    Object *timeline;
    uint64_t value;
} Wait;

static void drop_first_wait(Flight *flight) {
    Wait *wait = flight->waits;
    flight->waits = wait->next;
    release_object(wait->timeline);
    free(wait);
}

static void make_spare(Queue *queue, Flight *flight) {
    while (flight->waits) drop_first_wait(flight);
    flight->next = queue->spare;
    queue->spare = flight;
}

Flight *take_flight(Queue *queue) {
    Device *device = queue->device;
    XS_LOCKED(&device->lock);
    Flight *flight;
    while ((flight = queue->oldest) && flight != queue->awaited &&
           VK(device, GetFenceStatus)(device->handle, flight->fence) == VK_SUCCESS &&
           VK(device, ResetFences)(device->handle, 1, &flight->fence) == VK_SUCCESS) {
        queue->oldest = flight->next;
        make_spare(queue, flight);
    }
    if ((flight = queue->spare)) return queue->spare = flight->next, flight;
    VkFenceCreateInfo info = {TYPE(FENCE_CREATE_INFO)};
    if ((flight = calloc(1, sizeof *flight)) &&
        VK(device, CreateFence)(device->handle, &info, NULL, &flight->fence) == VK_SUCCESS)
        return flight;
    return free(flight), NULL;
}

void add_waits(Flight *flight, Device *device, const Batch *batch) {
    for (uint32_t i = 0; flight && i < batch->wait_count; i++) {
        Object *timeline = find_object(device, TIMELINES, batch->waits[i].semaphore);
        Wait *wait = timeline ? malloc(sizeof *wait) : NULL;
        if (!wait) continue;
        *wait = (Wait){flight->waits, hold_object(timeline), batch->waits[i].value};
        flight->waits = wait;
    }
}

void send_flight(Queue *queue, Flight *flight, VkResult result, VkFence programs, uint32_t count) {
    if (!flight) return;
    Device *device = queue->device;
    if (!result && programs)
        result = VK(device, QueueSubmit)(queue->handle, 0, NULL, flight->fence);
    XS_LOCKED(&device->lock);
    if (result) return make_spare(queue, flight);
    flight->next = NULL;
    flight->programs_fence = programs;
    flight->first = queue->launches;
    flight->last = queue->launches + count - 1;
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = flight;
    queue->newest = flight;
}

/* Whether the oldest flight that has not ended waits for a value that a timeline has yet to reach.
 * `is_settled` says that no flight up to `last` can do so later. */
static bool is_blocked(Queue *queue, Flight *last, bool *is_settled) {
    Device *device = queue->device;
    Flight *before = NULL;
    *is_settled = false;
    for (Flight *flight = queue->oldest; before != last; before = flight, flight = flight->next)
        for (uint64_t value; flight->waits; drop_first_wait(flight)) {
            Object *timeline = flight->waits->timeline;
            if (!timeline->is_destroyed &&
                !VK(device, GetSemaphoreCounterValue)(device->handle, timeline->handle, &value) &&
                value < flight->waits->value)
                return !before || !VK(device, GetFenceStatus)(device->handle, before->fence);
        }
    *is_settled = true;
    return false;
}

/* Work that waits for the host, or for another queue, must hold nobody back meanwhile. And if a
 * thread is waiting for us to submit what is behind it, that may be the thread that it waits for.
 */
int64_t await_flight(XsNative native, uint64_t number) {
    Queue *queue = find_queue((VkQueue)native.queue);
    Device *device = queue->device;
    XS_LOCKED(&device->lock);
    Flight *flight = queue->oldest;
    while (flight && flight->last < number) flight = flight->next;
    if (!flight || flight->first > number) return VK_SUCCESS;
    queue->awaited = flight;
    XsEngine *engine = xs_queue_engine(queue->runner);
    VkResult result = VK_TIMEOUT;
    bool blocked = false, is_settled;
    for (uint64_t ns = FIRST_LOOK_NS; result == VK_TIMEOUT; ns = XS_MIN(2 * ns, SLOWEST_LOOK_NS)) {
        if (blocked != is_blocked(queue, flight, &is_settled))
            xs_engine_set_blocked(engine, blocked = !blocked);
        if (blocked && queue->drainers) break;
        pthread_mutex_unlock(&device->lock);
        result = VK(device, WaitForFences)(device->handle, 1, &flight->fence, VK_TRUE,
                                           is_settled ? UINT64_MAX : ns);
        pthread_mutex_lock(&device->lock);
    }
    if (blocked) xs_engine_set_blocked(engine, false);
    queue->awaited = NULL;
    xs_queue_completed(queue->runner, flight->last);
    return result;
}

void note_fence_ended(Device *device, VkFence fence) {
    XS_LOCKED(&device->lock);
    for (Queue *queue = device->queues; queue; queue = queue->next)
        for (Flight *flight = queue->oldest; flight; flight = flight->next) {
            if (flight->programs_fence != fence) continue;
            flight->programs_fence = NULL;
            xs_queue_completed(queue->runner, flight->last);
        }
}

void free_flights(Queue *queue) {
    Device *device = queue->device;
    for (Flight *flight; (flight = queue->oldest); make_spare(queue, flight)) {
        VK(device, WaitForFences)(device->handle, 1, &flight->fence, VK_TRUE, UINT64_MAX);
        queue->oldest = flight->next;
    }
    for (Flight *flight; (flight = queue->spare); free(flight)) {
        VK(device, DestroyFence)(device->handle, flight->fence, NULL);
        queue->spare = flight->next;
    }
}
