/* Level 2: chooses the next piece of a queue's first batch, by measured time, and records it. */
#include "shim.h"

enum {
    FORCED_RANGES = 3,
    FILLS_WORTH_A_GUESS =
        64, /* a dispatch that has not been timed may be long if it is this large */
    FIRST_RANGES = 256,
};
#define WORTH_A_TWIN_NS (1600 * XS_US)

/* A step that set state, and the bits of it that no later step has set again. */
typedef struct State {
    const Step *step;
    uint64_t bits;
} State;

static XsEngine *engine_of(Queue *queue) { return xs_queue_engine(queue->runner); }

bool wants_cuts(Queue *queue) {
    int level = xs_engine_level(engine_of(queue));
    if (queue->is_unscheduled || level == 1) return false;
    return queue->device->cuts_always || (level == 2 && xs_engine_contested(engine_of(queue)));
}

void add_whole(XsCommand *command, VkCommandBuffer handle) {
    const Buffer *buffer = find_buffer(handle);
    command->key = xs_key(command->key, buffer ? buffer->whole.key : 0);
    command->units += buffer ? buffer->whole.units : 1;
}

static void count_whole(Queue *queue, const char *why) {
    char text[VK_MAX_EXTENSION_NAME_SIZE];
    if (strncmp(why, "vk", 2) == 0)
        snprintf(text, sizeof text, "its buffer has %s", why), why = text;
    xs_engine_count_launch(engine_of(queue), why);
}

/* ---- Ranges of a dispatch's work-groups, which are numbered along x, then y, then z ---- */

static bool starts_ranges(Queue *queue, const Step *step, uint64_t ns, uint64_t window_ns) {
    uint64_t groups = step->work.units, fill = queue->device->groups_at_once;
    bool always = queue->device->cuts_always;
    if (!step->is_dispatch || queue->is_unscheduled || (!always && ns && ns <= window_ns * 3 / 2))
        return false;
    const char *why = step->in_query      ? "it is inside a query"
                      : step->is_indirect ? "it is an indirect dispatch"
                      : !step->pipeline   ? "it uses a shader object"
                      : groups < (always ? 2 : 2 * fill)
                          ? "too few work-groups"
                          : why_no_twin(step->pipeline, step->groups);
    if (why) return count_whole(queue, ns || always ? why : ""), false;
    if (always || find_twin(step->pipeline, step->groups)) return true;
    if (ns) return ns >= WORTH_A_TWIN_NS;
    return groups >= FILLS_WORTH_A_GUESS * fill && !has_any_twin(step->pipeline);
}

static uint64_t range_size(Queue *queue, const Step *step, uint64_t ns, uint64_t window_ns) {
    uint64_t groups = step->work.units, fill = queue->device->groups_at_once,
             done = queue->at.group;
    uint64_t size = ns ? (double)groups * window_ns / ns : groups / FIRST_RANGES;
    size = queue->device->cuts_always ? groups / FORCED_RANGES + 1 : (size / fill + 1) * fill;
    return groups - done < size * 3 / 2 || queue->is_unscheduled ? groups - done : size;
}

/* A range is a box, or up to five: the ends of a row and of a plane, whole planes, and the starts.
 */
static void dispatch_range(Device *device, VkCommandBuffer buffer, const Step *step, uint64_t first,
                           uint64_t count) {
    uint64_t row = step->groups[0], plane = row * step->groups[1];
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    VkMemoryBarrier barrier = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    for (uint64_t end = first + count; first < end;) {
        uint64_t x = first % row, y = first % plane / row, z = first / plane, left = end - first;
        uint64_t size[3] = {XS_MIN(left, row - x), 1, 1};
        if (size[0] == row) size[1] = XS_MIN(left / row, step->groups[1] - y);
        if (size[0] * size[1] == plane) size[2] = left / plane;
        /* Within one dispatch, work-groups see each other's atomic and coherent writes. */
        if (first)
            VK(device, CmdPipelineBarrier)(buffer, stage, stage, 0, 1, &barrier, 0, NULL, 0, NULL);
        VK(device, CmdDispatchBase)(buffer, step->base[0] + x, step->base[1] + y, step->base[2] + z,
                                    size[0], size[1], size[2]);
        first += size[0] * size[1] * size[2];
    }
}

