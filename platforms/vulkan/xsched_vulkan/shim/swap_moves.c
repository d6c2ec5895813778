/* Moves chunks between the device and the host. A chunk's buffers are bound to its copy before the
 * original is freed, so at every moment they hold what the program left in them. */
#include "swap.h"

#include <sys/mman.h>
#include <time.h>

/* The core has let its queues' work end, so this is for work that it does not schedule. */
#define PATIENCE_S 1
#define PATIENCE_NS (PATIENCE_S * 1000 * XS_MS)
enum { GARBAGE = 0x5ca1ab1e };
/* MADV_POPULATE_WRITE, which is newer than some headers. */
enum { POPULATE = 23 };

/* ---- Having the device to ourselves ---- */

static void unlock_all(Swap *swap, DriverQueue *end) {
    for (DriverQueue *queue = swap->queues; queue < end; queue++)
        pthread_mutex_unlock(&queue->lock);
}

static bool lock_all(Swap *swap) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += PATIENCE_S;
    EACH_DRIVER_QUEUE(queue, swap) {
        if (pthread_mutex_timedlock(&queue->lock, &until)) return unlock_all(swap, queue), false;
    }
    pthread_mutex_lock(&swap->lock);
    return true;
}

static void report_and_unlock(Swap *swap) {
    xs_swap_report(swap->core, &swap->holdings);
    pthread_mutex_unlock(&swap->lock);
    unlock_all(swap, swap->queues + swap->queue_count);
}

static bool await_queue(Swap *swap, DriverQueue *queue) {
    VkFenceCreateInfo info = {TYPE(FENCE_CREATE_INFO)};
    while (queue->is_fence_pending || queue->has_had_work) {
        if (!queue->fence && BELOW(swap, CreateFence)(swap->handle, &info, NULL, &queue->fence))
            return false;
        if (!queue->is_fence_pending) {
            if (BELOW(swap, QueueSubmit)(queue->handle, 0, NULL, queue->fence)) return false;
            queue->has_had_work = false;
            queue->is_fence_pending = true;
        }
        if (BELOW(swap, WaitForFences)(swap->handle, 1, &queue->fence, true, PATIENCE_NS) ||
            BELOW(swap, ResetFences)(swap->handle, 1, &queue->fence))
            return false;
        queue->is_fence_pending = false;
    }
    return true;
}

static bool await_idle_device(Swap *swap) {
    EACH_DRIVER_QUEUE(queue, swap) {
        if (!await_queue(swap, queue)) return false;
    }
    return await_bindings(swap, PATIENCE_NS);
}

/* ---- One chunk ---- */

static VkResult cover(Swap *swap, VkDeviceMemory memory, VkDeviceSize bytes, VkBuffer *made) {
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = bytes,
                               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkResult result = BELOW(swap, CreateBuffer)(swap->handle, &info, NULL, made);
    if (result) return *made = NULL, result;
    /* A layer below us may insist that it be asked. */
    BELOW(swap, GetBufferMemoryRequirements)(swap->handle, *made, &(VkMemoryRequirements){0});
    return BELOW(swap, BindBufferMemory)(swap->handle, *made, memory, 0);
}

static void add_barrier(Swap *swap) {
    VkAccessFlags writes = VK_ACCESS_MEMORY_WRITE_BIT;
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), NULL, writes, writes | VK_ACCESS_MEMORY_READ_BIT};
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    BELOW(swap, CmdPipelineBarrier)(swap->commands, stages, stages, 0, 1, &all, 0, NULL, 0, NULL);
}

/* Starts a copy, or with no `from` a fill with garbage. */
static VkResult start_transfer(Swap *swap, VkBuffer from, VkBuffer to, VkDeviceSize bytes) {
    VkCommandBufferBeginInfo once = {TYPE(COMMAND_BUFFER_BEGIN_INFO), NULL,
                                     VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    VkResult result = BELOW(swap, BeginCommandBuffer)(swap->commands, &once);
    if (result) return result;
    add_barrier(swap);
    if (from)
        BELOW(swap, CmdCopyBuffer)(swap->commands, from, to, 1, &(VkBufferCopy){.size = bytes});
    else
        BELOW(swap, CmdFillBuffer)(swap->commands, to, 0, VK_WHOLE_SIZE, GARBAGE);
    add_barrier(swap);
    VkSubmitInfo info = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, &swap->commands};
    return BELOW(swap, EndCommandBuffer)(swap->commands)
               ?: BELOW(swap, ResetFences)(swap->handle, 1, &swap->fence)
               ?: BELOW(swap, QueueSubmit)(swap->copier->handle, 1, &info, swap->fence);
}

static VkResult await_transfer(Swap *swap) {
    return BELOW(swap, WaitForFences)(swap->handle, 1, &swap->fence, true, UINT64_MAX);
}

/* One chunk on its way. With no `chunk`, there is none left to move. */
typedef struct {
    Allocation *allocation;
    Chunk *chunk;
    VkDeviceMemory copy; /* NULL if there was no room for it */
} Move;

/* A driver that gets the host's pages only as they are touched would stop the copy for each. */
static void populate(Swap *swap, VkDeviceMemory memory, VkDeviceSize bytes) {
    void *address;
    if (BELOW(swap, MapMemory)(swap->handle, memory, 0, VK_WHOLE_SIZE, 0, &address)) return;
    madvise(address, bytes, POPULATE);
    BELOW(swap, UnmapMemory)(swap->handle, memory);
}

