/* The program's command buffers are recorded as it asks, and so can always run whole. At Level 2
 * each also gets a tape: copies of its commands, from which slices are recorded if they are needed.
 */
#include "shim.h"

enum { CHUNK_BYTES = 16 << 10, FIRST_STEPS = 16 };
static const char NO_MEMORY[] = "out of memory";

typedef struct Chunk {
    struct Chunk *next;
    size_t used, size;
    max_align_t data[];
} Chunk;

typedef struct Kept {
    struct Kept *next;
    Object *object;
} Kept;

typedef struct {
    Object object;
    Buffer *buffers;
} Pool;

static XsMap buffers;

Buffer *find_buffer(VkCommandBuffer handle) { return xs_map_get(&buffers, handle); }

/* ---- Life. Vulkan lets only one thread at a time use a pool and its buffers. ---- */

static void erase_tape(Buffer *buffer) {
    for (; buffer->kept; buffer->kept = buffer->kept->next) release_object(buffer->kept->object);
    for (Chunk *chunk; (chunk = buffer->chunks); free(chunk)) buffer->chunks = chunk->next;
    buffer->step_count = buffer->work_end = buffer->open_queries = 0;
}

static void forget_buffer(Buffer *buffer) {
    if ((*buffer->link = buffer->next)) buffer->next->link = buffer->link;
    xs_map_remove(&buffers, buffer->handle);
    erase_tape(buffer);
    free(buffer->steps);
    free(buffer);
}

static void end_pool(Object *pool) {
    while (((Pool *)pool)->buffers) forget_buffer(((Pool *)pool)->buffers);
}

void follow_buffers(VkDevice handle, const VkCommandBufferAllocateInfo *info,
                    const VkCommandBuffer *made) {
    Device *device = device_of(handle);
    Pool *pool = find_object(device, POOLS, info->commandPool)
                     ?: follow_object(device, POOLS, info->commandPool, sizeof *pool);
    for (uint32_t i = 0; pool && i < info->commandBufferCount; i++) {
        Buffer *buffer = malloc(sizeof *buffer);
        if (!buffer || !xs_map_put(&buffers, made[i], buffer)) return free(buffer);
        *buffer = (Buffer){device, made[i], pool->buffers, &pool->buffers};
        if (buffer->next) buffer->next->link = &buffer->next;
        pool->buffers = buffer;
        pool->object.end = end_pool;
    }
}

void forget_buffers(uint32_t count, const VkCommandBuffer *handles) {
    for (uint32_t i = 0; i < count; i++) {
        Buffer *buffer = handles[i] ? find_buffer(handles[i]) : NULL;
        if (buffer) forget_buffer(buffer);
    }
}

void begin_buffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info) {
    Buffer *buffer = find_buffer(handle);
    if (!buffer) return;
    expect_submit(buffer->device);
    erase_tape(buffer);
    memset(buffer->magnitudes, 0, sizeof buffer->magnitudes);
    buffer->whole = (XsCommand){0};
    buffer->pipeline = NULL;
    buffer->why_whole = NULL;
    if (info->pNext) buffer->why_whole = "its buffer was begun with an extension";
    if (XS_LOAD(buffer->device->has_unseen_commands))
        buffer->why_whole = "the driver is far newer than our headers";
    if (!may_cut(buffer->device)) buffer->why_whole = "its buffer was recorded at another level";
}

/* ---- A whole buffer ---- */

static void stop_taping(Buffer *buffer, const char *why) {
    buffer->why_whole = buffer->why_whole ?: why;
}

void keep_whole(VkCommandBuffer handle, const char *why) {
    Buffer *buffer = find_buffer(handle);
    if (!buffer) return;
    stop_taping(buffer, why);
    buffer->whole.units++;
}

