/* Launches a kernel, whole or in passes. */
#include "program.h"

enum { FORCED_PASSES = 2, LIKELY_LOCAL_SIZE = 256, PAGE_BYTES = 4096 };

typedef struct {
    XsPasses passes;
    Queue *queue;
    cl_kernel twin;
    cl_uint dimensions, extra; /* the index of the twin's first argument of its own */
    size_t offset[3], global[3], local[3];
    uint64_t ticket;
    Span *span;
    bool is_debut;
} Guarded;

static bool always;

__attribute__((constructor)) static void read_setting(void) {
    always = choose("XSCHED_OPENCL_SLICE", "always", "auto", false);
}

static void CL_CALLBACK free_word(cl_mem unused, void *word) { free(word); }

/* Makes the queue's buffers on first use. `owed` is all zeros again after each launch. */
static bool equip(Queue *queue) {
    XS_LOCKED(&queue->equipping);
    if (queue->stop) return queue->owed;
    cl_bool is_shared = false;
    (void)ASK(GetDeviceInfo, queue->device, CL_DEVICE_HOST_UNIFIED_MEMORY, is_shared);
    void *zeros = calloc(MAX_OWED, sizeof(cl_int)), *word = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
    if (word) queue->stop_word = memset(word, 0, PAGE_BYTES);
    queue->stop = CL(CreateBuffer)(queue->context, CL_MEM_USE_HOST_PTR, PAGE_BYTES, word, NULL);
    if (!queue->stop) return free(zeros), free(word), false;
    CL(SetMemObjectDestructorCallback)(queue->stop, free_word, word);
    if (!is_shared) queue->stopper = CL(CreateCommandQueue)(queue->context, queue->device, 0, NULL);
    queue->owed = CL(CreateBuffer)(queue->context, CL_MEM_COPY_HOST_PTR, MAX_OWED * sizeof(cl_int),
                                   zeros, NULL);
    free(zeros);
    return queue->owed;
}

