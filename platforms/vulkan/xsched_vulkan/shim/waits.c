/* The program's waits. The driver must not be asked about what it has not been given yet. */
#include "shim.h"

#define LOOK_NS (1 * XS_MS)
#define ERROR_LOOK_NS (100 * XS_MS)
#define SPINNING_NS (20 * XS_US)
enum { SPINS_BEFORE_SLEEP = 16 };

static uint64_t deadline(uint64_t timeout_ns) {
    return timeout_ns > XS_FOREVER / 2 ? XS_FOREVER : xs_now_ns() + timeout_ns;
}

static uint64_t time_left(uint64_t until_ns) {
    uint64_t now = xs_now_ns();
    return until_ns == XS_FOREVER ? UINT64_MAX : until_ns - XS_MIN(until_ns, now);
}

/* ---- Until the driver has what was submitted ---- */

static void await_launch(Queue *queue) {
    queue->drainers++;
    pthread_cond_wait(&queue->device->launched, &queue->device->lock);
    queue->drainers--;
}

/* Others may go on submitting meanwhile. */
static void drain(Queue *queue, uint64_t serial) {
    while (queue->first && queue->first->serial <= serial) await_launch(queue);
}

void drain_queue(VkQueue handle) {
    Queue *queue = find_queue(handle);
    if (!queue) return;
    XS_LOCKED(&queue->device->lock);
    drain(queue, UINT64_MAX);
}

void drain_device(VkDevice handle) {
    Device *device = device_of(handle);
    XS_LOCKED(&device->lock);
    uint64_t serial = device->serial;
    for (Queue *queue = device->queues; queue; queue = queue->next) drain(queue, serial);
}

void await_signals(VkQueue handle, uint32_t count, const VkSemaphore *semaphores) {
    Queue *queue = find_queue(handle), *holder;
    if (!queue) return;
    XS_LOCKED(&queue->device->lock);
    uint64_t serial = queue->device->serial + 1;
    for (uint32_t i = 0; i < count; i++)
        while ((holder = holder_of_signal(queue, semaphores[i], UINT64_MAX, serial)))
            await_launch(holder);
}

void await_sparse_signals(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos) {
    for (uint32_t i = 0; i < count; i++)
        await_signals(handle, infos[i].waitSemaphoreCount, infos[i].pWaitSemaphores);
}

void await_turn(Queue *queue) {
    pthread_mutex_lock(&queue->device->lock);
    queue->drainers++;
    pthread_mutex_unlock(&queue->device->lock);
    xs_queue_await_turn(queue->runner, (XsCommand){0});
    XS_LOCKED(&queue->device->lock);
    queue->drainers--;
}

/* ---- Until it has ended ---- */

static void note_idle(Queue *queue) {
    if (queue && queue->runner) xs_queue_completed(queue->runner, XS_ALL);
}

VkResult XQueueWaitIdle(VkQueue handle) {
    Device *device = device_of(handle);
    drain_queue(handle);
    VkResult result = VK(device, QueueWaitIdle)(handle);
    if (!result) note_idle(find_queue(handle));
    return result ?: XS_LOAD(device->error);
}

VkResult XDeviceWaitIdle(VkDevice handle) {
    Device *device = device_of(handle);
    drain_device(handle);
    VkResult result = VK(device, DeviceWaitIdle)(handle);
    XS_LOCKED(&device->lock);
    for (Queue *queue = device->queues; queue && !result; queue = queue->next) note_idle(queue);
    return result ?: device->error;
}

static bool is_held(Device *device, VkFence fence) {
    return xs_map_get(&device->held_fences, fence);
}

