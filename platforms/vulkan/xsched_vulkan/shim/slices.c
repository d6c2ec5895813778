/* A held submit goes to the driver in slices, each with a turn of its own. At Level 1 a slice is a
 * whole batch. At Level 2 it is chosen by measured time, and recorded from a buffer's tape.
 *
 * The core cuts a slice only when the one before has been launched, so a queue has one at a time,
 * and nothing here needs a lock. */
#include "shim.h"

enum {
    FORCED_RANGES = 3,
    /* An untimed dispatch that fills the device so often may be long. It is then cut, which costs
     * little unless that takes a twin. */
    FILLS_WORTH_CUTS = 4,
    FILLS_WORTH_A_TWIN = 16,
};
#define WORTH_A_TWIN_NS (1600 * XS_US)
/* A CPU's workers must be woken for each slice, which would take most of a shorter one. */
#define SHORTEST_ON_A_CPU_NS (400 * XS_US)

/* A step that set state, and the bits of it that no later step has set again. */
typedef struct {
    const Step *step;
    uint64_t bits;
} State;

/* How far a submit has been cut. */
typedef struct {
    Batch *batch; /* NULL between submits */
    bool has_begun;
    uint32_t buffer;
    const Buffer *tape;
    size_t step;
    uint64_t group;
    uint64_t granule;   /* of the ranges of the present dispatch; 0 if a twin runs them */
    bool has_run_whole; /* that dispatch, since its twin could not be built after all */
} Cursor;

/* Some whole buffers of one batch, and then perhaps part of one. */
typedef struct {
    Batch *batch;
    bool starts_batch, ends_batch;
    uint32_t first_buffer, buffer_count;
    XsCommand commands[MAX_SLICE_COMMANDS];
    uint32_t command_count;
    Marker *marker;

    const Buffer *tape;
    size_t from, to;    /* its steps */
    const Step *ranged; /* a dispatch after those, of which it has a range */
    uint64_t first_group, group_count;
    size_t rest; /* after its last range, the step up to which the slice goes on; else 0 */
    bool needs_twin, skips_range, is_recorded;
    VkResult result; /* of recording it */
} Slice;

typedef struct Slicer {
    Queue *queue;
    XsOutlook outlook; /* when the slice was cut */
    Cursor at;
    Slice slice;
    VkCommandPool pool;
    State *states;
    size_t state_count, state_room;
} Slicer;

bool make_slicer(Queue *queue) {
    XS_LOCKED(&queue->device->lock);
    if (!queue->slicer && (queue->slicer = calloc(1, sizeof(Slicer)))) queue->slicer->queue = queue;
    return queue->slicer;
}

void free_slicer(Queue *queue) {
    Slicer *slicer = queue->slicer;
    if (!slicer) return;
    if (slicer->pool)
        VK(queue->device, DestroyCommandPool)(queue->device->handle, slicer->pool, NULL);
    free(slicer->states);
    free(slicer);
}

static bool cuts_under(const Device *device, XsOutlook outlook) {
    return outlook.level > 1 &&
           (device->cuts_always || (outlook.level == 2 && outlook.is_contested));
}

bool wants_cuts(Queue *queue) { return cuts_under(queue->device, xs_queue_outlook(queue->core)); }

static void count_whole(Slicer *slicer, const char *why) {
    char text[VK_MAX_EXTENSION_NAME_SIZE];
    if (strncmp(why, "vk", 2) == 0)
        snprintf(text, sizeof text, "its buffer has %s", why), why = text;
    xs_queue_count_launch(slicer->queue->core, why);
}

/* ---- Whether a dispatch runs in ranges ---- */

static const char *why_whole(const Device *device, const Step *step) {
    if (step->in_query) return "it is inside a query";
    if (step->is_indirect) return "it is an indirect dispatch";
    if (!step->pipeline) return "it uses a shader object";
    if (step->work.units < (device->cuts_always ? 2 : 2 * fewest_in_range(device)))
        return "too few work-groups";
    return why_no_ranges(step->pipeline);
}

