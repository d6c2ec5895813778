/* Launches a kernel, whole or in passes. */
#include "program.h"

#include <strings.h>

enum { FORCED_PASSES = 2, LIKELY_LOCAL_SIZE = 256, PAGE_BYTES = 4096 };

typedef struct {
    XsPasses passes;
    Queue *queue;
    cl_kernel twin;
    cl_uint dimensions, extra; /* the index of the twin's first argument of its own */
    size_t offset[3], global[3], local[3];
    uint64_t ticket;
    Span *span;
    /* A later pass needs these, though the program may have released them. */
    struct {
        void *object;
        bool is_sampler;
    } kept[];
} Guarded;

static bool always;

__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv("XSCHED_OPENCL_SLICE");
    always = setting && strcasecmp(setting, "always") == 0;
    if (setting && *setting && !always && strcasecmp(setting, "auto") != 0)
        xs_fall_back(XS_FALLBACK_BAD_SETTING,
                     "ignoring XSCHED_OPENCL_SLICE=%s: choose auto or always", setting);
}

static void CL_CALLBACK free_word(cl_mem unused, void *word) { (void)unused, free(word); }

/* Makes the queue's buffers on first use. `owed` is all zeros again after each launch. */
static bool equip(Queue *queue) {
    pthread_mutex_lock(&queue->equipping);
    if (!queue->stop && (queue->stop_word = aligned_alloc(PAGE_BYTES, PAGE_BYTES))) {
        memset(queue->stop_word, 0, PAGE_BYTES);
        queue->stop = CL(CreateBuffer)(queue->context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR,
                                       PAGE_BYTES, queue->stop_word, NULL);
        if (queue->stop)
            CL(SetMemObjectDestructorCallback)(queue->stop, free_word, queue->stop_word);
        if (!queue->stop) free(queue->stop_word);
        cl_bool is_shared;
        if (!ASK(GetDeviceInfo, queue->device, CL_DEVICE_HOST_UNIFIED_MEMORY, is_shared) ||
            !is_shared)
            queue->stopper =
                queue->stopper ?: CL(CreateCommandQueue)(queue->context, queue->device, 0, NULL);
    }
    cl_int *zeros = queue->owed ? NULL : calloc(MAX_OWED, sizeof *zeros);
    if (zeros)
        queue->owed = CL(CreateBuffer)(queue->context, CL_MEM_COPY_HOST_PTR,
                                       MAX_OWED * sizeof *zeros, zeros, NULL);
    free(zeros);
    bool equipped = queue->stop && queue->owed;
    pthread_mutex_unlock(&queue->equipping);
    return equipped;
}