#define SET(which, value)                                                                          \
    CL(SetKernelArg)(guarded->twin, guarded->extra + which##_ARGUMENT, sizeof value, &value)

static cl_int enqueue_pass(Guarded *guarded, unsigned pass, cl_command_queue queue, cl_uint count,
                           const cl_event *list, cl_event *event) {
    cl_ulong ticket = guarded->ticket + pass;
    cl_int thirds = pass < guarded->passes.forced ? pass + 1 : 3;
    if (SET(STOP, guarded->queue->stop) || SET(OWED, guarded->queue->owed) || SET(TICKET, ticket) ||
        SET(THIRDS, thirds))
        return CL_OUT_OF_RESOURCES;
    const size_t *local = *guarded->local ? guarded->local : NULL;
    return CL(EnqueueNDRangeKernel)(queue, guarded->twin, guarded->dimensions, guarded->offset,
                                    guarded->global, local, count, list, event);
}

static void *launch_pass(XsPasses *passes, unsigned pass) {
    Queue *queue = ((Guarded *)passes)->queue;
    struct Lane *lane = queue->lanes;
    while (lane->last && state_of(lane->last) > XS_EVENT_ENDED) lane++;
    if (lane->last) CL(ReleaseEvent)(lane->last);
    lane->last = NULL;
    if (!lane->queue)
        lane->queue = CL(CreateCommandQueue)(queue->context, queue->device, queue->profiling, NULL);
    if (!lane->queue || enqueue_pass((Guarded *)passes, pass, lane->queue, 0, NULL, &lane->last))
        return lane->last = NULL;
    CL(Flush)(lane->queue);
    CL(RetainEvent)(lane->last);
    return lane->last;
}

/* Nothing rests on the device's seeing this. If it does not, the launch runs whole. */
static void stop_passes(XsPasses *passes, unsigned last_pass) {
    Queue *queue = ((Guarded *)passes)->queue;
    XS_STORE(*queue->stop_word, ((Guarded *)passes)->ticket + last_pass);
    if (!queue->stopper) return;
    if (!CL(EnqueueWriteBuffer)(queue->stopper, queue->stop, CL_FALSE, 0, sizeof(cl_ulong),
                                queue->stop_word, 0, NULL, NULL))
        CL(Flush)(queue->stopper);
}

static void finish(XsPasses *passes, void *last_pass) {
    Guarded *guarded = (Guarded *)passes;
    end_span(guarded->span, last_pass);
    xs_next(clReleaseKernel)(guarded->twin);
    if (guarded->is_debut) end_debut();
    free(guarded);
}

/* Takes over `guarded`. False if the driver has nothing of the launch. */
static bool enqueue_guarded(Guarded *guarded, XsLaunch launch, cl_int *status) {
    cl_command_queue queue = guarded->queue->handle;
    bool wants_event = launch.event;
    launch.passes = &guarded->passes;
    if (!equip(guarded->queue) || !xs_launch_begin(&launch))
        return finish(launch.passes, NULL), false;
    guarded->ticket = ++guarded->queue->launches << 32;
    cl_event after[] = {NULL, guarded->passes.exit}, *event = (cl_event *)launch.event;
    *status = enqueue_pass(guarded, 0, queue, launch.wait_count, (const cl_event *)launch.wait_list,
                           after);
    bool begun = *status == CL_SUCCESS;
    if (begun) guarded->passes.first = *after;
    if (begun) *status = CL(EnqueueMarkerWithWaitList)(queue, 2, after, event);
    if (*status == CL_SUCCESS && wants_event) guarded->span = begin_span(*event, *after);
    xs_launch_end(&launch, *status);
    return begun;
}

/* Returns why it is to run whole, in which case nothing has been enqueued. */
static const char *try_passes(const XsLaunch *launch, Kernel *kernel, Range range, cl_int *status) {
    Queue *queue = xs_queue_data(launch->queue);
    uint64_t groups = range.local ? 1 : launch->command.units / (always ? 1 : LIKELY_LOCAL_SIZE);
    for (cl_uint d = 0; range.local && d < range.dimensions; d++)
        groups *= range.local[d] ? (range.global[d] - 1) / range.local[d] + 1 : 0;
    uint64_t rounds = always ? groups : groups / queue->groups_at_once;
    const char *why = xs_why_no_passes(launch->queue, launch->command, rounds, always);
    if (why || (why = kernel->why_whole)) return why;
    if (!queue->takes_gates) return "its driver is held by blocking";
    if (XS_LOAD(has_unseen_arguments)) return "the program sets arguments through an extension";
    Guarded *guarded = calloc(1, sizeof *guarded);
    why = guarded ? make_twin(kernel, queue, range.local, &guarded->twin) : "memory ran out";
    if (why) return free(guarded), why;
    guarded->passes = (XsPasses){launch_pass, stop_passes, finish, always ? FORCED_PASSES : 0};
    guarded->queue = queue;
    guarded->extra = kernel->argument_count;
    guarded->is_debut = begin_debut(queue, kernel, launch->command.key);
    size_t size = (guarded->dimensions = range.dimensions) * sizeof(size_t);
    memcpy(guarded->global, range.global, size);
    if (range.offset) memcpy(guarded->offset, range.offset, size);
    if (range.local) memcpy(guarded->local, range.local, size);
    return enqueue_guarded(guarded, *launch, status) ? NULL : "the driver refused its twin";
}

cl_int launch_kernel(XsLaunch *launch, cl_command_queue queue, cl_kernel kernel, Range range) {
    Kernel *known = launch->queue ? find_kernel(kernel) : NULL;
    bool is_sound = known && range.global && range.dimensions >= 1 && range.dimensions <= 3;
    uint64_t kind = known ? known->key : (uintptr_t)kernel, items = 1;
    for (cl_uint d = 0; is_sound && d < range.dimensions; d++) {
        is_sound = !__builtin_mul_overflow(items, range.global[d], &items) && items;
        kind = kind * 0x100000001b3 + (range.local ? range.local[d] : 0);
    }
    launch->command = xs_sized_command(kind, items);
    launch->command.name = known ? known->traced_name : NULL;
    cl_int for_twin = CL_SUCCESS;
    const char *why = is_sound ? try_passes(launch, known, range, &for_twin) : "";
    if (!why || *why) xs_engine_count_launch(xs_queue_engine(launch->queue), why);
    if (!why) return for_twin;
    launch->is_whole_launch = !*why;
    bool begun = xs_launch_begin(launch);
    cl_int status = CL(EnqueueNDRangeKernel)(
        queue, kernel, range.dimensions, range.offset, range.global, range.local,
        launch->wait_count, (const cl_event *)launch->wait_list, (cl_event *)launch->event);
    if (for_twin != CL_SUCCESS && status == CL_SUCCESS) known->why_whole = why;
    return begun ? xs_launch_end(launch, status) : status;
}

cl_int XEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint count, const cl_event *list, cl_event *event) {
    XsLaunch launch = {xs_gates_find(&xs_gates, (uintptr_t)queue), .wait_count = count,
                       (void *const *)list, (void **)event};
    return launch_kernel(&launch, queue, kernel, (Range){dimensions, offset, global, local});
}