/* ---- Planning ---- */

static void add_command(Piece *piece, XsCommand command) {
    command.follows = piece->command_count > 0;
    if (piece->command_count < MAX_PIECE_COMMANDS)
        piece->commands[piece->command_count++] = command;
}

/* No work follows a range in its piece: an old lavapipe gives its base to an indirect dispatch. */
static void end_ranges(Cursor *at) {
    at->group = 0;
    if (++at->step == at->tape->work_end) at->step = at->tape->step_count;
}

/* A piece has a window of work, and at most half as much again. What is untimed fills one. */
static void choose_steps(Queue *queue, Piece *piece, Cursor *at) {
    uint64_t window_ns = xs_engine_window_ns(engine_of(queue)), total_ns = 0;
    for (piece->from = at->step; at->step < at->tape->step_count; at->step++) {
        const Step *step = &at->tape->steps[at->step];
        if (!step->work.units) continue;
        uint64_t ns = xs_engine_estimate_ns(engine_of(queue), step->work);
        bool is_full = !ns || total_ns >= window_ns || total_ns + ns > window_ns * 3 / 2 ||
                       piece->command_count == MAX_PIECE_COMMANDS || queue->device->cuts_always;
        if (piece->command_count && is_full && !step->in_query && !queue->is_unscheduled) break;
        total_ns += ns ?: window_ns;
        if (!at->group && !starts_ranges(queue, step, ns, window_ns)) {
            add_command(piece, step->work);
            continue;
        }
        piece->ranged = step;
        piece->first_group = at->group;
        piece->group_count = range_size(queue, step, ns, window_ns);
        add_command(piece, (XsCommand){step->work.key, piece->group_count});
        if ((at->group += piece->group_count) == step->work.units) end_ranges(at);
        break;
    }
    piece->to = at->step;
}

/* A render pass may be suspended in one buffer and resumed in a later one, so whole buffers that
 * follow each other stay in one piece. */
static void choose_whole_buffers(Queue *queue, Piece *piece, Cursor *at) {
    const Batch *batch = queue->first;
    bool cuts = wants_cuts(queue), has_work = false;
    XsCommand whole = {0};
    for (; at->buffer < batch->buffer_count; at->buffer++) {
        const Buffer *buffer = find_buffer(batch->buffers[at->buffer]);
        if (cuts && buffer && !buffer->why_whole && buffer->work_end) {
            if (!has_work) at->tape = buffer;
            break;
        }
        add_whole(&whole, batch->buffers[at->buffer]);
        has_work |= !buffer || buffer->why_whole;
        if (cuts && buffer && buffer->why_whole) count_whole(queue, buffer->why_whole);
    }
    if (!at->tape) add_command(piece, whole);
    if (at->tape) queue->state_count = 0;
}

static void finish_plan(Queue *queue) {
    Piece *piece = &queue->piece;
    Cursor *at = &queue->at;
    if (at->tape && at->step == at->tape->step_count) *at = (Cursor){true, at->buffer + 1};
    piece->is_last = at->buffer == queue->first->buffer_count;
}

void plan_piece(Queue *queue) {
    Piece *piece = &queue->piece;
    Cursor *at = &queue->at;
    piece->is_first = !at->has_begun;
    piece->first_buffer = at->buffer;
    piece->command_count = 0;
    piece->ranged = NULL;
    at->has_begun = true;
    if (!at->tape) choose_whole_buffers(queue, piece, at);
    piece->buffer_count = at->buffer - piece->first_buffer + !!at->tape;
    if ((piece->tape = at->tape)) choose_steps(queue, piece, at);
    /* If all of a buffer fits, the program's own will do. */
    piece->is_recorded =
        !at->tape || (!piece->ranged && piece->to - piece->from == at->tape->step_count);
    if (!piece->is_recorded) xs_engine_count_launch(engine_of(queue), NULL);
    finish_plan(queue);
}

