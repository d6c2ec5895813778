/* The program's waits. The driver must not be asked about what it has not been given yet, and the
 * time for which we hold work must not run out a wait that is there to detect a hung device. */
#include "shim.h"

#define LOOK_NS (1 * XS_MS)
/* A wait that may have to be given more time, or to hear of a failed submit, is made in such steps.
 */
#define STEP_NS (100 * XS_MS)
#define SPINNING_NS (20 * XS_US)
enum { SPINS_BEFORE_SLEEP = 16 };

/* ---- Until the driver has what was submitted ---- */

void flush_queue(VkQueue handle) {
    Queue *queue = find_queue(handle);
    if (queue && queue->core && !xs_inside_driver()) xs_queue_flush(queue->core, XS_ALL);
}

void flush_device(VkDevice handle) {
    EACH_SCHEDULED(queue, device_of(handle)) flush_queue(queue->handle);
}

void flush_signals(VkQueue handle, uint32_t count, const VkSemaphore *semaphores) {
    Queue *queue = find_queue(handle);
    for (uint32_t i = 0; queue && i < count; i++) {
        Signal signal = held_signal(queue, semaphores[i], UINT64_MAX);
        if (signal.queue) xs_queue_flush(signal.queue->core, signal.serial);
    }
}

void flush_sparse_signals(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos) {
    for (uint32_t i = 0; i < count; i++)
        flush_signals(handle, infos[i].waitSemaphoreCount, infos[i].pWaitSemaphores);
}

/* ---- Timeouts ---- */

typedef struct {
    Device *device;
    XsDeadline deadline;
    uint64_t seen_ns, excused_ns; /* of the time for which its queues have been held */
} Timer;

static uint64_t held_ns(Device *device) {
    uint64_t ns = 0;
    EACH_SCHEDULED(queue, device) ns += xs_queue_held_ns(queue->core);
    return ns;
}

static Timer start_timer(Device *device, uint64_t timeout_ns) {
    Timer timer = {device, xs_deadline(timeout_ns, 0)};
    if (timer.deadline.is_patient) timer.seen_ns = held_ns(device);
    return timer;
}

/* `is_excused` says that what was waited for, since the last call, hung on our queues' work. */
static uint64_t time_left_ns(Timer *timer, bool is_excused) {
    uint64_t now_held_ns = timer->deadline.is_patient ? held_ns(timer->device) : 0;
    if (is_excused) timer->excused_ns += now_held_ns - timer->seen_ns;
    timer->seen_ns = now_held_ns;
    return xs_deadline_left_ns(&timer->deadline, timer->excused_ns);
}

/* While work is held, the little time that may be left does not run down, so don't spin on it. */
static uint64_t next_step_ns(const Timer *timer, uint64_t left_ns) {
    return XS_MIN(timer->deadline.is_patient ? XS_MAX(left_ns, LOOK_NS) : left_ns, STEP_NS);
}

/* ---- Until a queue is idle. Other threads may go on submitting to it. ---- */

static uint64_t await_launches(Queue *queue) {
    uint64_t serial = xs_queue_last_serial(queue->core);
    xs_queue_wait_launched(queue->core, serial, NULL);
    return serial;
}

VkResult XQueueWaitIdle(VkQueue handle) {
    Device *device = device_of(handle);
    Queue *queue = find_queue(handle);
    bool is_scheduled = queue && queue->core && !xs_inside_driver();
    uint64_t serial = is_scheduled ? await_launches(queue) : 0;
    VkResult result = VK(device, QueueWaitIdle)(handle);
    if (!result && is_scheduled) xs_queue_note_ended(queue->core, serial);
    return result ?: XS_LOAD(device->error);
}

/* Waits for this queue and the later ones, each with its serial on the stack, and then the device.
 */
static VkResult await_idle(Device *device, Queue *queue) {
    while (queue && !XS_LOAD(queue->core)) queue = queue->next;
    if (!queue) return VK(device, DeviceWaitIdle)(device->handle);
    uint64_t serial = await_launches(queue);
    VkResult result = await_idle(device, queue->next);
    if (!result) xs_queue_note_ended(queue->core, serial);
    return result;
}

VkResult XDeviceWaitIdle(VkDevice handle) {
    Device *device = device_of(handle);
    Queue *first = xs_inside_driver() ? NULL : __atomic_load_n(&device->queues, __ATOMIC_ACQUIRE);
    return await_idle(device, first) ?: XS_LOAD(device->error);
}

/* ---- Fences ---- */

static bool is_held(Signal signal) {
    return signal.queue && !xs_queue_has_launched(signal.queue->core, signal.serial);
}

static bool is_pending(Signal signal) {
    return signal.queue && !xs_queue_has_ended(signal.queue->core, signal.serial);
}

static void note_ended(Signal signal) {
    if (signal.queue) xs_queue_note_ended(signal.queue->core, signal.serial);
}

/* Waits for so long at most, for held fences to reach the driver. VK_NOT_READY once all have. */
static VkResult await_held(Device *device, uint32_t count, const VkFence *fences, bool all,
                           uint64_t timeout_ns) {
    Signal held = {0};
    VkResult any = VK_NOT_READY;
    for (uint32_t i = 0; i < count; i++) {
        Signal signal = last_signal(device, FENCES, fences[i]);
        if (is_held(signal))
            held = signal;
        else if (!all && count > 1 && any == VK_NOT_READY)
            any = VK(device, GetFenceStatus)(device->handle, fences[i]);
    }
    if (!held.queue || any != VK_NOT_READY) return held.queue ? any : VK_NOT_READY;
    XsDeadline step = xs_deadline(all || count == 1 ? timeout_ns : XS_MIN(timeout_ns, LOOK_NS), 0);
    if (!xs_queue_wait_launched(held.queue->core, held.serial, &step)) return VK_TIMEOUT;
    return await_held(device, count, fences, all, 0);
}

