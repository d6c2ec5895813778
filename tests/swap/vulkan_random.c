/* Seeded random programs that allocate, bind, alias, free and work, as sub-allocators do. Prints a
 * checksum of all that each one reads back.   usage: vulkan_random FIRST_SEED COUNT
 *
 * Its choices do not depend on a driver's alignments, so that runs can be compared. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _Exit(1);              \
    } while (0)
#include "vulkan.h"

/* A block's cells are each for one thing. The largest block has a cell across two chunks. */
enum { BLOCKS = 3, MOST_CELLS = 12, CELL_BYTES = 3 << 20, STEPS = 40, IMAGE_SIDE = 64 };

typedef struct {
    VkBuffer buffer, alias;
    VkImage image;
    uint32_t bytes;
    VkCommandBuffer recorded; /* once, and submitted many times */
} Cell;

static struct Block {
    VkDeviceMemory memory;
    unsigned cell_count;
    Cell cells[MOST_CELLS];
} blocks[BLOCKS];

static unsigned seed, checksum;
static unsigned pick(unsigned count) { return rand_r(&seed) / 7 % count; }

static void add_seen(uint32_t bytes) {
    for (uint32_t i = 0; i < bytes / 4; i++) checksum = checksum * 31 + seen[i];
}

static void bind(VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    VkBindBufferMemoryInfo info = {TYPE(BIND_BUFFER_MEMORY_INFO), NULL, buffer, memory, offset};
    OK(pick(2) ? vkBindBufferMemory(device, buffer, memory, offset)
               : vkBindBufferMemory2(device, 1, &info));
}

static void fill_with_buffer(Cell *cell, VkDeviceMemory memory, VkDeviceSize offset) {
    VkMemoryRequirements needs;
    cell->bytes = pick(2) ? CELL_BYTES - 4 * pick(1000) : 1024 + 4 * pick(50000);
    cell->buffer = make_buffer(cell->bytes, ANY_USE, &needs);
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = cell->bytes, ANY_USE};
    VkMemoryRequirements2 answer = {TYPE(MEMORY_REQUIREMENTS_2)};
    vkGetDeviceBufferMemoryRequirements(
        device,
        &(VkDeviceBufferMemoryRequirements){TYPE(DEVICE_BUFFER_MEMORY_REQUIREMENTS), NULL, &info},
        &answer);
    CHECK(answer.memoryRequirements.size == needs.size && needs.size <= CELL_BYTES);
    bind(cell->buffer, memory, offset);
    if (!pick(4)) bind(cell->alias = make_buffer(cell->bytes, ANY_USE, &needs), memory, offset);
    VkCommandBuffer commands = begin();
    churn(commands, (Churn){address_of(cell->buffer), cell->bytes / 4, 1, 0, pick(1000)});
    run_once(commands);
    cell->recorded = begin();
    churn(cell->recorded, (Churn){address_of(cell->buffer), cell->bytes / 4, 7 + pick(99), 3});
    OK(vkEndCommandBuffer(cell->recorded));
}

static void fill_with_image(Cell *cell, VkDeviceMemory memory, VkDeviceSize offset) {
    cell->image = make_image(IMAGE_SIDE, &(VkMemoryRequirements){0});
    VkBindImageMemoryInfo info = {TYPE(BIND_IMAGE_MEMORY_INFO), NULL, cell->image, memory, offset};
    OK(pick(2) ? vkBindImageMemory(device, cell->image, memory, offset)
               : vkBindImageMemory2(device, 1, &info));
    VkImageSubresourceRange all = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    VkImageMemoryBarrier first = {TYPE(IMAGE_MEMORY_BARRIER),
                                  .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                  .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = cell->image, all};
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkCommandBuffer commands = begin();
    vkCmdPipelineBarrier(commands, stages, stages, 0, 0, NULL, 0, NULL, 1, &first);
    vkCmdClearColorImage(commands, cell->image, VK_IMAGE_LAYOUT_GENERAL,
                         &(VkClearColorValue){.uint32 = {pick(1000)}}, 1, &all);
    run_once(commands);
}

