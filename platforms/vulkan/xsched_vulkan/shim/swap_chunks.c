/* An allocation that can move is backed by chunks, each an allocation of the driver's. */
#include "swap.h"

/* So that a buffer can cover all of a last chunk, whatever the driver rounds buffers up to. */
#define PAGE_BYTES 4096ull

VkResult allocate_like(Swap *swap, const Allocation *allocation, VkDeviceSize bytes, uint32_t type,
                       VkDeviceMemory *made) {
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), NULL, bytes, type};
    VkMemoryAllocateFlagsInfo flags = allocation->flags;
    VkMemoryPriorityAllocateInfoEXT priority = allocation->priority;
    if (flags.sType) flags.pNext = info.pNext, info.pNext = &flags;
    if (priority.sType) priority.pNext = info.pNext, info.pNext = &priority;
    VkResult result = BELOW(swap, AllocateMemory)(swap->handle, &info, NULL, made);
    if (result) *made = NULL;
    return result;
}

VkResult allocate_for_chunk(Swap *swap, const Allocation *allocation, Chunk *chunk, Place place,
                            VkDeviceMemory *made) {
    VkDeviceSize bytes = (chunk_bytes(allocation, chunk) + PAGE_BYTES - 1) & -PAGE_BYTES;
    uint32_t type = place == ON_HOST ? swap->host_type : allocation->type;
    return allocate_like(swap, allocation, bytes, type, made);
}

static void count_chunk(Swap *swap, const Allocation *allocation, const Chunk *chunk, int sign) {
    XsHoldings *holdings = &swap->holdings;
    uint64_t change = sign * chunk_bytes(allocation, chunk);
    if (chunk->place == FIXED) {
        holdings->staying[allocation->why_whole].bytes += change;
        return;
    }
    holdings->movable += change;
    if (chunk->place != ON_DEVICE) holdings->out += change;
}

void count_allocation(Swap *swap, Allocation *allocation, int sign) {
    EACH_CHUNK(chunk, allocation) count_chunk(swap, allocation, chunk, sign);
    if (!allocation->chunk_count && swap->device->counted_types >> allocation->type & 1)
        swap->holdings.staying[allocation->why_whole].bytes += sign * allocation->size;
}

void place_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, Place place,
                 VkDeviceMemory real) {
    if (chunk->real) BELOW(swap, FreeMemory)(swap->handle, chunk->real, NULL);
    count_chunk(swap, allocation, chunk, -1);
    chunk->place = place;
    chunk->real = real;
    count_chunk(swap, allocation, chunk, 1);
}

VkResult back_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, Place place) {
    VkDeviceMemory real;
    VkResult result = allocate_for_chunk(swap, allocation, chunk, place, &real);
    if (!result) place_chunk(swap, allocation, chunk, place, real);
    return result;
}

VkResult make_whole(Swap *swap, Allocation *allocation, Staying why) {
    EACH_CHUNK(chunk, allocation) {
        if (!chunk->has_contents) place_chunk(swap, allocation, chunk, NOWHERE, NULL);
    }
    allocation->why_whole = why;
    VkResult result =
        allocate_like(swap, allocation, allocation->size, allocation->type, &allocation->whole);
    EACH_CHUNK(chunk, allocation) {
        if (!result && !chunk->has_contents) place_chunk(swap, allocation, chunk, FIXED, NULL);
    }
    return result;
}

void free_allocation(Swap *swap, Allocation *allocation) {
    EACH_CHUNK(chunk, allocation) {
        if (chunk->real) BELOW(swap, FreeMemory)(swap->handle, chunk->real, NULL);
    }
    if (allocation->whole && allocation->whole != allocation->handle)
        BELOW(swap, FreeMemory)(swap->handle, allocation->whole, NULL);
    if (allocation->handle) BELOW(swap, FreeMemory)(swap->handle, allocation->handle, NULL);
    free(allocation);
}
