/* Level 2: runs a launch as slices of its kernel's twin.
 *
 * Where a running kernel can see the host's writes, a slice runs until we set a word. OpenCL
 * promises that only of fine-grained shared memory with atomics. AMD's and Intel's GPUs cache any
 * other. So on other GPUs each slice is given, as an argument, the part of the range that it may
 * run. */
#include "program.h"

enum { LIKELY_LOCAL_SIZE = 256, PAGE_BYTES = 4096 };
/* Each slice visits every work-group, so a bounded one is longer than a window, and not too small.
 */
#define BOUNDED_SLICE_NS (2 * XS_MS)
enum { MOST_SLICES = 128, SLICES_IF_UNTIMED = 32, FORCED_SLICES = 3 };

typedef struct {
    XsSlices slices;
    Queue *queue;
    cl_kernel twin;
    cl_uint dimensions, first_extra; /* the index of the twin's first argument of its own */
    size_t offset[3], global[3], local[3];
    uint64_t ticket;
    cl_ulong limit, step, least_step; /* in parts of WHOLE */
    Span *span;
    bool may_compile;
} Sliced;

static bool always;

bool slices_always(void) { return always; }

__attribute__((constructor)) static void read_setting(void) {
    always = choose("XSCHED_OPENCL_SLICE", "always", "auto", false);
}

/* ---- What a queue needs for them ---- */

static void CL_CALLBACK free_word(cl_mem unused, void *word) { free(word); }

static void make_stop_word(Queue *queue) {
    cl_bitfield needed = CL_DEVICE_SVM_FINE_GRAIN_BUFFER | CL_DEVICE_SVM_ATOMICS, has = 0;
    cl_bitfield flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS;
    (void)ASK(GetDeviceInfo, queue->device, CL_DEVICE_SVM_CAPABILITIES, has);
    if ((has & needed) == needed) {
        queue->stop_word = CL(SVMAlloc)(queue->context, flags, sizeof *queue->stop_word, 0);
        if (queue->stop_word) *queue->stop_word = 0;
    } else if (queue->is_cpu) {
        void *word = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
        if (word) memset(word, 0, PAGE_BYTES);
        queue->stop = CL(CreateBuffer)(queue->context, CL_MEM_USE_HOST_PTR, PAGE_BYTES, word, NULL);
        if (!queue->stop) return free(word);
        CL(SetMemObjectDestructorCallback)(queue->stop, free_word, word);
        queue->stop_word = word;
    }
}

/* Makes the queue's buffers on first use. */
static bool equip(Queue *queue) {
    XS_LOCKED(&queue->equipping);
    if (queue->claims) return true;
    if (queue->may_overtake && !queue->scratch &&
        !(queue->scratch = CL(CreateBuffer)(queue->context, 0, sizeof(cl_int), NULL, NULL)))
        return false;
    void *zeros = calloc(MAX_CLAIMS, sizeof(cl_int));
    queue->claims = CL(CreateBuffer)(queue->context, CL_MEM_COPY_HOST_PTR,
                                     MAX_CLAIMS * sizeof(cl_int), zeros, NULL);
    free(zeros);
    if (queue->claims) make_stop_word(queue);
    return queue->claims;
}

void unequip(Queue *queue) {
    for (int i = 0; i < XS_MAX_SLICES_AT_ONCE; i++) {
        struct SideQueue *side = &queue->side_queues[i];
        if (side->last) CL(ReleaseEvent)(side->last);
        if (side->handle) CL(ReleaseCommandQueue)(side->handle);
    }
    if (queue->stop)
        xs_next(clReleaseMemObject)(queue->stop);
    else if (queue->stop_word)
        CL(SVMFree)(queue->context, queue->stop_word);
    if (queue->claims) xs_next(clReleaseMemObject)(queue->claims);
    if (queue->scratch) xs_next(clReleaseMemObject)(queue->scratch);
}

/* ---- One slice ---- */

