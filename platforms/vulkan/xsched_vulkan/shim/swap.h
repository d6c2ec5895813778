/* What the files that swap a device's memory share. docs/swap.md gives the idea.
 *
 * They lie below the rest of the layer: their functions take the place of the driver's in the
 * device's table. So without swap, none of this is on any path. They are listed from the bottom up.
 *
 * A queue's lock comes before the swap's own. Functions need the latter, unless they say otherwise.
 */
#pragma once
#include "shim.h"

#include <sys/queue.h>

/* The driver's own function. */
#define BELOW(swap, name) ((xs_type_vk##name *)(swap)->below[xs_index_vk##name])

typedef enum { IMAGES_STAY, PLAIN_BUFFERS_STAY, MAPPABLE_STAYS, SHARED_STAYS } Staying;

typedef enum {
    NOWHERE, /* it has no contents to keep */
    ON_DEVICE,
    ON_HOST,
    FIXED /* it is a part of its allocation's `whole` */
} Place;

typedef struct {
    VkDeviceMemory real;
    Place place;
    bool has_contents; /* a buffer has been bound to it */
} Chunk;

typedef LIST_HEAD(, SparseBuffer) SparseBuffers;

/* One of the program's allocations. If it has chunks, its handle is that of a token allocation,
 * which serves for names, priorities and whatever else the program may attach to it. */
typedef struct Allocation {
    LIST_ENTRY(Allocation) others;
    VkDeviceMemory handle;
    VkDeviceMemory whole; /* in one piece, for what can't be sparse; or NULL */
    VkDeviceSize size, chunk_size;
    uint32_t type;
    VkMemoryAllocateFlagsInfo flags; /* these two have an sType if the program gave them */
    VkMemoryPriorityAllocateInfoEXT priority;
    Staying why_whole;
    SparseBuffers buffers;
    uint64_t last_binding; /* the serial of the last that names it */
    uint32_t chunk_count;
    Chunk chunks[];
} Allocation;

typedef struct SparseBuffer {
    LIST_ENTRY(SparseBuffer) neighbours, unbound;
    VkBuffer handle;
    VkDeviceSize size, offset;
    Allocation *allocation;
    uint64_t binding; /* the serial of the one that bound it; 0 until then */
} SparseBuffer;

typedef struct {
    VkQueue handle;
    uint32_t family;
    pthread_mutex_t lock; /* Vulkan lets one thread at a time use a queue */
    bool has_had_work;    /* since we last saw it idle */
    VkFence fence;
    bool is_fence_pending;
} DriverQueue;

typedef struct Swap {
    void *below[XS_FUNCTIONS];
    Device *device;
    VkDevice handle;
    XsSwap *core;
    uint32_t movable_types, mappable_types, host_type;
    VkDeviceSize chunk_size; /* the least that moves */
    VkBufferCreateFlags sparse_flags;
    bool is_forced;
    DriverQueue *binder, *copier;
    bool owns_binder;             /* otherwise the program's work may be ahead of our binds */
    bool has_unbound, is_binding; /* atomic */

    pthread_mutex_t lock;
    XsMap allocations, buffers; /* by their handles */
    LIST_HEAD(, Allocation) all;
    SparseBuffers unbound; /* the program has bound them, and we have yet to */
    STAILQ_HEAD(, Binding) bindings;
    uint64_t last_binding, last_ended_binding;
    XsHoldings holdings;
    uint64_t forced_swaps;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;

    uint32_t queue_count;
    DriverQueue queues[];
} Swap;

static inline Swap *swap_of(const void *object) { return device_of(object)->swap; }

#define EACH_DRIVER_QUEUE(queue, swap)                                                             \
    for (DriverQueue *queue = (swap)->queues; queue < (swap)->queues + (swap)->queue_count; queue++)
#define EACH_CHUNK(chunk, allocation)                                                              \
    for (Chunk *chunk = (allocation)->chunks;                                                      \
         chunk < (allocation)->chunks + (allocation)->chunk_count; chunk++)

/* ---- swap_chunks.c: where each part of an allocation is ---- */

static inline VkDeviceSize chunk_start(const Allocation *allocation, const Chunk *chunk) {
    return (chunk - allocation->chunks) * allocation->chunk_size;
}
static inline VkDeviceSize chunk_bytes(const Allocation *allocation, const Chunk *chunk) {
    return XS_MIN(allocation->chunk_size, allocation->size - chunk_start(allocation, chunk));
}

/* Allocates in the manner that the program asked for. Needs no lock. */
VkResult allocate_like(Swap *swap, const Allocation *allocation, VkDeviceSize bytes, uint32_t type,
                       VkDeviceMemory *made);
VkResult allocate_for_chunk(Swap *swap, const Allocation *allocation, Chunk *chunk, Place place,
                            VkDeviceMemory *made);
/* Frees what the chunk had. */
void place_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, Place place,
                 VkDeviceMemory real);
/* For a chunk that is nowhere. */
VkResult back_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, Place place);
/* Adds it to the holdings, or with a sign of -1 takes it out. */
void count_allocation(Swap *swap, Allocation *allocation, int sign);
/* Gives it a `whole`, which takes over the chunks that no buffer has used. */
VkResult make_whole(Swap *swap, Allocation *allocation, Staying why);
void free_allocation(Swap *swap, Allocation *allocation);

/* ---- swap_binds.c: sparse binds, which are made just before the next submit ---- */

void add_unbound(Swap *swap, SparseBuffer *buffer, Allocation *allocation, VkDeviceSize offset);
/* These take over the record, and free it once no bind in the driver names it. */
void discard_buffer(Swap *swap, SparseBuffer *buffer);
void discard_allocation(Swap *swap, Allocation *allocation);
/* False if some bind is still in the driver after so long. */
bool await_bindings(Swap *swap, uint64_t timeout_ns);
/* Without the lock: sees that what goes to this queue next finds its buffers bound. */
VkResult bind_before_work(Swap *swap, DriverQueue *queue);
/* With every queue locked and idle: points the chunk's buffers at this memory. */
VkResult rebind_chunk(Swap *swap, Allocation *allocation, Chunk *chunk, VkDeviceMemory real);

/* ---- swap_moves.c. These take the locks themselves. ---- */

extern const XsMover MOVER;
/* For XSCHED_VULKAN_SWAP=always: moves everything out and back. */
void force_swap(Swap *swap);

/* ---- swap_memory.c and swap_queues.c: the functions that replace the driver's ---- */

/* Whether sparse buffers with these needs can lie in chunks, and on the host. */
bool suits_chunks(Swap *swap, const VkMemoryRequirements *needs);
/* Without the lock: turns the program's handle into one to which anything can be bound. */
VkResult resolve_whole(Swap *swap, VkDeviceMemory *memory, Staying why);
void replace_memory_calls(Swap *swap);
void replace_queue_calls(Swap *swap);

#define REPLACE(swap, name, function)                                                              \
    if ((swap)->below[xs_index_vk##name])                                                          \
        (swap)->device->next[xs_index_vk##name] = (xs_type_vk##name *) { function }
