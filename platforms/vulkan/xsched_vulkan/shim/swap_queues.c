/* The calls on a queue. We use the program's queues too, so each call takes its queue's lock. */
#include "swap.h"

static DriverQueue *driver_queue(Swap *swap, VkQueue handle) {
    DriverQueue *queue = swap->queues;
    while (queue->handle != handle && queue < swap->queues + swap->queue_count - 1) queue++;
    return queue;
}

/* These start a function whose first argument is `handle`. */
#define ON_QUEUE                                                                                   \
    Swap *swap = swap_of(handle);                                                                  \
    XS_LOCKED(&driver_queue(swap, handle)->lock)
#define WORK_ON_QUEUE(has_commands)                                                                \
    Swap *swap = swap_of(handle);                                                                  \
    DriverQueue *queue = driver_queue(swap, handle);                                               \
    VkResult result = (has_commands) ? prepare(swap, queue) : VK_SUCCESS;                          \
    if (result) return result;                                                                     \
    XS_LOCKED(&queue->lock);                                                                       \
    queue->has_had_work = true

static VkResult prepare(Swap *swap, DriverQueue *queue) {
    VkResult result = bind_before_work(swap, queue);
    if (swap->is_forced) force_swap(swap);
    return result;
}

static VkResult submit_1(VkQueue handle, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    WORK_ON_QUEUE(count);
    return BELOW(swap, QueueSubmit)(handle, count, infos, fence);
}

static VkResult submit_2(VkQueue handle, uint32_t count, const VkSubmitInfo2 *infos,
                         VkFence fence) {
    WORK_ON_QUEUE(count);
    return BELOW(swap, QueueSubmit2)(handle, count, infos, fence);
}

static VkResult present(VkQueue handle, const VkPresentInfoKHR *info) {
    ON_QUEUE;
    return BELOW(swap, QueuePresentKHR)(handle, info);
}

static void begin_label(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    ON_QUEUE;
    BELOW(swap, QueueBeginDebugUtilsLabelEXT)(handle, label);
}

static void insert_label(VkQueue handle, const VkDebugUtilsLabelEXT *label) {
    ON_QUEUE;
    BELOW(swap, QueueInsertDebugUtilsLabelEXT)(handle, label);
}

static void end_label(VkQueue handle) {
    ON_QUEUE;
    BELOW(swap, QueueEndDebugUtilsLabelEXT)(handle);
}

static VkResult wait_for_queue(VkQueue handle) {
    ON_QUEUE;
    return BELOW(swap, QueueWaitIdle)(handle);
}

static VkResult wait_for_device(VkDevice handle) {
    Swap *swap = swap_of(handle);
    EACH_DRIVER_QUEUE(queue, swap) pthread_mutex_lock(&queue->lock);
    VkResult result = BELOW(swap, DeviceWaitIdle)(handle);
    EACH_DRIVER_QUEUE(queue, swap) pthread_mutex_unlock(&queue->lock);
    return result;
}

/* ---- The program's own sparse binds, whose handles of memory are ours ---- */

typedef struct Copy {
    struct Copy *next;
    max_align_t data[];
} Copy;

typedef struct {
    Copy *copies;
    VkResult result;
} Copier;

/* An empty one stays as it was: some validation layers go by the pointer, and not the count. */
static void *copy_array(Copier *copier, const void *array, size_t bytes) {
    if (!bytes) return (void *)array;
    Copy *copy = copier->result ? NULL : malloc(sizeof *copy + bytes);
    if (!copy) return copier->result = copier->result ?: VK_ERROR_OUT_OF_HOST_MEMORY, NULL;
    copy->next = copier->copies;
    copier->copies = copy;
    return memcpy(copy->data, array, bytes);
}

/* Goes through a copy of an array, to which its pointer is redirected. */
#define EACH_COPIED(item, copier, array, count)                                                    \
    for (__typeof__(((void)0, *(array))) *item =                                                   \
             (void *)((array) = copy_array(copier, array, (count) * sizeof *(array)));             \
         !(copier)->result && item < (array) + (count); item++)

#define RESOLVE_BINDS(swap, copier, array, count, why)                                             \
    EACH_COPIED(resource, copier, array, count)                                                    \
    EACH_COPIED(bind, copier, resource->pBinds, resource->bindCount)                               \
    (copier)->result = resolve_whole(swap, &bind->memory, why)

static VkResult bind_resolved(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos,
                              VkFence fence) {
    WORK_ON_QUEUE(false);
    return BELOW(swap, QueueBindSparse)(handle, count, infos, fence);
}

static VkResult bind_sparse(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos,
                            VkFence fence) {
    Swap *swap = swap_of(handle);
    Copier copier = {0};
    EACH_COPIED(info, &copier, infos, count) {
        RESOLVE_BINDS(swap, &copier, info->pBufferBinds, info->bufferBindCount, PLAIN_BUFFERS_STAY);
        RESOLVE_BINDS(swap, &copier, info->pImageOpaqueBinds, info->imageOpaqueBindCount,
                      IMAGES_STAY);
        RESOLVE_BINDS(swap, &copier, info->pImageBinds, info->imageBindCount, IMAGES_STAY);
    }
    VkResult result = copier.result ?: bind_resolved(handle, count, infos, fence);
    for (Copy *copy; (copy = copier.copies); free(copy)) copier.copies = copy->next;
    return result;
}

void replace_queue_calls(Swap *swap) {
    REPLACE(swap, QueueSubmit, submit_1);
    REPLACE(swap, QueueSubmit2, submit_2);
    REPLACE(swap, QueueSubmit2KHR, submit_2);
    REPLACE(swap, QueueBindSparse, bind_sparse);
    REPLACE(swap, QueuePresentKHR, present);
    REPLACE(swap, QueueBeginDebugUtilsLabelEXT, begin_label);
    REPLACE(swap, QueueInsertDebugUtilsLabelEXT, insert_label);
    REPLACE(swap, QueueEndDebugUtilsLabelEXT, end_label);
    REPLACE(swap, QueueWaitIdle, wait_for_queue);
    REPLACE(swap, DeviceWaitIdle, wait_for_device);
}
