/* A sparse bind goes through a queue, where the program's work may be ahead of it, and may be
 * waiting for the very thread that binds. So the program's binds are gathered until its next
 * submit, and that waits for them on the device. */
#include "swap.h"

#include <sched.h>

#define LOOK_NS (1 * XS_MS)

/* One vkQueueBindSparse that may still be in the driver, and what may be freed only after it. */
typedef struct Binding {
    STAILQ_ENTRY(Binding) later;
    VkFence fence;
    VkSemaphore semaphore;
    SparseBuffers buffers;
    LIST_HEAD(, Allocation) allocations;
} Binding;

/* ---- Lists of ranges ---- */

typedef struct {
    VkSparseBufferMemoryBindInfo *buffers;
    VkSparseMemoryBind *ranges; /* one for each of those */
    uint32_t count;
} Ranges;

static bool make_ranges(Ranges *ranges, size_t most) {
    *ranges = (Ranges){malloc((most + 1) * (sizeof *ranges->buffers + sizeof *ranges->ranges))};
    if (ranges->buffers) ranges->ranges = (void *)(ranges->buffers + most);
    return ranges->buffers;
}

/* Adds the part of the buffer that lies in these bytes of its allocation, which start at `at` in
 * the driver's memory. */
static void add_range(Ranges *ranges, const SparseBuffer *buffer, VkDeviceSize start,
                      VkDeviceSize bytes, VkDeviceMemory real, VkDeviceSize at) {
    VkDeviceSize from = XS_MAX(start, buffer->offset);
    VkDeviceSize to = XS_MIN(start + bytes, buffer->offset + buffer->size);
    if (from >= to) return;
    VkSparseMemoryBind *range = &ranges->ranges[ranges->count];
    *range = (VkSparseMemoryBind){from - buffer->offset, to - from, real, at + from - start};
    ranges->buffers[ranges->count++] = (VkSparseBufferMemoryBindInfo){buffer->handle, 1, range};
}

static VkResult submit_ranges(Swap *swap, const Ranges *ranges, VkSemaphore signal, VkFence fence) {
    VkBindSparseInfo info = {TYPE(BIND_SPARSE_INFO), .bufferBindCount = ranges->count,
                             ranges->buffers, .signalSemaphoreCount = signal != NULL, &signal};
    return BELOW(swap, QueueBindSparse)(swap->binder->handle, 1, &info, fence);
}

#define EACH_CHUNK_OF(chunk, buffer)                                                               \
    EACH_CHUNK(chunk, (buffer)->allocation)                                                        \
    if (chunk_start((buffer)->allocation, chunk) < (buffer)->offset + (buffer)->size &&            \
        chunk_start((buffer)->allocation, chunk) + (buffer)->allocation->chunk_size >              \
            (buffer)->offset)

static VkResult add_buffer(Swap *swap, Ranges *ranges, const SparseBuffer *buffer) {
    Allocation *allocation = buffer->allocation;
    if (!allocation->chunk_count)
        add_range(ranges, buffer, 0, allocation->size, allocation->whole, 0);
    EACH_CHUNK_OF(chunk, buffer) {
        VkDeviceSize start = chunk_start(allocation, chunk), bytes = chunk_bytes(allocation, chunk);
        if (chunk->place == NOWHERE && back_chunk(swap, allocation, chunk, ON_HOST))
            return VK_ERROR_OUT_OF_HOST_MEMORY;
        chunk->has_contents = true;
        if (chunk->place == FIXED)
            add_range(ranges, buffer, start, bytes, allocation->whole, start);
        else
            add_range(ranges, buffer, start, bytes, chunk->real, 0);
    }
    return VK_SUCCESS;
}

VkResult rebind_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, VkDeviceMemory real) {
    SparseBuffer *buffer;
    size_t count = 0;
    LIST_FOREACH(buffer, &allocation->buffers, neighbours) count++;
    Ranges ranges;
    if (!make_ranges(&ranges, count)) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkDeviceSize start = chunk_start(allocation, chunk), bytes = chunk_bytes(allocation, chunk);
    LIST_FOREACH(buffer, &allocation->buffers, neighbours) {
        if (buffer->binding) add_range(&ranges, buffer, start, bytes, real, 0);
    }
    VkResult result = VK_SUCCESS;
    if (ranges.count)
        result = BELOW(swap, ResetFences)(swap->handle, 1, &swap->fence)
                     ?: submit_ranges(swap, &ranges, NULL, swap->fence)
                     ?: BELOW(swap, WaitForFences)(swap->handle, 1, &swap->fence, true, UINT64_MAX);
    free(ranges.buffers);
    return result;
}

/* ---- Bindings in the driver ---- */

static void destroy_buffer(Swap *swap, SparseBuffer *buffer) {
    BELOW(swap, DestroyBuffer)(swap->handle, buffer->handle, NULL);
    free(buffer);
}

static void free_binding(Swap *swap, Binding *binding) {
    for (SparseBuffer *buffer; (buffer = LIST_FIRST(&binding->buffers));) {
        LIST_REMOVE(buffer, neighbours);
        destroy_buffer(swap, buffer);
    }
    for (Allocation *allocation; (allocation = LIST_FIRST(&binding->allocations));) {
        LIST_REMOVE(allocation, others);
        free_allocation(swap, allocation);
    }
    BELOW(swap, DestroyFence)(swap->handle, binding->fence, NULL);
    BELOW(swap, DestroySemaphore)(swap->handle, binding->semaphore, NULL);
    free(binding);
}