#define SET(which, value)                                                                          \
    CL(SetKernelArg)(guarded->twin, guarded->extra + which##_ARGUMENT, sizeof value, &value)

static cl_int enqueue_pass(Guarded *guarded, unsigned pass, cl_command_queue queue, cl_uint count,
                           const cl_event *list, cl_event *event) {
    cl_ulong ticket = guarded->ticket + pass;
    cl_int thirds = pass < guarded->passes.forced ? pass + 1 : 3;
    return SET(STOP, guarded->queue->stop) ?: SET(OWED, guarded->queue->owed) ?:
           SET(TICKET, ticket) ?: SET(THIRDS, thirds) ?:
           CL(EnqueueNDRangeKernel)(queue, guarded->twin, guarded->dimensions, guarded->offset,
                                    guarded->global, *guarded->local ? guarded->local : NULL, count, list, event);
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
    CL(EnqueueWriteBuffer)
    (queue->stopper, queue->stop, CL_FALSE, 0, sizeof(cl_ulong), queue->stop_word, 0, NULL, NULL);
    CL(Flush)(queue->stopper);
}

static void finish(XsPasses *passes, void *last_pass) {
    Guarded *guarded = (Guarded *)passes;
    end_span(guarded->span, last_pass);
    for (cl_uint i = 0; i < guarded->extra; i++) {
        void *object = guarded->kept[i].object;
        if (object)
            guarded->kept[i].is_sampler ? xs_next(clReleaseSampler)(object)
                                        : xs_next(clReleaseMemObject)(object);
    }
    xs_next(clReleaseKernel)(guarded->twin);
    free(guarded);
}

static void keep_objects(Guarded *guarded, const Kernel *kernel) {
    for (cl_uint i = 0; i < guarded->extra; i++) {
        const Argument *argument = &kernel->arguments[i];
        cl_uint space = 0;
        char type[256] = "";
        if (argument->kind != VALUE || argument->size != sizeof(void *)) continue;
        CL(GetKernelArgInfo)
        (guarded->twin, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL);
        CL(GetKernelArgInfo)(guarded->twin, i, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL);
        void *object = *(void **)argument->value;
        bool is_sampler = guarded->kept[i].is_sampler = strcmp(type, "sampler_t") == 0;
        if (object &&
            (is_sampler ? !CL(RetainSampler)(object)
                        : space != CL_KERNEL_ARG_ADDRESS_PRIVATE && !CL(RetainMemObject)(object)))
            guarded->kept[i].object = object;
    }
}

/* Takes over `guarded`. False if the driver has nothing of the launch. */
static bool enqueue_guarded(Guarded *guarded, XsLaunch launch, cl_int *status) {
    cl_command_queue queue = guarded->queue->handle;
    bool wants_event = launch.event;
    launch.passes = &guarded->passes;
    if (!xs_launch_begin(&launch)) return finish(&guarded->passes, NULL), false;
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
__attribute__((noinline)) static const char *try_passes(const XsLaunch *launch, Kernel *kernel,
                                                        cl_uint dimensions, const size_t *offset,
                                                        const size_t *global, const size_t *local,
                                                        cl_int *status) {
    Queue *queue = xs_queue_data(launch->queue);
    uint64_t groups =
        local ? 1 : (launch->command.units - 1) / (always ? 1 : LIKELY_LOCAL_SIZE) + 1;
    for (cl_uint d = 0; local && d < dimensions; d++)
        groups *= local[d] ? (global[d] - 1) / local[d] + 1 : 0;
    uint64_t rounds = always ? groups : groups / queue->groups_at_once;
    const char *why =
        xs_why_no_passes(launch->queue, launch->command, rounds, always) ?: kernel->why_whole;
    if (why) return why;
    if (!queue->takes_gates) return "its driver is held by blocking";
    if (XS_LOAD(has_unseen_arguments)) return "the program sets arguments through an extension";
    cl_kernel twin = make_twin(kernel, queue, local, &why);
    if (!twin) return why;
    Guarded *guarded = calloc(1, sizeof *guarded + kernel->argument_count * sizeof *guarded->kept);
    if (!guarded || !equip(queue))
        return free(guarded), xs_next(clReleaseKernel)(twin), "memory ran out";
    *guarded = (Guarded){{launch_pass, stop_passes, finish, always ? FORCED_PASSES : 0},
                         queue,
                         twin,
                         dimensions,
                         kernel->argument_count};
    memcpy(guarded->global, global, dimensions * sizeof *global);
    if (offset) memcpy(guarded->offset, offset, dimensions * sizeof *offset);
    if (local) memcpy(guarded->local, local, dimensions * sizeof *local);
    keep_objects(guarded, kernel);
    return enqueue_guarded(guarded, *launch, status) ? NULL : "the driver refused its twin";
}

cl_int launch_kernel(XsQueue *runner, cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local,
                     cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    Kernel *known = runner ? find_kernel(kernel) : NULL;
    bool well_formed = global && dimensions >= 1 && dimensions <= 3;
    uint64_t kind = known ? known->key : (uintptr_t)kernel, items = 1;
    for (cl_uint d = 0; well_formed && d < dimensions; d++) {
        well_formed = !__builtin_mul_overflow(items, global[d], &items) && items;
        kind = kind * 0x100000001b3 + (local ? local[d] : 0);
    }
    XsLaunch launch = {runner, xs_sized_command(kind, items), .wait_count = wait_count,
                       .wait_list = (void *const *)wait_list, .event = (void **)event};
    cl_int status = CL_SUCCESS;
    const char *why = known && well_formed
                          ? try_passes(&launch, known, dimensions, offset, global, local, &status)
                          : "";
    if (!why || *why) xs_engine_count_launch(xs_queue_engine(runner), why);
    if (!why) return status;
    launch.is_whole_launch = !*why;
    if (!xs_launch_begin(&launch))
        return CL(EnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                        wait_count, wait_list, event);
    bool was_refused = status != CL_SUCCESS;
    status = CL(EnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                      launch.wait_count, (const cl_event *)launch.wait_list,
                                      (cl_event *)launch.event);
    if (was_refused && status == CL_SUCCESS) known->why_whole = why;
    return xs_launch_end(&launch, status);
}

cl_int XEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    return launch_kernel(xs_gates_find(&xs_gates, (uintptr_t)queue), queue, kernel, dimensions,
                         offset, global, local, wait_count, wait_list, event);
}