VkResult XWaitForFences(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all,
                        uint64_t timeout_ns) {
    Device *device = device_of(handle);
    Timer timer = start_timer(device, timeout_ns);
    VkResult result;
    for (uint64_t left_ns = timeout_ns;;) {
        bool is_excused = false;
        for (uint32_t i = 0; timer.deadline.is_patient && i < count; i++)
            is_excused |= is_pending(last_signal(device, FENCES, fences[i]));
        result = await_held(device, count, fences, all, next_step_ns(&timer, left_ns));
        if (XS_LOAD(device->error)) return device->error;
        if (result == VK_NOT_READY) {
            left_ns = time_left_ns(&timer, is_excused);
            uint64_t step_ns = timer.deadline.is_patient ? next_step_ns(&timer, left_ns) : left_ns;
            result = VK(device, WaitForFences)(handle, count, fences, all, step_ns);
        }
        if (result != VK_TIMEOUT || !(left_ns = time_left_ns(&timer, is_excused))) break;
    }
    for (uint32_t i = 0; i < count && !result && (all || count == 1); i++)
        note_ended(last_signal(device, FENCES, fences[i]));
    return result;
}

static bool may_be_outranked(Device *device) {
    EACH_SCHEDULED(queue, device) {
        if (xs_queue_outlook(queue->core).is_contested) return true;
    }
    return false;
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
    Signal signal = last_signal(device, FENCES, fence);
    last.spins =
        fence == last.fence && xs_now_ns() < last.left_ns + SPINNING_NS ? last.spins + 1 : 0;
    VkResult result;
    if (last.spins >= SPINS_BEFORE_SLEEP && may_be_outranked(device)) {
        result = XWaitForFences(handle, 1, &fence, VK_TRUE, LOOK_NS);
    } else if (is_held(signal)) {
        result = VK_NOT_READY;
    } else {
        result = XS_LOAD(device->error) ?: VK(device, GetFenceStatus)(handle, fence);
        if (!result) note_ended(signal);
    }
    last.fence = result > 0 ? fence : NULL;
    last.left_ns = xs_now_ns();
    return result == VK_TIMEOUT ? VK_NOT_READY : result;
}

/* ---- Timelines, which may be waited for at any time ---- */

VkResult XWaitSemaphores(VkDevice handle, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns) {
    Device *device = device_of(handle);
    Timer timer = start_timer(device, timeout_ns);
    VkResult result;
    for (uint64_t left_ns = timeout_ns;;) {
        bool is_excused = false;
        for (uint32_t i = 0; timer.deadline.is_patient && i < info->semaphoreCount; i++) {
            Signal signal = last_signal(device, SEMAPHORES, info->pSemaphores[i]);
            is_excused |= signal.value >= info->pValues[i] && is_pending(signal);
        }
        result = VK(device, WaitSemaphores)(handle, info, next_step_ns(&timer, left_ns));
        if (result == VK_TIMEOUT && XS_LOAD(device->error)) return device->error;
        if (result != VK_TIMEOUT || !(left_ns = time_left_ns(&timer, is_excused))) break;
    }
    bool are_all_reached = !(info->flags & VK_SEMAPHORE_WAIT_ANY_BIT) || info->semaphoreCount == 1;
    for (uint32_t i = 0; !result && are_all_reached && i < info->semaphoreCount; i++) {
        Signal signal = last_signal(device, SEMAPHORES, info->pSemaphores[i]);
        if (signal.value <= info->pValues[i]) note_ended(signal);
    }
    return result;
}
ALSO_KHR(WaitSemaphores);

/* Khronos's validation layer stalls for 10 s if our thread reads the new value in mid-call. */
VkResult XSignalSemaphore(VkDevice handle, const VkSemaphoreSignalInfo *info) {
    Device *device = device_of(handle);
    XS_LOCKED(&device->lock);
    xs_condition_wake(&device->host_signalled);
    return VK(device, SignalSemaphore)(handle, info);
}
ALSO_KHR(SignalSemaphore);

/* ---- Swapchains, whose images come back when earlier frames have been drawn ---- */

/* Makes a call over `timeout_ns` again for as long as its time ran out because we held work. */
#define EXCUSED(handle, timeout_ns, call)                                                          \
    Device *device = device_of(handle);                                                            \
    Timer timer = start_timer(device, timeout_ns);                                                 \
    VkResult result;                                                                               \
    while ((result = (call)) == VK_TIMEOUT && timer.deadline.is_patient &&                         \
           (timeout_ns = time_left_ns(&timer, true)))                                              \
        timeout_ns = XS_MAX(timeout_ns, LOOK_NS);                                                  \
    return result

VkResult XAcquireNextImageKHR(VkDevice handle, VkSwapchainKHR swapchain, uint64_t timeout_ns,
                              VkSemaphore semaphore, VkFence fence, uint32_t *index) {
    EXCUSED(
        handle, timeout_ns,
        VK(device, AcquireNextImageKHR)(handle, swapchain, timeout_ns, semaphore, fence, index));
}

VkResult XAcquireNextImage2KHR(VkDevice handle, const VkAcquireNextImageInfoKHR *info,
                               uint32_t *index) {
    VkAcquireNextImageInfoKHR copy = *info;
    EXCUSED(handle, copy.timeout, VK(device, AcquireNextImage2KHR)(handle, &copy, index));
}

VkResult XWaitForPresentKHR(VkDevice handle, VkSwapchainKHR swapchain, uint64_t id,
                            uint64_t timeout_ns) {
    EXCUSED(handle, timeout_ns, VK(device, WaitForPresentKHR)(handle, swapchain, id, timeout_ns));
}