/* Whether the dispatch is to run in ranges, for which it sets the cursor's granule. */
static bool starts_ranges(Slicer *slicer, const Step *step, uint64_t ns, uint64_t window_ns) {
    Device *device = slicer->queue->device;
    bool always = device->cuts_always;
    if (!step->is_dispatch || !cuts_under(device, slicer->outlook) ||
        (!always && ns && ns <= window_ns * 3 / 2))
        return false;
    uint64_t groups = step->work.units;
    uint64_t fills = groups / device->groups_at_once;
    if (!always && !ns && fills < FILLS_WORTH_CUTS) return false;
    bool may_build = always || slicer->outlook.may_build;
    const char *why = why_whole(device, step);
    uint64_t granule = slicer->at.granule =
        why ? 0 : own_granule(step->pipeline, step->base, step->groups);
    /* Whole rows may be too long for a slice, and a twin can cut those too. */
    bool is_coarse = granule > 1 && (always || (double)ns * granule / groups > 2 * window_ns);
    if (granule && !(is_coarse && may_build && !why_no_twin(step->pipeline, step->groups)))
        return true;
    slicer->at.granule = 0;
    why = why ?: why_no_twin(step->pipeline, step->groups) ?: may_build ? NULL : XS_ASK_FOR_LEVEL_2;
    if (why) return count_whole(slicer, ns || always ? why : ""), false;
    if (always || find_twin(step->pipeline, step->groups)) return true;
    return ns ? ns >= WORTH_A_TWIN_NS
              : fills >= FILLS_WORTH_A_TWIN && !has_any_twin(step->pipeline);
}

static uint64_t next_range_size(Slicer *slicer, const Step *step) {
    Device *device = slicer->queue->device;
    uint64_t groups = step->work.units, left = groups - slicer->at.group;
    uint64_t granule = slicer->at.granule ?: 1;
    if (!cuts_under(device, slicer->outlook) || slicer->at.has_run_whole) return left;
    uint64_t size = device->cuts_always
                        ? (groups / FORCED_RANGES / granule + 1) * granule
                        : range_size(slicer->queue, step, granule, slicer->outlook.window_ns);
    return left < size * 3 / 2 ? left : size;
}

/* ---- Choosing a slice ---- */

static void add_command(Slice *slice, XsCommand command) {
    command.follows = slice->command_count > 0;
    if (slice->command_count < MAX_SLICE_COMMANDS)
        slice->commands[slice->command_count++] = command;
}

/* No work follows a range in its slice: an old lavapipe gives its base to an indirect dispatch. */
static void end_ranges(Cursor *at) {
    at->group = 0;
    at->has_run_whole = false;
    if (++at->step == at->tape->work_end) at->step = at->tape->step_count;
}

static void choose_range(Slicer *slicer, const Step *step) {
    Slice *slice = &slicer->slice;
    Cursor *at = &slicer->at;
    slice->ranged = step;
    slice->needs_twin = !at->granule && !at->has_run_whole;
    slice->skips_range = at->has_run_whole;
    slice->first_group = at->group;
    slice->group_count = next_range_size(slicer, step);
    add_command(slice, range_command(slicer->queue->device, step, slice->group_count));
    if ((at->group += slice->group_count) == step->work.units) end_ranges(at);
}

/* A slice has a window of work, and at most half as much again. What is untimed fills one. */
static void choose_steps(Slicer *slicer) {
    Slice *slice = &slicer->slice;
    Cursor *at = &slicer->at;
    Queue *queue = slicer->queue;
    bool cuts = cuts_under(queue->device, slicer->outlook);
    uint64_t window_ns = slicer->outlook.window_ns, total_ns = 0;
    for (slice->from = at->step; at->step < at->tape->step_count; at->step++) {
        const Step *step = &at->tape->steps[at->step];
        if (!step->work.units) continue;
        uint64_t ns = xs_queue_estimate_ns(queue->core, step->work);
        bool is_full = !ns || total_ns >= window_ns || total_ns + ns > window_ns * 3 / 2 ||
                       slice->command_count == MAX_SLICE_COMMANDS || queue->device->cuts_always;
        if (cuts && slice->command_count && is_full && !step->in_query) break;
        total_ns += ns ?: window_ns;
        if (at->group || starts_ranges(slicer, step, ns, window_ns)) {
            slice->to = at->step;
            return choose_range(slicer, step);
        }
        add_command(slice, step->work);
    }
    slice->to = at->step;
}

/* A render pass may be suspended in one buffer and resumed in a later one, so whole buffers that
 * follow each other stay in one slice. */
