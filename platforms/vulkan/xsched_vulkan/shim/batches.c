/* Copies what vkQueueSubmit and vkQueueSubmit2 are given, and submits such a copy. */
#include "shim.h"

/* A copy is submitted from arrays on the stack, so a larger batch counts as partial. */
enum { MAX_IN_BATCH = 256 };

Batch *share_batches(Batch *batches) {
    __atomic_add_fetch(&batches->users, 1, __ATOMIC_RELAXED);
    return batches;
}

void release_batches(Batch *batch) {
    if (!batch || __atomic_sub_fetch(&batch->users, 1, __ATOMIC_ACQ_REL)) return;
    for (Batch *next; batch; batch = next) next = batch->next, free(batch);
}

static Batch *make_batch(uint32_t waits, uint32_t signals, uint32_t buffers) {
    Batch *batch = malloc(sizeof *batch + ((size_t)waits + signals) * sizeof *batch->waits +
                          buffers * sizeof *batch->buffers);
    if (!batch) return NULL;
    *batch = (Batch){
        .users = 1,
        .is_partial = waits > MAX_IN_BATCH || signals > MAX_IN_BATCH || buffers > MAX_IN_BATCH,
        .wait_count = waits,
        .signal_count = signals,
        .buffer_count = buffers,
        .waits = (void *)(batch + 1),
    };
    batch->signals = batch->waits + waits;
    batch->buffers = (void *)(batch->signals + signals);
    return batch;
}

static Batch *copy_batch(const VkSubmitInfo *info) {
    const VkTimelineSemaphoreSubmitInfo none = {0};
    const VkTimelineSemaphoreSubmitInfo *values =
        FIND(info->pNext, TIMELINE_SEMAPHORE_SUBMIT_INFO) ?: &none;
    Batch *batch =
        make_batch(info->waitSemaphoreCount, info->signalSemaphoreCount, info->commandBufferCount);
    if (!batch) return NULL;
    batch->has_values = values != &none;
    batch->is_partial |= info->pNext && (info->pNext != values || values->pNext);
    for (uint32_t i = 0; i < batch->wait_count; i++) {
        bool has_value = values->pWaitSemaphoreValues && i < values->waitSemaphoreValueCount;
        batch->waits[i] = (VkSemaphoreSubmitInfo){.semaphore = info->pWaitSemaphores[i],
                                                  has_value ? values->pWaitSemaphoreValues[i] : 0,
                                                  info->pWaitDstStageMask[i]};
    }
    for (uint32_t i = 0; i < batch->signal_count; i++) {
        bool has_value = values->pSignalSemaphoreValues && i < values->signalSemaphoreValueCount;
        batch->signals[i] =
            (VkSemaphoreSubmitInfo){.semaphore = info->pSignalSemaphores[i],
                                    has_value ? values->pSignalSemaphoreValues[i] : 0};
    }
    for (uint32_t i = 0; i < batch->buffer_count; i++)
        batch->buffers[i] = (VkCommandBufferSubmitInfo){.commandBuffer = info->pCommandBuffers[i]};
    return batch;
}

static Batch *copy_batch_2(const VkSubmitInfo2 *info) {
    Batch *batch = make_batch(info->waitSemaphoreInfoCount, info->signalSemaphoreInfoCount,
                              info->commandBufferInfoCount);
    if (!batch) return NULL;
    batch->is_version_2 = true;
    batch->is_partial |= info->pNext || info->flags;
    for (uint32_t i = 0; i < batch->wait_count; i++)
        batch->is_partial |= !!(batch->waits[i] = info->pWaitSemaphoreInfos[i]).pNext;
    for (uint32_t i = 0; i < batch->signal_count; i++)
        batch->is_partial |= !!(batch->signals[i] = info->pSignalSemaphoreInfos[i]).pNext;
    for (uint32_t i = 0; i < batch->buffer_count; i++)
        batch->is_partial |= !!(batch->buffers[i] = info->pCommandBufferInfos[i]).pNext;
    return batch;
}

Batch *copy_batches(uint32_t count, const void *infos, bool is_version_2) {
    Batch *first = count ? NULL : make_batch(0, 0, 0); /* which may still have a fence */
    for (uint32_t i = count; i--;) {
        Batch *batch = is_version_2 ? copy_batch_2((const VkSubmitInfo2 *)infos + i)
                                    : copy_batch((const VkSubmitInfo *)infos + i);
        if (!batch) return release_batches(first), NULL;
        batch->next = first;
        first = batch;
    }
    return first;
}

static VkResult submit_batch_2(Queue *queue, const Batch *batch, VkFence fence) {
    VkSubmitInfo2 info = {TYPE(SUBMIT_INFO_2), .waitSemaphoreInfoCount = batch->wait_count,
                          batch->waits,        batch->buffer_count,
                          batch->buffers,      batch->signal_count,
                          batch->signals};
    return VK(queue->device, QueueSubmit2)(queue->handle, 1, &info, fence);
}

VkResult submit_batch(Queue *queue, const Batch *batch, VkFence fence) {
    if (batch->is_version_2) return submit_batch_2(queue, batch, fence);
    uint32_t waits = batch->wait_count, signals = batch->signal_count;
    VkSemaphore semaphores[waits + signals + 1];
    VkPipelineStageFlags stages[waits + signals + 1];
    uint64_t numbers[waits + signals + 1];
    VkCommandBuffer buffers[batch->buffer_count + 1];
    for (uint32_t i = 0; i < waits + signals; i++) {
        VkSemaphoreSubmitInfo one = i < waits ? batch->waits[i] : batch->signals[i - waits];
        semaphores[i] = one.semaphore, stages[i] = one.stageMask, numbers[i] = one.value;
    }
    for (uint32_t i = 0; i < batch->buffer_count; i++) buffers[i] = batch->buffers[i].commandBuffer;
    VkTimelineSemaphoreSubmitInfo values = {
        TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO), NULL, waits, numbers, signals, numbers + waits};
    VkSubmitInfo info = {TYPE(SUBMIT_INFO),
                         batch->has_values ? &values : NULL,
                         waits,
                         semaphores,
                         stages,
                         batch->buffer_count,
                         buffers,
                         signals,
                         semaphores + waits};
    return VK(queue->device, QueueSubmit)(queue->handle, 1, &info, fence);
}
