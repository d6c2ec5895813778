/* Copies what vkQueueSubmit and vkQueueSubmit2 are given, and submits any part of a copy. */
#include "shim.h"

/* They are submitted from arrays on the stack. A larger batch blocks its caller instead. */
enum { MAX_IN_BATCH = 256 };

void free_batches(Batch *batch) {
    for (Batch *next; batch; batch = next) next = batch->next, free(batch);
}

static Batch *make_batch(uint32_t waits, uint32_t signals, uint32_t buffers) {
    if (waits > MAX_IN_BATCH || signals > MAX_IN_BATCH || buffers > MAX_IN_BATCH) return NULL;
    Batch *batch = malloc(sizeof *batch + (waits + signals) * sizeof *batch->waits +
                          buffers * sizeof *batch->buffers);
    if (!batch) return NULL;
    *batch = (Batch){.wait_count = waits, signals, buffers, (void *)(batch + 1)};
    batch->signals = batch->waits + waits;
    batch->buffers = (void *)(batch->signals + signals);
    return batch;
}

static Batch *copy_batch(const VkSubmitInfo *info) {
    VkTimelineSemaphoreSubmitInfo none = {TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO)};
    const VkTimelineSemaphoreSubmitInfo *values = info->pNext ?: &none;
    if (values->sType != none.sType || values->pNext) return NULL;
    Batch *batch =
        make_batch(info->waitSemaphoreCount, info->signalSemaphoreCount, info->commandBufferCount);
    if (!batch) return NULL;
    batch->has_values = info->pNext;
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
    for (uint32_t i = 0; i < batch->buffer_count; i++) batch->buffers[i] = info->pCommandBuffers[i];
    return batch;
}

static Batch *copy_batch_2(const VkSubmitInfo2 *info) {
    Batch *batch = make_batch(info->waitSemaphoreInfoCount, info->signalSemaphoreInfoCount,
                              info->commandBufferInfoCount);
    if (!batch) return NULL;
    bool has_more = info->pNext || info->flags;
    batch->is_version_2 = true;
    for (uint32_t i = 0; i < batch->wait_count; i++)
        has_more |= !!(batch->waits[i] = info->pWaitSemaphoreInfos[i]).pNext;
    for (uint32_t i = 0; i < batch->signal_count; i++)
        has_more |= !!(batch->signals[i] = info->pSignalSemaphoreInfos[i]).pNext;
    for (uint32_t i = 0; i < batch->buffer_count; i++) {
        batch->buffers[i] = info->pCommandBufferInfos[i].commandBuffer;
        has_more |= info->pCommandBufferInfos[i].pNext || info->pCommandBufferInfos[i].deviceMask;
    }
    return has_more ? free(batch), NULL : batch;
}

Batch *copy_batches(uint32_t count, const void *infos, bool is_version_2) {
    Batch *first = count ? NULL : make_batch(0, 0, 0); /* which may still have a fence */
    for (uint32_t i = count; i--;) {
        Batch *batch = is_version_2 ? copy_batch_2((const VkSubmitInfo2 *)infos + i)
                                    : copy_batch((const VkSubmitInfo *)infos + i);
        if (!batch) return free_batches(first), NULL;
        batch->next = first;
        first = batch;
    }
    return first;
}

static VkResult submit_part_2(Queue *queue, const Batch *part, VkFence fence) {
    VkCommandBufferSubmitInfo buffers[part->buffer_count + 1];
    for (uint32_t i = 0; i < part->buffer_count; i++)
        buffers[i] = (VkCommandBufferSubmitInfo){TYPE(COMMAND_BUFFER_SUBMIT_INFO),
                                                 .commandBuffer = part->buffers[i]};
    VkSubmitInfo2 info = {TYPE(SUBMIT_INFO_2),
                          .waitSemaphoreInfoCount = part->wait_count,
                          part->waits,
                          part->buffer_count,
                          buffers,
                          part->signal_count,
                          part->signals};
    return VK(queue->device, QueueSubmit2)(queue->handle, 1, &info, fence);
}

VkResult submit_part(Queue *queue, const Batch *part, VkFence fence) {
    if (part->is_version_2) return submit_part_2(queue, part, fence);
    uint32_t waits = part->wait_count, signals = part->signal_count;
    VkSemaphore semaphores[waits + signals + 1];
    VkPipelineStageFlags stages[waits + signals + 1];
    uint64_t numbers[waits + signals + 1];
    for (uint32_t i = 0; i < waits + signals; i++) {
        VkSemaphoreSubmitInfo one = i < waits ? part->waits[i] : part->signals[i - waits];
        semaphores[i] = one.semaphore, stages[i] = one.stageMask, numbers[i] = one.value;
    }
    VkTimelineSemaphoreSubmitInfo values = {
        TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO), NULL, waits, numbers, signals, numbers + waits};
    VkSubmitInfo info = {TYPE(SUBMIT_INFO),
                         part->has_values ? &values : NULL,
                         waits,
                         semaphores,
                         stages,
                         part->buffer_count,
                         part->buffers,
                         signals,
                         semaphores + waits};
    return VK(queue->device, QueueSubmit)(queue->handle, 1, &info, fence);
}