bool await_bindings(Swap *swap, uint64_t timeout_ns) {
    for (Binding *binding; (binding = STAILQ_FIRST(&swap->bindings));) {
        if (BELOW(swap, WaitForFences)(swap->handle, 1, &binding->fence, true, timeout_ns) ==
            VK_TIMEOUT)
            return false;
        STAILQ_REMOVE_HEAD(&swap->bindings, later);
        swap->last_ended_binding++;
        free_binding(swap, binding);
    }
    __atomic_store_n(&swap->is_binding, false, __ATOMIC_RELEASE);
    return true;
}

/* NULL if it has ended. */
static Binding *find_binding(Swap *swap, uint64_t serial) {
    if (serial > swap->last_ended_binding) await_bindings(swap, 0);
    Binding *binding = serial > swap->last_ended_binding ? STAILQ_FIRST(&swap->bindings) : NULL;
    for (uint64_t at = swap->last_ended_binding + 1; at < serial; at++)
        binding = STAILQ_NEXT(binding, later);
    return binding;
}

/* Vulkan orders a bind and a submit only by a semaphore, even on one queue. */
static VkResult submit_binding(Swap *swap, Binding *binding, const Ranges *ranges) {
    VkFenceCreateInfo fence = {TYPE(FENCE_CREATE_INFO)};
    VkResult result = BELOW(swap, CreateFence)(swap->handle, &fence, NULL, &binding->fence);
    if (result || swap->owns_binder)
        return result ?: submit_ranges(swap, ranges, NULL, binding->fence);
    VkSemaphoreCreateInfo semaphore = {TYPE(SEMAPHORE_CREATE_INFO)};
    VkSubmitInfo wait = {TYPE(SUBMIT_INFO), NULL, 1, &binding->semaphore,
                         &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}};
    return BELOW(swap, CreateSemaphore)(swap->handle, &semaphore, NULL, &binding->semaphore)
               ?: submit_ranges(swap, ranges, binding->semaphore, NULL)
               ?: BELOW(swap, QueueSubmit)(swap->binder->handle, 1, &wait, binding->fence);
}

static VkResult bind_unbound(Swap *swap) {
    SparseBuffer *buffer;
    size_t most = 0;
    LIST_FOREACH(buffer, &swap->unbound, unbound) most += buffer->size / swap->chunk_size + 2;
    Ranges ranges = {0};
    Binding *binding = calloc(1, sizeof *binding);
    VkResult result = binding && make_ranges(&ranges, most) ? 0 : VK_ERROR_OUT_OF_HOST_MEMORY;
    LIST_FOREACH(buffer, &swap->unbound, unbound) {
        result = result ?: add_buffer(swap, &ranges, buffer);
    }
    result = result ?: submit_binding(swap, binding, &ranges);
    free(ranges.buffers);
    if (result && binding) free_binding(swap, binding);
    if (result) return result;
    STAILQ_INSERT_TAIL(&swap->bindings, binding, later);
    swap->last_binding++;
    for (; (buffer = LIST_FIRST(&swap->unbound));) {
        LIST_REMOVE(buffer, unbound);
        buffer->binding = buffer->allocation->last_binding = swap->last_binding;
    }
    __atomic_store_n(&swap->is_binding, true, __ATOMIC_RELEASE);
    return VK_SUCCESS;
}

static VkResult bind_if_due(Swap *swap) {
    VkResult result = VK_SUCCESS;
    pthread_mutex_lock(&swap->binder->lock);
    pthread_mutex_lock(&swap->lock);
    if (LIST_FIRST(&swap->unbound)) result = bind_unbound(swap);
    __atomic_store_n(&swap->has_unbound, result != VK_SUCCESS, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&swap->lock);
    pthread_mutex_unlock(&swap->binder->lock);
    return result;
}

VkResult bind_before_work(Swap *swap, DriverQueue *queue) {
    VkResult result = __atomic_load_n(&swap->has_unbound, __ATOMIC_ACQUIRE) ? bind_if_due(swap) : 0;
    if (result || !__atomic_load_n(&swap->is_binding, __ATOMIC_ACQUIRE)) return result;
    XS_LOCKED(&swap->lock);
    uint64_t serial = swap->last_binding;
    bool is_in_order = queue == swap->binder;
    while (!await_bindings(swap, is_in_order ? 0 : LOOK_NS) && !is_in_order &&
           swap->last_ended_binding < serial) {
        pthread_mutex_unlock(&swap->lock);
        sched_yield();
        pthread_mutex_lock(&swap->lock);
    }
    return VK_SUCCESS;
}

/* ---- Buffers and allocations come and go ---- */

void add_unbound(Swap *swap, SparseBuffer *buffer, Allocation *allocation, VkDeviceSize offset) {
    buffer->allocation = allocation;
    buffer->offset = offset;
    LIST_INSERT_HEAD(&allocation->buffers, buffer, neighbours);
    LIST_INSERT_HEAD(&swap->unbound, buffer, unbound);
    __atomic_store_n(&swap->has_unbound, true, __ATOMIC_RELEASE);
}

static void detach(SparseBuffer *buffer) {
    if (!buffer->allocation) return;
    LIST_REMOVE(buffer, neighbours);
    if (!buffer->binding) LIST_REMOVE(buffer, unbound);
    buffer->allocation = NULL;
}

void discard_buffer(Swap *swap, SparseBuffer *buffer) {
    detach(buffer);
    Binding *binding = find_binding(swap, buffer->binding);
    if (!binding) return destroy_buffer(swap, buffer);
    LIST_INSERT_HEAD(&binding->buffers, buffer, neighbours);
}

void discard_allocation(Swap *swap, Allocation *allocation) {
    while (LIST_FIRST(&allocation->buffers)) detach(LIST_FIRST(&allocation->buffers));
    Binding *binding = find_binding(swap, allocation->last_binding);
    if (!binding) return free_allocation(swap, allocation);
    LIST_INSERT_HEAD(&binding->allocations, allocation, others);
}