/* Moves the limit on for the next slice, by as much as should take the time of one. */
static void advance_limit(Sliced *sliced) {
    uint64_t last_ns = sliced->slices.last_ns;
    if (last_ns && !always)
        sliced->step = XS_MIN(sliced->step * BOUNDED_SLICE_NS / last_ns, 4 * sliced->step);
    sliced->step = XS_MAX(sliced->step, sliced->least_step);
    sliced->limit += sliced->step;
    if (sliced->limit + sliced->step / 2 > WHOLE) sliced->limit = WHOLE;
    sliced->slices.leaves_some = sliced->limit < WHOLE;
}

#define SET(which, value)                                                                          \
    CL(SetKernelArg)(sliced->twin, sliced->first_extra + which##_ARGUMENT, sizeof value, &value)

static cl_int enqueue_slice(Sliced *sliced, unsigned slice, cl_command_queue handle, cl_uint count,
                            const cl_event *list, cl_event *event) {
    Queue *queue = sliced->queue;
    cl_ulong ticket = sliced->ticket + slice;
    cl_uint stop = sliced->first_extra + STOP_ARGUMENT;
    bool is_shared = queue->stop_word && !queue->stop;
    if ((is_shared ? CL(SetKernelArgSVMPointer)(sliced->twin, stop, queue->stop_word)
                   : SET(STOP, queue->stop)) ||
        SET(CLAIMS, queue->claims) || SET(TICKET, ticket) || SET(LIMIT, sliced->limit))
        return CL_OUT_OF_RESOURCES;
    const size_t *local = *sliced->local ? sliced->local : NULL;
    return CL(EnqueueNDRangeKernel)(handle, sliced->twin, sliced->dimensions, sliced->offset,
                                    sliced->global, local, count, list, event);
}

static void *launch_later_slice(XsSlices *slices, unsigned slice) {
    Sliced *sliced = (Sliced *)slices;
    Queue *queue = sliced->queue;
    struct SideQueue *side = queue->side_queues;
    while (side->last && state_of(side->last) > XS_EVENT_ENDED) side++;
    if (side->last) CL(ReleaseEvent)(side->last);
    side->last = NULL;
    if (!side->handle)
        side->handle =
            CL(CreateCommandQueue)(queue->context, queue->device, queue->profiling, NULL);
    advance_limit(sliced);
    if (!side->handle || enqueue_slice(sliced, slice, side->handle, 0, NULL, &side->last))
        return side->last = NULL;
    CL(Flush)(side->handle);
    CL(RetainEvent)(side->last);
    return side->last;
}

/* Nothing rests on the device's seeing this. If it does not, the slice runs on, and is charged. */
static void stop_slices(XsSlices *slices, unsigned last_slice) {
    Sliced *sliced = (Sliced *)slices;
    uint64_t *word = sliced->queue->stop_word;
    if (word) XS_STORE(*word, sliced->ticket + last_slice);
}

static void finish(XsSlices *slices, void *last_slice) {
    Sliced *sliced = (Sliced *)slices;
    end_span(sliced->span, last_slice);
    xs_next(clReleaseKernel)(sliced->twin);
    if (sliced->may_compile) xs_compile_end();
    free(sliced);
}

/* ---- The whole launch ---- */

static void plan_steps(Sliced *sliced, uint64_t ns, uint64_t rounds) {
    sliced->least_step = XS_MAX(WHOLE / MOST_SLICES, WHOLE / rounds);
    if (always)
        sliced->least_step = sliced->step = WHOLE / FORCED_SLICES;
    else if (sliced->queue->stop_word)
        sliced->least_step = sliced->step = WHOLE;
    else
        sliced->step = ns ? WHOLE * BOUNDED_SLICE_NS / ns : WHOLE / SLICES_IF_UNTIMED;
    advance_limit(sliced);
}

/* The command whose event the program gets. On PoCL a marker waits for every earlier command,
 * whatever its wait list says, so it would not do for a launch that may overtake those. */
static cl_int enqueue_stand_in(Queue *queue, const cl_event after[2], cl_event *event) {
    if (!queue->may_overtake) return CL(EnqueueMarkerWithWaitList)(queue->handle, 2, after, event);
    cl_int zero = 0;
    return CL(EnqueueFillBuffer)(queue->handle, queue->scratch, &zero, sizeof zero, 0, sizeof zero,
                                 2, after, event);
}

/* Takes over `sliced`. False if the driver has nothing of the launch. */
static bool enqueue_sliced(Sliced *sliced, XsLaunch launch, cl_int *status) {
    cl_command_queue queue = sliced->queue->handle;
    bool wants_event = launch.event;
    launch.slices = &sliced->slices;
    if (!xs_launch_begin(&launch)) return finish(launch.slices, NULL), false;
    sliced->ticket = ++sliced->queue->launches << 32;
    cl_event after[] = {NULL, sliced->slices.exit}, *event = (cl_event *)launch.event;
    *status = enqueue_slice(sliced, 0, queue, launch.wait_count, (const cl_event *)launch.wait_list,
                            after);
    bool begun = *status == CL_SUCCESS;
    if (begun) sliced->slices.first = *after;
    if (begun) *status = enqueue_stand_in(sliced->queue, after, event);
    if (*status == CL_SUCCESS && wants_event) sliced->span = begin_span(*event, *after);
    xs_launch_end(&launch, *status);
    return begun;
}

/* How many times the launch's work-groups fill the device. */
static uint64_t count_rounds(const Queue *queue, Range range, uint64_t items) {
    uint64_t groups = range.local ? 1 : items / (always ? 1 : LIKELY_LOCAL_SIZE);
    for (cl_uint d = 0; range.local && d < range.dimensions; d++)
        groups *= range.local[d] ? (range.global[d] - 1) / range.local[d] + 1 : 0;
    return always ? groups : groups / queue->groups_at_once;
}

/* PoCL compiles a kernel on a worker, at its first launch in each size. */
static bool may_compile(const Queue *queue, Kernel *kernel, uint64_t key) {
    return queue->driver->loads_kernel_files &&
           __atomic_exchange_n(&kernel->twin_key, key, __ATOMIC_RELAXED) != key;
}

const char *launch_in_slices(const XsLaunch *launch, Kernel *kernel, Range range, cl_int *status) {
    Queue *queue = xs_queue_data(launch->queue);
    uint64_t rounds = count_rounds(queue, range, launch->command.units);
    const char *why = xs_why_no_slices(launch->queue, launch->command, rounds, always);
    if (why || (why = kernel->why_whole)) return why;
    if (!queue->takes_gates) return "its driver is held by blocking";
    if (XS_LOAD(has_unseen_arguments)) return "the program sets arguments through an extension";
    Sliced *sliced = equip(queue) ? calloc(1, sizeof *sliced) : NULL;
    why = sliced ? make_twin(kernel, queue, range, &sliced->twin) : "memory ran out";
    if (why) return free(sliced), why;
    sliced->slices = (XsSlices){launch_later_slice, stop_slices, finish};
    sliced->slices.may_wait = kernel->program->may_wait_on_groups;
    sliced->queue = queue;
    sliced->first_extra = kernel->argument_count;
    if (may_compile(queue, kernel, launch->command.key) &&
        !(sliced->may_compile = xs_compile_begin()))
        return XS_STORE(kernel->twin_key, 0), finish(&sliced->slices, NULL), "";
    plan_steps(sliced, xs_queue_estimate_ns(launch->queue, launch->command), rounds);
    size_t size = (sliced->dimensions = range.dimensions) * sizeof(size_t);
    memcpy(sliced->global, range.global, size);
    if (range.offset) memcpy(sliced->offset, range.offset, size);
    if (range.local) memcpy(sliced->local, range.local, size);
    return enqueue_sliced(sliced, *launch, status) ? NULL : "the driver refused its twin";
}