void note_shader(VkCommandBuffer handle, VkShaderStageFlags stage, const void *shader) {
    Buffer *buffer = find_buffer(handle);
    if (!buffer) return;
    if (stage != VK_SHADER_STAGE_COMPUTE_BIT) return stop_taping(buffer, "its buffer draws");
    buffer->whole.key = xs_key(buffer->whole.key, (uintptr_t)shader);
    buffer->bound = shader;
    buffer->pipeline = NULL;
}

void note_pipeline(VkCommandBuffer handle, VkPipelineBindPoint point, VkPipeline pipeline) {
    bool computes = point == VK_PIPELINE_BIND_POINT_COMPUTE;
    note_shader(handle, computes ? VK_SHADER_STAGE_COMPUTE_BIT : 0, pipeline);
    Buffer *buffer = tape_of(handle);
    if (buffer) buffer->pipeline = find_object(buffer->device, PIPELINES, pipeline);
}

void note_work(VkCommandBuffer handle, uint64_t units) {
    Buffer *buffer = find_buffer(handle);
    if (buffer) buffer->whole.units += units;
}

void add_whole(XsCommand *command, VkCommandBuffer handle) {
    const Buffer *buffer = find_buffer(handle);
    command->key = xs_key(command->key, buffer ? buffer->whole.key : 0);
    command->units += buffer ? buffer->whole.units : 1;
}

void note_secondaries(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer *secondaries) {
    Buffer *buffer = find_buffer(handle);
    for (uint32_t i = 0; buffer && i < count; i++) add_whole(&buffer->whole, secondaries[i]);
}

/* ---- The tape ---- */

Buffer *tape_of(VkCommandBuffer handle) {
    Buffer *buffer = find_buffer(handle);
    return buffer && !buffer->why_whole ? buffer : NULL;
}

void *allocate_on_tape(Buffer *buffer, size_t size) {
    size = (size + sizeof(max_align_t) - 1) / sizeof(max_align_t) * sizeof(max_align_t);
    Chunk *chunk = buffer->chunks;
    if (!chunk || chunk->size - chunk->used < size) {
        size_t room = XS_MAX(size, chunk ? CHUNK_BYTES : CHUNK_BYTES / 16);
        if (!(chunk = malloc(sizeof *chunk + room))) return stop_taping(buffer, NO_MEMORY), NULL;
        *chunk = (Chunk){buffer->chunks, 0, room};
        buffer->chunks = chunk;
    }
    chunk->used += size;
    return (char *)chunk->data + chunk->used - size;
}

static Step *append(Buffer *buffer, Step step) {
    if (!step.record.replay) stop_taping(buffer, "a command in its buffer has an extension");
    if (!buffer->why_whole && buffer->step_count == buffer->step_room) {
        size_t room = XS_MAX(2 * buffer->step_room, FIRST_STEPS);
        Step *steps = realloc(buffer->steps, room * sizeof step);
        if (steps) buffer->steps = steps, buffer->step_room = room;
        if (!steps) stop_taping(buffer, NO_MEMORY);
    }
    if (buffer->why_whole) return NULL;
    step.in_query |= buffer->open_queries > 0;
    if (step.work.units) buffer->work_end = buffer->step_count + 1;
    buffer->steps[buffer->step_count] = step;
    return &buffer->steps[buffer->step_count++];
}

Step *add_step(VkCommandBuffer handle, XsRecord record) {
    return append(find_buffer(handle), (Step){record});
}

static void hold_on_tape(Buffer *buffer, Object *object) {
    if (!object) return stop_taping(buffer, "its buffer uses a layout that we can't keep");
    if (buffer->kept && buffer->kept->object == object) return;
    Kept *kept = allocate_on_tape(buffer, sizeof *kept);
    if (!kept) return;
    *kept = (Kept){buffer->kept, hold_object(object)};
    buffer->kept = kept;
}

