/* The program's allocations and buffers. A buffer is made sparse, since only that can be bound a
 * second time, and keeps its handle and its address when it is. */
#include "swap.h"

/* VkBindMemoryStatus, which is newer than some headers. */
enum { BIND_MEMORY_STATUS = 1000545002 };
typedef struct {
    VkBaseInStructure base;
    VkResult *result;
} BindStatus;

/* ---- Allocations ---- */

/* Returns whether the chain has nothing but what allocate_like passes on, or can do without. */
static bool read_chain(Allocation *allocation, const VkBaseInStructure *item) {
    bool is_plain = true;
    for (; item; item = item->pNext) {
        if (item->sType == VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO)
            allocation->flags = *(const VkMemoryAllocateFlagsInfo *)item;
        else if (item->sType == VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT)
            allocation->priority = *(const VkMemoryPriorityAllocateInfoEXT *)item;
        else if (item->sType == VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO)
            is_plain &= !((const VkExportMemoryAllocateInfo *)item)->handleTypes;
        else
            is_plain &= item->sType == VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO;
    }
    return is_plain &&
           !(allocation->flags.flags & VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_CAPTURE_REPLAY_BIT);
}

static VkResult allocate_in_chunks(Swap *swap, Allocation *allocation) {
    VkResult result = allocate_like(swap, allocation, 1, swap->host_type, &allocation->handle);
    EACH_CHUNK(chunk, allocation) {
        if (!result) result = allocate_for_chunk(swap, allocation, chunk, ON_DEVICE, &chunk->real);
        if (!result) chunk->place = ON_DEVICE;
    }
    bool is_short = result == VK_ERROR_OUT_OF_DEVICE_MEMORY && allocation->handle;
    return is_short && xs_allocation_may_use_host() ? VK_SUCCESS : result;
}

static VkResult allocate_by_kind(Swap *swap, Allocation *allocation,
                                 const VkMemoryAllocateInfo *info) {
    const VkMemoryDedicatedAllocateInfo *sole = FIND(info->pNext, MEMORY_DEDICATED_ALLOCATE_INFO);
    bool is_for_sparse = sole && sole->buffer && xs_map_get(&swap->buffers, sole->buffer);
    bool is_dedicated = sole && (sole->image || sole->buffer) && !is_for_sparse;
    bool is_plain = read_chain(allocation, info->pNext);
    if (allocation->chunk_count && is_plain && !is_dedicated)
        return allocate_in_chunks(swap, allocation);

    allocation->chunk_count = 0;
    allocation->why_whole = !is_plain                                      ? SHARED_STAYS
                            : swap->mappable_types >> allocation->type & 1 ? MAPPABLE_STAYS
                            : sole && sole->image                          ? IMAGES_STAY
                                                                           : PLAIN_BUFFERS_STAY;
    /* Memory can't be dedicated to a sparse buffer. */
    VkDeviceMemory made;
    VkResult result =
        is_for_sparse ? allocate_like(swap, allocation, allocation->size, allocation->type, &made)
                      : BELOW(swap, AllocateMemory)(swap->handle, info, NULL, &made);
    if (!result) allocation->whole = allocation->handle = made;
    return result;
}

/* The program's allocator is never used, since we may free later than it does. */
static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *allocator, VkDeviceMemory *made) {
    Swap *swap = swap_of(device);
    uint32_t type = info->memoryTypeIndex % VK_MAX_MEMORY_TYPES;
    if (swap->movable_types >> type & 1 && info->allocationSize > swap->device->local_bytes)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    uint32_t count = swap->movable_types >> type & 1
                         ? (info->allocationSize + swap->chunk_size - 1) / swap->chunk_size
                         : 0;
    Allocation *allocation = calloc(1, sizeof *allocation + count * sizeof(Chunk));
    if (!allocation) return VK_ERROR_OUT_OF_HOST_MEMORY;
    *allocation = (Allocation){
        .size = info->allocationSize, swap->chunk_size, .type = type, .chunk_count = count};
    VkResult result = allocate_by_kind(swap, allocation, info);
    if (!result && !xs_map_put(&swap->allocations, allocation->handle, allocation))
        result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result) return free_allocation(swap, allocation), result;
    *made = allocation->handle;
    XS_LOCKED(&swap->lock);
    LIST_INSERT_HEAD(&swap->all, allocation, others);
    count_allocation(swap, allocation, 1);
    xs_swap_report(swap->core, &swap->holdings);
    return VK_SUCCESS;
}

