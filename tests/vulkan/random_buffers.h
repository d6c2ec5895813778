/* Seeded command buffers that set little state at a time, so that pieces must carry the rest. */
static const uint32_t SIZES[][3] = {{600, 1, 1}, {7, 5, 3}, {1, 9, 4}, {1, 1, 1}, {0, 3, 1}};
enum { SIZE_COUNT = sizeof SIZES / sizeof *SIZES };

static unsigned seed;
static unsigned pick(unsigned count) { return rand_r(&seed) / 7 % count; }
static unsigned any_source(void) { return REGIONS / 2 + pick(REGIONS / 2); }

static void set_sources(VkCommandBuffer buffer, int way, bool both) {
    VkDescriptorBufferInfo regions[] = {region(any_source()), region(any_source())};
    if (way == BOUND || is_plain) {
        vkCmdBindDescriptorSets(buffer, COMPUTE, layouts[way], 1, 1, &sources[pick(REGIONS / 2)], 0,
                                NULL);
    } else if (pick(2)) {
        FIND(vkCmdPushDescriptorSetWithTemplateKHR)(buffer, template, layouts[way], 1, regions);
    } else {
        VkWriteDescriptorSet writes[2];
        for (unsigned i = 0; i < 2;
             i++) /* A driver must not look at the pointers of other types. */
            writes[i] = (VkWriteDescriptorSet){
                TYPE(WRITE_DESCRIPTOR_SET),        .dstBinding = i, 0,           1,
                VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, (void *)8,       &regions[i], (void *)8};
        FIND(vkCmdPushDescriptorSetKHR)(buffer, COMPUTE, layouts[way], 1, 1 + both,
                                        writes + (both ? 0 : pick(2)));
    }
}

static void dispatch_any(VkCommandBuffer buffer, int way) {
    unsigned size = pick(SIZE_COUNT), kind = pick(6);
    const uint32_t *groups = SIZES[size];
    if (kind == 0)
        vkCmdDispatchIndirect(buffer, data, COUNTS_AT + 12 * size);
    else if (kind == 1 && way == PUSHED)
        vkCmdDispatchBase(buffer, pick(5), pick(3), pick(2), groups[0], groups[1], groups[2]);
    else
        vkCmdDispatch(buffer, groups[0], groups[1], groups[2]);
    if (kind != 1) return;
    /* Lavapipe 22.3 keeps a base for indirect dispatches, until a direct one. */
    barrier(buffer);
    vkCmdDispatch(buffer, 0, 1, 1);
}

static void transfer_any(VkCommandBuffer buffer) {
    VkDeviceSize from = pick(REGIONS / 2) * BYTES, to = any_source() * BYTES,
                 size = 4 + 4 * pick(2000);
    VkBufferCopy2 part = {TYPE(BUFFER_COPY_2), NULL, from, to, size};
    switch (pick(4)) {
    case 0: vkCmdFillBuffer(buffer, data, to, size, pick(1000)); break;
    case 1: vkCmdUpdateBuffer(buffer, data, to, 8, (uint32_t[]){pick(1000), pick(1000)}); break;
    case 2: vkCmdCopyBuffer(buffer, data, data, 1, &(VkBufferCopy){from, to, size}); break;
    default:
        vkCmdCopyBuffer2(
            buffer, &(VkCopyBufferInfo2){TYPE(COPY_BUFFER_INFO_2), NULL, data, data, 1, &part});
    }
}

static void barrier_any(VkCommandBuffer buffer) {
    VkMemoryBarrier2 all = {TYPE(MEMORY_BARRIER_2),
                            NULL,
                            ALL_COMMANDS,
                            VK_ACCESS_MEMORY_WRITE_BIT,
                            ALL_COMMANDS | VK_PIPELINE_STAGE_HOST_BIT,
                            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    if (pick(2)) return barrier(buffer);
    vkCmdPipelineBarrier2(
        buffer, &(VkDependencyInfo){TYPE(DEPENDENCY_INFO), .memoryBarrierCount = 1, &all});
}

static VkCommandBuffer random_buffer(VkCommandBufferLevel level) {
    VkCommandBuffer buffer = begin_as(level, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
    int way = -1;
    for (int left = pick(30); left--;) {
        unsigned act = pick(12), pipeline = pick(PIPELINES), word = pick(3);
        if (way < 0 || act == 0) {
            vkCmdBindPipeline(buffer, COMPUTE, pipelines[pipeline]);
            if (way < 0) {
                bind_target(buffer, layouts[pipeline % 2], pick(REGIONS / 2));
                vkCmdPushConstants(buffer, layouts[pipeline % 2], STAGE, 0, 16,
                                   (uint32_t[]){pick(99), 2, 3, 4});
            }
            if (way != (int)pipeline % 2) set_sources(buffer, way = pipeline % 2, true);
        } else if (act == 1) {
            bind_target(buffer, layouts[way], pick(REGIONS / 2));
        } else if (act < 4) {
            set_sources(buffer, way, false);
        } else if (act < 6) {
            vkCmdPushConstants(buffer, layouts[way], STAGE, 4 * word, 4 + 4 * pick(3 - word),
                               (uint32_t[]){pick(99), pick(99), pick(99)});
        } else if (act == 6 && level == VK_COMMAND_BUFFER_LEVEL_PRIMARY) {
            VkCommandBuffer inner = random_buffer(VK_COMMAND_BUFFER_LEVEL_SECONDARY);
            vkCmdExecuteCommands(buffer, 1 + pick(2), (VkCommandBuffer[]){inner, inner});
            way = -1;
        } else {
            act == 7 ? transfer_any(buffer) : dispatch_any(buffer, way);
            barrier_any(buffer);
        }
    }
    OK(vkEndCommandBuffer(buffer));
    return buffer;
}

static void random_buffers(void) {
    memcpy(words + COUNTS_AT / 4, SIZES, sizeof SIZES);
    for (unsigned round = 0; round < (unsigned)atoi(getenv("CASES_SEEDS") ?: "12"); round++) {
        seed = round;
        VkCommandBuffer buffers[3];
        for (int i = 0; i < 3; i++) buffers[i] = random_buffer(VK_COMMAND_BUFFER_LEVEL_PRIMARY);
        for (int left = 1 + pick(3); left--;) {
            VkSubmitInfo infos[] = {
                {TYPE(SUBMIT_INFO), .commandBufferCount = pick(3), buffers},
                {TYPE(SUBMIT_INFO), .commandBufferCount = 1 + pick(2), buffers + 1}};
            OK(vkQueueSubmit(queue, 1 + pick(2), infos, NULL));
        }
        OK(vkQueueWaitIdle(queue));
    }
}