void add_state(VkCommandBuffer handle, XsRecord record, uint64_t slot, uint64_t bits,
               VkPipelineLayout layout) {
    Buffer *buffer = find_buffer(handle);
    if (layout) hold_on_tape(buffer, find_object(buffer->device, LAYOUTS, layout));
    if (!bits) stop_taping(buffer, "its buffer sets more state than we can follow");
    append(buffer, (Step){record, slot, bits});
}

/* A constant may be a loop's length, so a dispatch is timed anew if one changes about fourfold. */
void add_constants(VkCommandBuffer handle, XsRecord record, VkPipelineLayout layout,
                   VkShaderStageFlags stages, uint32_t offset, uint32_t size, const void *values) {
    Buffer *buffer = find_buffer(handle);
    uint64_t words = bits(offset / 4, size / 4);
    for (uint32_t i = 0, value; words && i < size / 4; i++) {
        memcpy(&value, (const char *)values + 4 * i, 4);
        buffer->magnitudes[offset / 4 + i] = __builtin_clz(value | 1) / 2;
    }
    add_state(handle, record, CONSTANTS_SLOT | (uint64_t)stages << 32, words, layout);
}

size_t template_size(VkCommandBuffer handle, VkDescriptorUpdateTemplate template) {
    Template *found = find_object(find_buffer(handle)->device, TEMPLATES, template);
    return found ? found->data_size : 0;
}

void add_template(VkCommandBuffer handle, XsRecord record, VkDescriptorUpdateTemplate template,
                  VkPipelineLayout layout, uint32_t set) {
    Buffer *buffer = find_buffer(handle);
    Template *found = find_object(buffer->device, TEMPLATES, template);
    if (found) hold_on_tape(buffer, &found->object);
    uint64_t slot = (PUSHED_SLOT + set) ^ VK_PIPELINE_BIND_POINT_COMPUTE << 8;
    add_state(handle, record, slot, found ? found->bindings : 0, layout);
}

static uint64_t dispatch_key(const Buffer *buffer) {
    const Layout *layout = buffer->pipeline ? layout_of(buffer->pipeline) : NULL;
    uint64_t key = (uintptr_t)buffer->bound;
    for (uint32_t i = 0; layout && i < layout->constant_words; i++)
        key = key * 31 + buffer->magnitudes[i];
    return key;
}

void add_dispatch(VkCommandBuffer handle, XsRecord record, uint32_t base_x, uint32_t base_y,
                  uint32_t base_z, uint32_t x, uint32_t y, uint32_t z) {
    Buffer *buffer = find_buffer(handle);
    append(buffer, (Step){record,
                          .work = xs_sized_command(dispatch_key(buffer), 1ull * x * y * z),
                          .is_dispatch = true,
                          .pipeline = buffer->pipeline,
                          {base_x, base_y, base_z},
                          {x, y, z}});
}

void add_indirect_dispatch(VkCommandBuffer handle, XsRecord record) {
    Buffer *buffer = find_buffer(handle);
    append(buffer, (Step){record, .work = {~dispatch_key(buffer), 1}, .is_dispatch = true,
                          .is_indirect = true});
}

void add_transfer(VkCommandBuffer handle, XsRecord record, uint64_t units) {
    append(find_buffer(handle),
           (Step){record, .work = xs_sized_command((uintptr_t)record.replay, units)});
}

void add_query(VkCommandBuffer handle, XsRecord record, int opened) {
    add_step(handle, record);
    find_buffer(handle)->open_queries += opened;
}

/* A secondary buffer inherits no state and leaves none, so its steps can stand in its place. They
 * stay its own: if it is reset, the primary can't be submitted any more. */
void add_secondaries(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer *secondaries) {
    Buffer *buffer = find_buffer(handle);
    for (uint32_t i = 0; i < count; i++) {
        const Buffer *secondary = find_buffer(secondaries[i]);
        stop_taping(buffer, secondary ? secondary->why_whole : NO_MEMORY);
        for (size_t step = 0; !buffer->why_whole && step < secondary->step_count; step++)
            append(buffer, secondary->steps[step]);
    }
}