static void free_memory(VkDevice device, VkDeviceMemory memory,
                        const VkAllocationCallbacks *allocator) {
    Swap *swap = swap_of(device);
    Allocation *allocation = memory ? xs_map_get(&swap->allocations, memory) : NULL;
    if (!allocation) return;
    xs_map_remove(&swap->allocations, memory);
    XS_LOCKED(&swap->lock);
    LIST_REMOVE(allocation, others);
    count_allocation(swap, allocation, -1);
    discard_allocation(swap, allocation);
    xs_swap_report(swap->core, &swap->holdings);
}

static VkResult try_whole(Swap *swap, Allocation *allocation, Staying why, VkDeviceMemory *whole) {
    XS_LOCKED(&swap->lock);
    VkResult result = VK_SUCCESS;
    if (!allocation->whole) {
        result = make_whole(swap, allocation, why);
        xs_swap_report(swap->core, &swap->holdings);
    }
    *whole = allocation->whole;
    return result;
}

VkResult resolve_whole(Swap *swap, VkDeviceMemory *memory, Staying why) {
    Allocation *allocation = *memory ? xs_map_get(&swap->allocations, *memory) : NULL;
    if (!allocation || !allocation->chunk_count) return VK_SUCCESS;
    /* The program's count has these bytes already, so it asks only for whatever more it takes. */
    XsAllocation more = {.memory.platform = "vulkan", .device = swap->device->key, .bytes = 1};
    VkResult result;
    do result = try_whole(swap, allocation, why, memory);
    while (xs_allocation_retry(&more, result == VK_ERROR_OUT_OF_DEVICE_MEMORY));
    return result;
}

/* ---- Buffers ---- */

/* One that can only be copied from, or only to, is all but surely for staging on the host. */
static bool may_be_sparse(const VkBufferCreateInfo *info) {
    const VkExternalMemoryBufferCreateInfo *external =
        FIND(info->pNext, EXTERNAL_MEMORY_BUFFER_CREATE_INFO);
    return !info->flags && !(external && external->handleTypes) &&
           !FIND(info->pNext, DEDICATED_ALLOCATION_BUFFER_CREATE_INFO_NV) &&
           info->usage != VK_BUFFER_USAGE_TRANSFER_SRC_BIT &&
           info->usage != VK_BUFFER_USAGE_TRANSFER_DST_BIT;
}

bool suits_chunks(Swap *swap, const VkMemoryRequirements *needs) {
    return needs->memoryTypeBits >> swap->host_type & 1 && swap->chunk_size % needs->alignment == 0;
}

static VkBuffer create_sparse(Swap *swap, VkBufferCreateInfo info) {
    VkBuffer handle;
    info.flags = swap->sparse_flags;
    if (BELOW(swap, CreateBuffer)(swap->handle, &info, NULL, &handle)) return NULL;
    VkMemoryRequirements needs;
    BELOW(swap, GetBufferMemoryRequirements)(swap->handle, handle, &needs);
    SparseBuffer *buffer = suits_chunks(swap, &needs) ? malloc(sizeof *buffer) : NULL;
    if (buffer) *buffer = (SparseBuffer){.handle = handle, .size = needs.size};
    if (buffer && xs_map_put(&swap->buffers, handle, buffer)) return handle;
    BELOW(swap, DestroyBuffer)(swap->handle, handle, NULL);
    return free(buffer), NULL;
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkBuffer *made) {
    Swap *swap = swap_of(device);
    if (may_be_sparse(info) && (*made = create_sparse(swap, *info))) return VK_SUCCESS;
    return BELOW(swap, CreateBuffer)(device, info, allocator, made);
}

static void destroy_either(VkDevice device, VkBuffer handle,
                           const VkAllocationCallbacks *allocator) {
    Swap *swap = swap_of(device);
    SparseBuffer *buffer = handle ? xs_map_get(&swap->buffers, handle) : NULL;
    if (!buffer) return BELOW(swap, DestroyBuffer)(device, handle, allocator);
    xs_map_remove(&swap->buffers, handle);
    XS_LOCKED(&swap->lock);
    discard_buffer(swap, buffer);
}

static void foresee_needs(VkDevice device, const VkDeviceBufferMemoryRequirements *asked,
                          VkMemoryRequirements2 *needs) {
    Swap *swap = swap_of(device);
    if (may_be_sparse(asked->pCreateInfo)) {
        VkBufferCreateInfo info = *asked->pCreateInfo;
        VkDeviceBufferMemoryRequirements sparse = {asked->sType, asked->pNext, &info};
        info.flags = swap->sparse_flags;
        BELOW(swap, GetDeviceBufferMemoryRequirements)(device, &sparse, needs);
        if (suits_chunks(swap, &needs->memoryRequirements)) return;
    }
    BELOW(swap, GetDeviceBufferMemoryRequirements)(device, asked, needs);
}