static void choose_whole_buffers(Slicer *slicer) {
    Cursor *at = &slicer->at;
    bool cuts = cuts_under(slicer->queue->device, slicer->outlook), has_work = false;
    XsCommand whole = {0};
    for (; at->buffer < at->batch->buffer_count; at->buffer++) {
        VkCommandBuffer handle = at->batch->buffers[at->buffer].commandBuffer;
        const Buffer *buffer = find_buffer(handle);
        if (cuts && buffer && !buffer->why_whole && buffer->work_end) {
            if (!has_work) at->tape = buffer;
            break;
        }
        add_whole(&whole, handle);
        has_work |= !buffer || buffer->why_whole;
        if (cuts && buffer && buffer->why_whole) count_whole(slicer, buffer->why_whole);
    }
    if (!at->tape) add_command(&slicer->slice, whole);
    if (at->tape) slicer->state_count = 0;
}

static void choose_slice(Slicer *slicer) {
    Slice *slice = &slicer->slice;
    Cursor *at = &slicer->at;
    slice->batch = at->batch;
    slice->starts_batch = !at->has_begun;
    slice->first_buffer = at->buffer;
    slice->command_count = 0;
    slice->ranged = NULL;
    at->has_begun = true;
    if (!at->tape) choose_whole_buffers(slicer);
    slice->buffer_count = at->buffer - slice->first_buffer + !!at->tape;
    if ((slice->tape = at->tape)) choose_steps(slicer);
    if (!slice->command_count) add_command(slice, (XsCommand){0});
    /* If all of a buffer fits, the program's own will do. */
    slice->is_recorded =
        !at->tape || (!slice->ranged && slice->to - slice->from == at->tape->step_count);
    if (!slice->is_recorded) xs_queue_count_launch(slicer->queue->core, NULL);
    /* What follows a dispatch's last range, if it is no work, goes with that. */
    slice->rest = slice->ranged && !at->group ? at->step : 0;
    if (at->tape && at->step == at->tape->step_count)
        *at = (Cursor){.batch = at->batch, .has_begun = true, .buffer = at->buffer + 1};
    slice->ends_batch = at->buffer == at->batch->buffer_count;
    if (slice->ends_batch) *at = (Cursor){.batch = at->batch->next};
}

/* ---- Recording it ---- */

static bool remember_state(Slicer *slicer, const Step *step) {
    size_t kept = 0;
    for (State *state = slicer->states; state < slicer->states + slicer->state_count; state++) {
        if (state->step->slot == step->slot) state->bits &= ~step->bits;
        if (state->bits) slicer->states[kept++] = *state;
    }
    slicer->state_count = kept;
    if (kept == slicer->state_room) {
        State *states = realloc(slicer->states, (2 * kept + 8) * sizeof *states);
        if (!states) return false;
        slicer->states = states;
        slicer->state_room = 2 * kept + 8;
    }
    slicer->states[slicer->state_count++] = (State){step, step->bits};
    return true;
}

static VkResult begin_recording(Slicer *slicer, Marker *marker) {
    Device *device = slicer->queue->device;
    VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO), NULL,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    slicer->queue->family};
    VkResult result = marker ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (!result && !slicer->pool)
        result = VK(device, CreateCommandPool)(device->handle, &pool, NULL, &slicer->pool);
    if (!result && !marker->buffer) {
        VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), NULL, slicer->pool,
                                           VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
        result = VK(device, AllocateCommandBuffers)(device->handle, &one, &marker->buffer);
        /* The loader does this for the program's buffers, and the layers below us count on it. */
        if (!result) *(void **)marker->buffer = *(void **)device->handle;
    }
    VkCommandBufferBeginInfo once = {TYPE(COMMAND_BUFFER_BEGIN_INFO), NULL,
                                     VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    return result ?: VK(device, BeginCommandBuffer)(marker->buffer, &once);
}

static bool replay_steps(Slicer *slicer, VkCommandBuffer buffer, const Step *step,
                         const Step *end) {
    for (; step < end; step++) {
        if (step->bits && !remember_state(slicer, step)) return false;
        step->record.replay(step->record.arguments, buffer);
    }
    return true;
}