/* The program's own sparse buffer, whose two pages are bound the other way round. */
static void fill_with_sparse(Cell *cell, VkDeviceMemory memory, VkDeviceSize offset) {
    enum { PAGE = 1 << 16 };
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), NULL, VK_BUFFER_CREATE_SPARSE_BINDING_BIT,
                               cell->bytes = 2 * PAGE, ANY_USE};
    OK(vkCreateBuffer(device, &info, NULL, &cell->buffer));
    vkGetBufferMemoryRequirements(device, cell->buffer, &(VkMemoryRequirements){0});
    VkSparseMemoryBind pages[] = {{0, PAGE, memory, offset + PAGE}, {PAGE, PAGE, memory, offset}};
    VkBindSparseInfo binds = {TYPE(BIND_SPARSE_INFO), .bufferBindCount = 1,
                              &(VkSparseBufferMemoryBindInfo){cell->buffer, 2, pages}};
    OK(vkQueueBindSparse(queues[0], 1, &binds, fence));
    await_fence();
    VkCommandBuffer commands = begin();
    churn(commands, (Churn){address_of(cell->buffer), cell->bytes / 4, 1, 0, pick(1000)});
    run_once(commands);
}

static void read_and_empty(Cell *cell) {
    if (cell->buffer) look_at(cell->alias ?: cell->buffer, 0, cell->bytes), add_seen(cell->bytes);
    if (cell->image) {
        VkBufferImageCopy all = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                                 .imageExtent = {IMAGE_SIDE, IMAGE_SIDE, 1}};
        VkCommandBuffer commands = begin();
        vkCmdCopyImageToBuffer(commands, cell->image, VK_IMAGE_LAYOUT_GENERAL, window, 1, &all);
        run_once(commands);
        add_seen(4 * IMAGE_SIDE * IMAGE_SIDE);
    }
    vkFreeCommandBuffers(device, pool, 1, &cell->recorded);
    vkDestroyBuffer(device, cell->buffer, NULL);
    vkDestroyBuffer(device, cell->alias, NULL);
    vkDestroyImage(device, cell->image, NULL);
    *cell = (Cell){0};
}

static void free_block(struct Block *block) {
    for (unsigned i = 0; i < block->cell_count; i++) read_and_empty(&block->cells[i]);
    vkFreeMemory(device, block->memory, NULL);
    *block = (struct Block){0};
}

/* It is bound, and gone again, before any work has used it. Its memory may go first. */
static void make_and_drop_a_buffer(void) {
    VkMemoryRequirements needs;
    VkBuffer buffer = make_buffer(1 << 16, ANY_USE, &needs);
    VkMemoryDedicatedAllocateInfo sole = {TYPE(MEMORY_DEDICATED_ALLOCATE_INFO), .buffer = buffer};
    VkDeviceMemory memory = allocate(needs.size, find_type(~0u, pick(2) ? LOCAL : VISIBLE), &sole);
    bind(buffer, memory, 0);
    if (pick(2)) OK(vkQueueSubmit(queues[0], 1, &(VkSubmitInfo){TYPE(SUBMIT_INFO)}, NULL));
    if (pick(2)) vkFreeMemory(device, memory, NULL), memory = NULL;
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, memory, NULL);
}

static void take_step(void) {
    struct Block *block = &blocks[pick(BLOCKS)], *other = &blocks[pick(BLOCKS)];
    if (!block->memory) {
        block->cell_count = block == blocks ? MOST_CELLS : 1 + pick(3);
        int type = find_type(~0u, pick(6) ? LOCAL : VISIBLE);
        CHECK(block->memory = allocate(block->cell_count * CELL_BYTES, type, NULL));
    }
    unsigned place = block->cell_count - 1 - pick(block->cell_count < 4 ? block->cell_count : 4);
    Cell *cell = &block->cells[place], *source = &other->cells[pick(other->cell_count ?: 1)];
    unsigned act = pick(20);
    if (!cell->buffer && !cell->image) {
        bool is_own_sparse = act == 1 && getenv("OWN_SPARSE");
        (act == 0        ? fill_with_image
         : is_own_sparse ? fill_with_sparse
                         : fill_with_buffer)(cell, block->memory, place * CELL_BYTES);
    } else if (act == 0) {
        free_block(block);
    } else if (act < 4) {
        read_and_empty(cell);
    } else if (act < 6) {
        make_and_drop_a_buffer();
    } else if (act < 12 && cell->buffer && source->buffer && source != cell) {
        VkCommandBuffer commands = begin();
        vkCmdCopyBuffer(commands, source->buffer, cell->buffer, 1,
                        &(VkBufferCopy){4 * pick(99), 0, 512});
        run_once(commands);
    } else if (cell->recorded) {
        submit_and_wait(queues[pick(2)], cell->recorded);
    }
}

int main(int count, char **words) {
    CHECK(count == 3);
    open_device();
    for (unsigned number = atoi(words[1]), end = number + atoi(words[2]); number < end; number++) {
        seed = number, checksum = 0;
        for (int step = 0; step < STEPS; step++) take_step();
        for (int i = 0; i < BLOCKS; i++) free_block(&blocks[i]);
        printf("seed %u: %08x\n", number, checksum);
    }
    close_device();
}