/* ---- Binding ---- */

static bool bind_if_sparse(Swap *swap, VkBuffer handle, VkDeviceMemory memory,
                           VkDeviceSize offset) {
    SparseBuffer *buffer = xs_map_get(&swap->buffers, handle);
    Allocation *allocation = buffer ? xs_map_get(&swap->allocations, memory) : NULL;
    if (!allocation) return false;
    XS_LOCKED(&swap->lock);
    add_unbound(swap, buffer, allocation, offset);
    return true;
}

static VkResult bind_buffer(VkDevice device, VkBuffer buffer, VkDeviceMemory memory,
                            VkDeviceSize offset) {
    Swap *swap = swap_of(device);
    if (bind_if_sparse(swap, buffer, memory, offset)) return VK_SUCCESS;
    return resolve_whole(swap, &memory, PLAIN_BUFFERS_STAY)
               ?: BELOW(swap, BindBufferMemory)(device, buffer, memory, offset);
}

static VkResult bind_buffers(VkDevice device, uint32_t count, const VkBindBufferMemoryInfo *infos) {
    Swap *swap = swap_of(device);
    VkResult first_failure = VK_SUCCESS;
    for (uint32_t i = 0; i < count; i++) {
        VkBindBufferMemoryInfo info = infos[i];
        VkResult result = VK_SUCCESS;
        if (!bind_if_sparse(swap, info.buffer, info.memory, info.memoryOffset))
            result = resolve_whole(swap, &info.memory, PLAIN_BUFFERS_STAY)
                         ?: BELOW(swap, BindBufferMemory2)(device, 1, &info);
        const BindStatus *status = find_in_chain(info.pNext, (VkStructureType)BIND_MEMORY_STATUS);
        if (status) *status->result = result;
        first_failure = first_failure ?: result;
    }
    return first_failure;
}

static VkResult bind_image(VkDevice device, VkImage image, VkDeviceMemory memory,
                           VkDeviceSize offset) {
    Swap *swap = swap_of(device);
    return resolve_whole(swap, &memory, IMAGES_STAY)
               ?: BELOW(swap, BindImageMemory)(device, image, memory, offset);
}

/* The body of a function that takes `count` and `infos`. Its call takes `resolved` for those. */
#define BIND_RESOLVED(call)                                                                        \
    Swap *swap = swap_of(device);                                                                  \
    __typeof__(((void)0, *infos)) *resolved = malloc((count + 1ull) * sizeof *infos);              \
    VkResult result = resolved ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;                         \
    for (uint32_t i = 0; i < count && !result; i++) {                                              \
        resolved[i] = infos[i];                                                                    \
        result = resolve_whole(swap, &resolved[i].memory, IMAGES_STAY);                            \
    }                                                                                              \
    result = result ?: (call);                                                                     \
    free(resolved);                                                                                \
    return result

static VkResult bind_images(VkDevice device, uint32_t count, const VkBindImageMemoryInfo *infos) {
    BIND_RESOLVED(BELOW(swap, BindImageMemory2)(device, count, resolved));
}

#ifdef VK_KHR_video_queue
static VkResult bind_video(VkDevice device, VkVideoSessionKHR session, uint32_t count,
                           const VkBindVideoSessionMemoryInfoKHR *infos) {
    BIND_RESOLVED(BELOW(swap, BindVideoSessionMemoryKHR)(device, session, count, resolved));
}
#endif

void replace_memory_calls(Swap *swap) {
    REPLACE(swap, AllocateMemory, allocate_memory);
    REPLACE(swap, FreeMemory, free_memory);
    REPLACE(swap, CreateBuffer, create_buffer);
    REPLACE(swap, DestroyBuffer, destroy_either);
    REPLACE(swap, GetDeviceBufferMemoryRequirements, foresee_needs);
    REPLACE(swap, GetDeviceBufferMemoryRequirementsKHR, foresee_needs);
    REPLACE(swap, BindBufferMemory, bind_buffer);
    REPLACE(swap, BindBufferMemory2, bind_buffers);
    REPLACE(swap, BindBufferMemory2KHR, bind_buffers);
    REPLACE(swap, BindImageMemory, bind_image);
    REPLACE(swap, BindImageMemory2, bind_images);
    REPLACE(swap, BindImageMemory2KHR, bind_images);
#ifdef VK_KHR_video_queue
    REPLACE(swap, BindVideoSessionMemoryKHR, bind_video);
#endif
}