/* VK_NOT_READY once no fence is held. Otherwise the answer to the program's wait. */
static VkResult await_held(Device *device, uint32_t count, const VkFence *fences, bool all,
                           uint64_t until_ns) {
    XS_LOCKED(&device->lock);
    while (!device->error) {
        uint32_t held = 0;
        for (uint32_t i = 0; i < count; i++) held += is_held(device, fences[i]);
        if (!held) return VK_NOT_READY;
        for (uint32_t i = 0; i < count && !all; i++) {
            if (is_held(device, fences[i])) continue;
            VkResult status = VK(device, GetFenceStatus)(device->handle, fences[i]);
            if (status != VK_NOT_READY) return status;
        }
        uint64_t now = xs_now_ns(), look_ns = all || held == count ? ERROR_LOOK_NS : LOOK_NS;
        if (now >= until_ns) return VK_TIMEOUT;
        struct timespec until = xs_local_time(XS_MIN(until_ns, now + look_ns));
        pthread_cond_clockwait(&device->launched, &device->lock, CLOCK_MONOTONIC, &until);
    }
    return device->error;
}

VkResult XWaitForFences(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all,
                        uint64_t timeout_ns) {
    Device *device = device_of(handle);
    uint64_t until_ns = deadline(timeout_ns);
    VkResult result = await_held(device, count, fences, all, until_ns);
    if (result != VK_NOT_READY) return result;
    result = VK(device, WaitForFences)(handle, count, fences, all, time_left(until_ns));
    for (uint32_t i = 0; i < count && !result && (all || count == 1); i++)
        note_fence_ended(device, fences[i]);
    return result;
}

static bool may_be_outranked(Device *device) {
    XS_LOCKED(&device->lock);
    bool may = false;
    for (Queue *queue = device->queues; queue && !may; queue = queue->next)
        may = queue->runner && xs_engine_contested(xs_queue_engine(queue->runner));
    return may;
}

/* llama.cpp spins on this. While its work may be held, that would take a core from the urgent
 * program, so a thread that does nothing else is made to wait a little. */
VkResult XGetFenceStatus(VkDevice handle, VkFence fence) {
    static _Thread_local struct {
        VkFence fence;
        uint64_t left_ns;
        unsigned spins;
    } last;
    Device *device = device_of(handle);
    last.spins =
        fence == last.fence && xs_now_ns() < last.left_ns + SPINNING_NS ? last.spins + 1 : 0;
    bool sleeps =
        last.spins >= SPINS_BEFORE_SLEEP && (is_held(device, fence) || may_be_outranked(device));
    VkResult result;
    if (sleeps) {
        result = XWaitForFences(handle, 1, &fence, VK_TRUE, LOOK_NS);
    } else if (is_held(device, fence)) {
        result = VK_NOT_READY;
    } else {
        result = XS_LOAD(device->error) ?: VK(device, GetFenceStatus)(handle, fence);
        if (!result) note_fence_ended(device, fence);
    }
    last.fence = result > 0 ? fence : NULL;
    last.left_ns = xs_now_ns();
    return result == VK_TIMEOUT ? VK_NOT_READY : result;
}

/* A timeline may be waited for at any time. We only keep a failed submit from making that endless.
 */
VkResult XWaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns) {
    Device *device = device_of(handle);
    for (uint64_t until_ns = deadline(timeout_ns);;) {
        uint64_t left_ns = time_left(until_ns);
        VkResult result = VK(device, WaitSemaphores)(handle, info, XS_MIN(left_ns, ERROR_LOOK_NS));
        if (result != VK_TIMEOUT) return result;
        if (XS_LOAD(device->error) || left_ns <= ERROR_LOOK_NS) return device->error ?: result;
    }
}
ALSO_KHR(WaitSemaphores);

/* Khronos's validation layer stalls for 10 s if our thread reads the new value in mid-call. */
VkResult XSignalSemaphore(VkDevice handle, const VkSemaphoreSignalInfo *info) {
    Device *device = device_of(handle);
    XS_LOCKED(&device->lock);
    return VK(device, SignalSemaphore)(handle, info);
}
ALSO_KHR(SignalSemaphore);