static VkResult record_slice(Slicer *slicer, VkPipeline twin) {
    Device *device = slicer->queue->device;
    Slice *slice = &slicer->slice;
    VkResult result = begin_recording(slicer, slice->marker);
    if (result) return result;
    VkCommandBuffer buffer = slice->marker->buffer;
    const Step *steps = slice->tape->steps, *ranged = slice->ranged;
    for (const State *state = slicer->states; state < slicer->states + slicer->state_count; state++)
        state->step->record.replay(state->step->record.arguments, buffer);
    bool is_whole = replay_steps(slicer, buffer, steps + slice->from, steps + slice->to);
    /* Had the program's pipeline run here, a lazy driver would have compiled it by now. Later, that
     * might be in the middle of an exit. */
    if (twin && XS_LOAD(slice->marker->compiling)) VK(device, CmdDispatch)(buffer, 0, 0, 0);
    if (twin) VK(device, CmdBindPipeline)(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, twin);
    if (ranged && slice->needs_twin && !twin)
        ranged->record.replay(ranged->record.arguments, buffer);
    else if (ranged && !slice->skips_range)
        dispatch_range(device, buffer, ranged, slice->first_group, slice->group_count);
    if (slice->rest) is_whole &= replay_steps(slicer, buffer, ranged + 1, steps + slice->rest);
    slice->batch->buffers[slice->first_buffer + slice->buffer_count - 1].commandBuffer = buffer;
    slice->is_recorded = true;
    return VK(device, EndCommandBuffer)(buffer)
               ?: is_whole ? VK_SUCCESS
                           : VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkPipeline twin_of(const Slice *slice) {
    const Step *step = slice->ranged;
    return step && slice->needs_twin ? find_twin(step->pipeline, step->groups) : NULL;
}

/* The driver may leave part of the compiling until the twin first runs. */
static VkPipeline compile_twin(Slicer *slicer, Held *held) {
    Slice *slice = &slicer->slice;
    XsQueue *core = slicer->queue->core;
    if (!slice->marker || !xs_compile_begin()) return NULL;
    if (held->compiled_in) end_compiling(held->compiled_in, held);
    XS_STORE(slice->marker->compiling, held);
    held->compiled_in = slice->marker;
    xs_queue_stand_aside(core, true);
    VkPipeline twin = build_twin(slice->ranged->pipeline, slice->ranged->groups);
    xs_queue_stand_aside(core, false);
    return twin;
}

/* ---- What the core calls ---- */

XsSlice cut_slice(void *argument) {
    Held *held = argument;
    Slicer *slicer = held->queue->slicer;
    Slice *slice = &slicer->slice;
    slicer->outlook = xs_queue_outlook(held->queue->core);
    if (held->queue->device->is_cpu)
        slicer->outlook.window_ns = XS_MAX(slicer->outlook.window_ns, SHORTEST_ON_A_CPU_NS);
    if (!slicer->at.batch) slicer->at = (Cursor){.batch = held->batches};
    choose_slice(slicer);
    slice->marker = take_marker(held->queue);
    slice->result = VK_SUCCESS;
    /* A twin is built at the launch, which may take its time. */
    VkPipeline twin = twin_of(slice);
    if (!slice->is_recorded && (twin || !slice->ranged || !slice->needs_twin))
        slice->result = record_slice(slicer, twin);
    return (XsSlice){slice->commands, slice->command_count, !slicer->at.batch};
}

/* For a dispatch's first range. With no twin the dispatch runs whole, and one more slice skips the
 * rest of it. */
static VkResult record_with_new_twin(Slicer *slicer, Held *held) {
    VkPipeline twin = compile_twin(slicer, held);
    slicer->at.has_run_whole = !twin && slicer->at.group;
    return record_slice(slicer, twin);
}

XsOutcome launch_slice(void *argument) {
    Held *held = argument;
    Queue *queue = held->queue;
    Device *device = queue->device;
    Slicer *slicer = queue->slicer;
    Slice *slice = &slicer->slice;
    VkResult result = XS_LOAD(device->error) ?: slice->result;
    if (!result && !slice->is_recorded) result = record_with_new_twin(slicer, held);

    Batch part = *slice->batch;
    part.buffers += slice->first_buffer;
    part.buffer_count = slice->buffer_count;
    if (!slice->starts_batch) part.wait_count = 0;
    if (!slice->ends_batch) part.signal_count = 0;
    VkFence programs = slicer->at.batch ? NULL : held->fence;
    Marker *marker = slice->marker;
    add_waits(marker, device, &part);
    if (!result) result = submit_batch(queue, &part, programs ?: marker ? marker->fence : NULL);
    use_marker(queue, marker, result, programs);
    if (result && !XS_LOAD(device->error)) {
        xs_fall_back(XS_FALLBACK_FAILED_PASS, "a held submit failed with VkResult %d", result);
        /* The program has been told that it succeeded, so nothing less says what has happened. */
        XS_STORE(device->error, VK_ERROR_DEVICE_LOST);
    }
    return (XsOutcome){result};
}

void forget_held(void *argument) {
    Held *held = argument;
    if (held->compiled_in) end_compiling(held->compiled_in, held);
    release_batches(held->batches);
}