/* Finds the next chunk that is to go to this place, and allocates its memory there. */
static Move prepare_next(Swap *swap, Move last, Place place) {
    Move next = {last.allocation, last.chunk ? last.chunk + 1 : NULL};
    for (; next.allocation; next = (Move){LIST_NEXT(next.allocation, others)}) {
        Chunk *end = next.allocation->chunks + next.allocation->chunk_count;
        for (next.chunk = next.chunk ?: next.allocation->chunks; next.chunk < end; next.chunk++) {
            if (next.chunk->place != (place == ON_HOST ? ON_DEVICE : ON_HOST)) continue;
            allocate_for_chunk(swap, next.allocation, next.chunk, place, &next.copy);
            if (next.copy && place == ON_HOST)
                populate(swap, next.copy, chunk_bytes(next.allocation, next.chunk));
            return next;
        }
    }
    return next;
}

/* Getting memory, which a driver must clear, can take longer than copying into it. So the next
 * chunk's is got meanwhile, if there is to be a `next`. */
static VkResult move_chunk(Swap *swap, Move move, Place place, Move *next) {
    VkDeviceSize bytes = chunk_bytes(move.allocation, move.chunk);
    VkBuffer from = NULL, to = NULL;
    VkResult result = cover(swap, move.chunk->real, bytes, &from)
                          ?: cover(swap, move.copy, bytes, &to)
                          ?: start_transfer(swap, from, to, bytes);
    if (!result && next) *next = prepare_next(swap, move, place);
    result = result ?: await_transfer(swap)
                    ?: rebind_chunk(swap, move.allocation, move.chunk, move.copy);
    /* A driver hands the same memory out again, which would hide a copy or a bind that is amiss. */
    if (!result && swap->is_forced && !start_transfer(swap, NULL, from, bytes))
        await_transfer(swap);
    BELOW(swap, DestroyBuffer)(swap->handle, from, NULL);
    BELOW(swap, DestroyBuffer)(swap->handle, to, NULL);
    if (!result) place_chunk(swap, move.allocation, move.chunk, place, move.copy);
    return result;
}

/* ---- All of them ---- */

#define EACH_CHUNK_IN(where, allocation, chunk, swap)                                              \
    for (Allocation *allocation = LIST_FIRST(&(swap)->all); allocation;                            \
         allocation = LIST_NEXT(allocation, others))                                               \
        EACH_CHUNK(chunk, allocation)                                                              \
    if (chunk->place == (where))

static const char BUSY[] = "its work does not end";

/* Moves whole chunks to this place, until at least so many bytes have gone or none is left. */
static const char *move_chunks(Swap *swap, Place place, uint64_t bytes) {
    if (!await_idle_device(swap)) return BUSY;
    Move move = prepare_next(swap, (Move){LIST_FIRST(&swap->all)}, place);
    while (move.chunk) {
        if (!move.copy) return place == ON_HOST ? "the host has no room" : XS_NO_ROOM;
        bytes -= XS_MIN(bytes, chunk_bytes(move.allocation, move.chunk));
        Move next = {0};
        if (move_chunk(swap, move, place, bytes ? &next : NULL)) {
            BELOW(swap, FreeMemory)(swap->handle, move.copy, NULL);
            BELOW(swap, FreeMemory)(swap->handle, next.copy, NULL);
            return "the driver fails to copy it";
        }
        move = next;
    }
    return NULL;
}

static const char *send_out(Swap *swap, uint64_t bytes) {
    XsHoldings *holdings = &swap->holdings;
    uint64_t goal = holdings->out + XS_MIN(bytes, holdings->movable - holdings->out);
    EACH_CHUNK_IN(ON_DEVICE, allocation, chunk, swap) {
        if (holdings->out < goal && !chunk->has_contents)
            place_chunk(swap, allocation, chunk, NOWHERE, NULL);
    }
    return holdings->out < goal ? move_chunks(swap, ON_HOST, goal - holdings->out) : NULL;
}

static const char *bring_in(Swap *swap) {
    uint64_t bytes = 0;
    EACH_CHUNK_IN(ON_HOST, allocation, chunk, swap) bytes += chunk_bytes(allocation, chunk);
    const char *failure = bytes ? move_chunks(swap, ON_DEVICE, bytes) : NULL;
    if (failure) return failure;
    EACH_CHUNK_IN(NOWHERE, allocation, chunk, swap) {
        if (back_chunk(swap, allocation, chunk, ON_DEVICE)) return XS_NO_ROOM;
    }
    return NULL;
}

static const char *move_out(void *swap, uint64_t bytes) {
    if (!lock_all(swap)) return BUSY;
    const char *failure = send_out(swap, bytes);
    report_and_unlock(swap);
    return failure;
}

static const char *move_in(void *swap) {
    if (!lock_all(swap)) return BUSY;
    const char *failure = bring_in(swap);
    report_and_unlock(swap);
    return failure;
}

const XsMover MOVER = {move_out, move_in, .runs_from_host = true};

void force_swap(Swap *swap) {
    if (!lock_all(swap)) return;
    const char *failure = send_out(swap, UINT64_MAX);
    swap->forced_swaps += !bring_in(swap) && !failure;
    report_and_unlock(swap);
}
