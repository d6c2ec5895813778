/* The tenant of tenant.h, on Vulkan. Like llama.cpp, it prefers device memory that it can map. A
 * request steps one word of each page ITERATIONS times. More commands:
 *
 *   image MIB    binds an image to memory of its own
 *   stall        submits a wait for the host
 *   unstall      signals that, and waits for it
 *   copy MIB     copies so much of its memory to the host and back; answers the seconds
 */
#include "tenant.h"
#include "vulkan.h"

#include <math.h>
#include <unistd.h>

enum { STRIDE = 1024 };

static struct Block {
    VkBuffer buffer;
    VkDeviceMemory memory;
    uint64_t bytes, requests;
} blocks[MOST_BLOCKS];
static uint32_t iterations;

static Churn churn_of(unsigned number, uint32_t stride, uint32_t steps) {
    struct Block *block = &blocks[number];
    return (Churn){address_of(block->buffer), block->bytes / 4, stride, steps, getpid() + number};
}

static bool allocate_block(unsigned number, uint64_t bytes) {
    VkMemoryRequirements needs;
    struct Block *block = &blocks[number];
    *block = (struct Block){make_buffer(bytes, ANY_USE, &needs), .bytes = bytes};
    int mappable = find_type(needs.memoryTypeBits, LOCAL | VISIBLE);
    int type = mappable >= 0 ? mappable : find_type(needs.memoryTypeBits, LOCAL);
    if (!(block->memory = allocate(needs.size, type, NULL))) return free_block(number), false;
    if (mappable >= 0) OK(vkMapMemory(device, block->memory, 0, VK_WHOLE_SIZE, 0, &(void *){0}));
    OK(vkBindBufferMemory(device, block->buffer, block->memory, 0));
    VkCommandBuffer commands = begin();
    churn(commands, churn_of(number, 1, 0));
    run_once(commands);
    return true;
}

static void free_block(unsigned number) {
    vkDestroyBuffer(device, blocks[number].buffer, NULL);
    vkFreeMemory(device, blocks[number].memory, NULL);
}

static VkCommandBuffer record_request(void) {
    VkCommandBuffer commands = begin();
    for (unsigned i = 0; i < block_count; blocks[i++].requests++)
        churn(commands, churn_of(i, STRIDE, iterations));
    return commands;
}

static void work(void) { run_once(record_request()); }

static bool is_right(unsigned number) {
    struct Block *block = &blocks[number];
    uint32_t scale = 1, shift = 0, salt = getpid() + number;
    for (uint64_t n = 0; n < block->requests * iterations; n++)
        scale *= 1664525u, shift = shift * 1664525u + 1;
    for (uint64_t from = 0; from < block->bytes; from += WINDOW_BYTES) {
        uint64_t bytes = block->bytes - from < WINDOW_BYTES ? block->bytes - from : WINDOW_BYTES;
        look_at(block->buffer, from, bytes);
        for (uint32_t i = 0; i < bytes / 4; i++) {
            uint32_t first = (from / 4 + i) * 2654435761u + salt;
            if (seen[i] != (i % STRIDE ? first : first * scale + shift)) return false;
        }
    }
    return true;
}

static uint64_t free_bytes(void) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT)};
    vkGetPhysicalDeviceMemoryProperties2(
        physical,
        &(VkPhysicalDeviceMemoryProperties2){TYPE(PHYSICAL_DEVICE_MEMORY_PROPERTIES_2), &budget});
    return budget.heapBudget[0] - budget.heapUsage[0];
}

/* As a program would that does it by hand: into memory that it allocates for that. */
static void copy_out_and_in(uint64_t bytes) {
    VkMemoryRequirements needs;
    VkBuffer host = make_buffer(bytes, COPIES, &needs);
    VkDeviceMemory memory = allocate(needs.size, find_type(needs.memoryTypeBits, VISIBLE), NULL);
    OK(vkBindBufferMemory(device, host, memory, 0));
    for (int way = 0; way < 2; way++) {
        VkCommandBuffer commands = begin();
        for (uint64_t at = 0, i = 0; at < bytes; at += blocks[i++].bytes) {
            uint64_t part = bytes - at < blocks[i].bytes ? bytes - at : blocks[i].bytes;
            if (way == 0)
                vkCmdCopyBuffer(commands, blocks[i].buffer, host, 1, &(VkBufferCopy){0, at, part});
            if (way == 1)
                vkCmdCopyBuffer(commands, host, blocks[i].buffer, 1, &(VkBufferCopy){at, 0, part});
        }
        run_once(commands);
    }
    vkDestroyBuffer(device, host, NULL);
    vkFreeMemory(device, memory, NULL);
}

static void do_other(const char *command, double number) {
    static VkSemaphore gate;
    static uint64_t stalls;
    double began = now_s();
    if (!strcmp(command, "image")) {
        VkMemoryRequirements needs;
        VkImage image = make_image(512 * sqrt(number), &needs);
        VkDeviceMemory memory = allocate(needs.size, find_type(needs.memoryTypeBits, LOCAL), NULL);
        puts(memory && !vkBindImageMemory(device, image, memory, 0) ? "ok" : "full");
    } else if (!strcmp(command, "stall")) {
        VkSemaphoreTypeCreateInfo kind = {TYPE(SEMAPHORE_TYPE_CREATE_INFO), NULL,
                                          VK_SEMAPHORE_TYPE_TIMELINE};
        VkSemaphoreCreateInfo timeline = {TYPE(SEMAPHORE_CREATE_INFO), &kind};
        if (!stalls++) OK(vkCreateSemaphore(device, &timeline, NULL, &gate));
        VkTimelineSemaphoreSubmitInfo value = {TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO), NULL, 1,
                                               &stalls};
        VkSubmitInfo info = {TYPE(SUBMIT_INFO), &value, 1, &gate,
                             &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}};
        OK(vkQueueSubmit(queues[0], 1, &info, fence));
        puts("ok");
    } else if (!strcmp(command, "unstall")) {
        OK(vkSignalSemaphore(
            device, &(VkSemaphoreSignalInfo){TYPE(SEMAPHORE_SIGNAL_INFO), NULL, gate, stalls}));
        await_fence(), puts("ok");
    } else {
        CHECK(!strcmp(command, "copy"));
        copy_out_and_in(number * (1 << 20));
        printf("%f\n", now_s() - began);
    }
}

int main(void) {
    iterations = atoi(getenv("ITERATIONS") ?: "1");
    open_device();
    serve();
    close_device();
}