/* ---- Recording ---- */

static bool remember_state(Queue *queue, const Step *step) {
    size_t kept = 0;
    for (State *state = queue->states; state < queue->states + queue->state_count; state++) {
        if (state->step->slot == step->slot) state->bits &= ~step->bits;
        if (state->bits) queue->states[kept++] = *state;
    }
    queue->state_count = kept;
    if (kept == queue->state_room) {
        State *states = realloc(queue->states, (2 * kept + 8) * sizeof *states);
        if (!states) return false;
        queue->states = states;
        queue->state_room = 2 * kept + 8;
    }
    queue->states[queue->state_count++] = (State){step, step->bits};
    return true;
}

static VkResult begin_recording(Queue *queue, Flight *flight) {
    Device *device = queue->device;
    VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO), NULL,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queue->family};
    VkResult result = flight ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (!result && !queue->pool)
        result = VK(device, CreateCommandPool)(device->handle, &pool, NULL, &queue->pool);
    if (!result && !flight->buffer) {
        VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), NULL, queue->pool,
                                           VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
        result = VK(device, AllocateCommandBuffers)(device->handle, &one, &flight->buffer);
        /* The loader does this for the program's buffers, and the layers below us count on it. */
        if (!result) *(void **)flight->buffer = *(void **)device->handle;
    }
    VkCommandBufferBeginInfo once = {TYPE(COMMAND_BUFFER_BEGIN_INFO), NULL,
                                     VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return result ?: VK(device, BeginCommandBuffer)(flight->buffer, &once);
}

/* While it compiles the queue holds nobody back. If that fails, the dispatch runs whole. */
static VkPipeline build_or_give_up(Queue *queue, Piece *piece) {
    const Step *step = piece->ranged;
    xs_engine_set_blocked(engine_of(queue), true);
    VkPipeline twin = build_twin(step->pipeline, step->groups);
    xs_engine_set_blocked(engine_of(queue), false);
    if (twin) return twin;
    piece->ranged = NULL;
    if (queue->at.group) end_ranges(&queue->at), piece->to = queue->at.step, finish_plan(queue);
    return NULL;
}

VkResult record_piece(Queue *queue, bool may_compile) {
    Device *device = queue->device;
    Piece *piece = &queue->piece;
    if (piece->is_recorded) return VK_SUCCESS;
    VkPipeline twin =
        piece->ranged ? find_twin(piece->ranged->pipeline, piece->ranged->groups) : NULL;
    if (piece->ranged && !twin && !may_compile) return VK_SUCCESS;
    if (piece->ranged && !twin) twin = build_or_give_up(queue, piece);
    VkResult result = begin_recording(queue, piece->flight);
    if (result) return result;

    VkCommandBuffer buffer = piece->flight->buffer;
    for (const State *state = queue->states; state < queue->states + queue->state_count; state++)
        state->step->record.replay(state->step->record.arguments, buffer);
    const Step *step = piece->tape->steps + piece->from, *end = piece->tape->steps + piece->to;
    for (; step < end || step == piece->ranged; step++) {
        if (step->bits && !remember_state(queue, step)) result = VK_ERROR_OUT_OF_HOST_MEMORY;
        if (step != piece->ranged) {
            step->record.replay(step->record.arguments, buffer);
            continue;
        }
        VK(device, CmdBindPipeline)(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, twin);
        dispatch_range(device, buffer, step, piece->first_group, piece->group_count);
    }
    queue->first->buffers[piece->first_buffer + piece->buffer_count - 1] = buffer;
    piece->is_recorded = true;
    return VK(device, EndCommandBuffer)(buffer) ?: result;
}
