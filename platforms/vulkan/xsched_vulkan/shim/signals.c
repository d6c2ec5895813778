/* Remembers which submit last promised to signal each semaphore and fence. */
#include "shim.h"

void follow_semaphore(VkDevice device, const VkSemaphoreCreateInfo *info, VkSemaphore semaphore) {
    const VkSemaphoreTypeCreateInfo *type = FIND(info->pNext, SEMAPHORE_TYPE_CREATE_INFO);
    const VkExportSemaphoreCreateInfo *export = FIND(info->pNext, EXPORT_SEMAPHORE_CREATE_INFO);
    Sync *sync = follow_object(device_of(device), SEMAPHORES, semaphore, sizeof *sync);
    if (!sync) return;
    sync->is_timeline = type && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE;
    /* A sync file is asked for after each signal, and we see that call. */
    sync->is_shared =
        export && export->handleTypes & ~VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_SYNC_FD_BIT;
}

void note_import(VkDevice device, VkSemaphore semaphore) {
    Sync *sync = find_object(device_of(device), SEMAPHORES, semaphore);
    if (sync) XS_STORE(sync->is_shared, true);
}

static bool has_shared(Device *device, uint32_t count, const VkSemaphoreSubmitInfo *uses) {
    for (uint32_t i = 0; i < count; i++) {
        Sync *sync = find_object(device, SEMAPHORES, uses[i].semaphore);
        if (!sync || XS_LOAD(sync->is_shared)) return true;
    }
    return false;
}

bool uses_shared_semaphore(Device *device, const Batch *batches) {
    for (const Batch *batch = batches; batch; batch = batch->next)
        if (has_shared(device, batch->wait_count, batch->waits) ||
            has_shared(device, batch->signal_count, batch->signals))
            return true;
    return false;
}

Signal last_signal(Device *device, Kind kind, const void *handle) {
    XS_LOCKED(&device->lock);
    Sync *sync = find_object(device, kind, handle);
    return sync ? sync->last : (Signal){0};
}

/* A timeline may be waited for before its signal is submitted. So only a signal that has to come
 * first anyway is waited for here. */
Signal held_signal(Queue *queue, VkSemaphore semaphore, uint64_t value) {
    Signal signal = last_signal(queue->device, SEMAPHORES, semaphore);
    bool is_held = signal.queue && signal.queue != queue && signal.value <= value &&
                   !xs_queue_has_launched(signal.queue->core, signal.serial);
    return is_held ? signal : (Signal){0};
}

void note_signals(Queue *queue, uint64_t serial, const Batch *batches, VkFence fence) {
    Device *device = queue->device;
    if (fence && !find_object(device, FENCES, fence))
        follow_object(device, FENCES, fence, sizeof(Sync));
    XS_LOCKED(&device->lock);
    Sync *sync = find_object(device, FENCES, fence);
    if (sync) sync->last = (Signal){queue, serial};
    for (const Batch *batch = batches; batch; batch = batch->next)
        for (uint32_t i = 0; i < batch->signal_count; i++)
            if ((sync = find_object(device, SEMAPHORES, batch->signals[i].semaphore)))
                sync->last =
                    (Signal){queue, serial, sync->is_timeline ? batch->signals[i].value : 0};
}
