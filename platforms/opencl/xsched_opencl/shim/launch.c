/* Launches a kernel, whole or in slices. */
#include "program.h"

#include <strings.h>
#include <unistd.h>

enum {
    MAX_SLICES = 4096,
    BLIND_SLICES = 32,  /* when nothing is known of a kernel's speed */
    TESTING_SLICES = 5, /* under XSCHED_OPENCL_SLICE=always */
    PROBES = 2,         /* the engine does not trust a first timing */
    CHOSEN_LOCAL = 256
};
#define TWIN_PATIENCE_NS (20000 * XS_MS)
#define SHORT_NS (500 * XS_US) /* less than any two slices */
#define PROBE_PATIENCE_NS (10 * XS_MS)

typedef struct {
    Queue *queue;
    Kernel *kernel;
    Range range;
    uint64_t key; /* its units are work-items */
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event first, last;
} Launch;

static bool always_slices;

__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv("XSCHED_OPENCL_SLICE");
    always_slices = setting && strcasecmp(setting, "always") == 0;
    if (setting && *setting && !always_slices && strcasecmp(setting, "auto") != 0)
        xs_warn("ignoring XSCHED_OPENCL_SLICE=%s: choose auto or always", setting);
}

/* Fewer work-groups than this would leave part of the device idle. */
static uint64_t smallest_slice(const Queue *queue) {
    if (always_slices) return 1;
    return queue->device.compute_units * (queue->device.is_cpu ? 1 : 8);
}

/* The largest box that starts at this place in linear order and has at most `most` groups. */
static uint64_t next_box(const Range *range, uint64_t done, uint64_t most, size_t start[3],
                         size_t count[3]) {
    const size_t *groups = range->groups;
    uint64_t row = groups[0], plane = row * groups[1];
    start[0] = done % row, start[1] = done % plane / row, start[2] = done / plane;
    count[0] = XS_MIN(most, row - start[0]);
    count[1] = count[0] == row ? XS_MIN(most / row, groups[1] - start[1]) : 1;
    count[2] = count[0] * count[1] == plane ? XS_MIN(most / plane, groups[2] - start[2]) : 1;
    return volume(count);
}

static cl_int enqueue_slice(Launch *launch, const size_t start[3], const size_t count[3]) {
    const size_t *local = launch->range.local;
    size_t words[3], global[3] = {count[0] * local[0], count[1] * local[1], count[2] * local[2]};
    describe_slice(&launch->range, start, launch->kernel->program->field_bits, words);
    /* Chained, so that slices keep their order, and none runs if a dependency has failed. */
    bool chained = launch->last && (launch->wait_count || launch->queue->out_of_order);
    cl_uint wait_count = launch->last ? chained : launch->wait_count;
    const cl_event *wait_list = chained ? &launch->last : wait_count ? launch->wait_list : NULL;

    Enqueue enqueue;
    cl_event event;
    XsCommand command = {launch->key, volume(global), false};
    if (!begin_enqueue(&enqueue, launch->queue, command, 0, wait_count, wait_list))
        return CL_OUT_OF_HOST_MEMORY;
    cl_int status =
        next.clEnqueueNDRangeKernel(launch->queue->handle, launch->kernel->twin, 3, words, global,
                                    local, enqueue.wait_count, enqueue.wait_list, &enqueue.event);
    if ((status = end_enqueue(&enqueue, status, CL_FALSE, &event)) != CL_SUCCESS) return status;
    if (launch->last != launch->first) next.clReleaseEvent(launch->last);
    if (!launch->first) launch->first = event;
    launch->last = event;
    return CL_SUCCESS;
}

/* The device drains between slices, which a queue with no rival has less reason to pay for. */
static uint64_t slice_ns(Queue *queue) {
    return xs_engine_window_ns(queue->engine) * (xs_engine_contested(queue->engine) ? 1 : 2);
}

/* The work-groups in each of some equal slices; 0 if the kernel has not been timed. */
static uint64_t timed_slice(Launch *launch, uint64_t groups) {
    XsCommand whole = {launch->key, groups * volume(launch->range.local), false};
    uint64_t ns = xs_engine_estimate_ns(launch->queue->engine, whole);
    return ns ? groups / XS_MAX(XS_MIN(ns / slice_ns(launch->queue), MAX_SLICES), 1) + 1 : 0;
}

static cl_int enqueue_slices(Launch *launch) {
    Queue *queue = launch->queue;
    uint64_t total = volume(launch->range.groups), step = smallest_slice(queue), done = 0;
    size_t start[3], count[3];
    cl_int status = CL_SUCCESS;
    uint64_t size = always_slices ? (total - 1) / TESTING_SLICES + 1 : timed_slice(launch, total);
    if (!size && !launch->wait_count &&
        xs_engine_would_launch(queue->engine, (XsCommand){launch->key, 1, false})) {
        for (int probe = 0; probe < PROBES && status == CL_SUCCESS && done < total; probe++) {
            done += next_box(&launch->range, done, XS_MAX(step, total / 256), start, count);
            status = enqueue_slice(launch, start, count);
        }
        /* An enqueue must not block, so this wait is short, and it may well be in vain. */
        uint64_t deadline = xs_now_ns() + PROBE_PATIENCE_NS;
        while (!status && !(size = timed_slice(launch, total)) && xs_now_ns() < deadline)
            usleep(100);
    }
    if (!size) size = total / BLIND_SLICES + 1;
    size = (size + step - 1) / step * step;
    while (status == CL_SUCCESS && done < total) {
        done += next_box(&launch->range, done, size, start, count);
        status = enqueue_slice(launch, start, count);
    }
    return status;
}

/* The driver would choose anew for each slice, so we choose once for the launch. */
static void choose_local(const Launch *launch, const size_t *global, size_t local[3]) {
    size_t room = XS_MIN(launch->kernel->twin_max_local, CHOSEN_LOCAL);
    if (always_slices) room = XS_MIN(room, XS_MAX(global[0] / TESTING_SLICES, 1));
    for (cl_uint d = 0; d < launch->range.dimensions; room /= local[d++])
        for (local[d] = XS_MAX(XS_MIN(room, launch->queue->device.max_local[d]), 1);
             global[d] % local[d];)
            local[d]--;
}

static const char *fill_range(Launch *launch, const size_t *offset, const size_t *global,
                              const size_t *local) {
    Kernel *kernel = launch->kernel;
    Range *range = &launch->range;
    if (!local && (kernel->program->sees_groups || kernel->required_local[0]))
        return "the driver is to choose the work-group size, and it matters";
    size_t chosen[3];
    if (!local) choose_local(launch, global, chosen);
    for (cl_uint d = 0; d < 3; d++) {
        bool used = d < range->dimensions;
        range->local[d] = !used ? 1 : local ? local[d] : chosen[d];
        range->groups[d] = used ? global[d] / range->local[d] : 1;
        range->offset[d] = used && offset ? offset[d] : 0;
    }
    if (!can_describe(range, kernel->program->field_bits))
        return "the range or offset is too large";
    return volume(range->groups) > smallest_slice(launch->queue) ? NULL : "too few work-groups";
}

/* NULL if it should be sliced. An empty reason means that there is simply no need. */
static const char *why_not_worth_slicing(Launch *launch, XsCommand whole, uint64_t most_groups,
                                         uint64_t *patience_ns) {
    XsEngine *engine = launch->queue->engine;
    *patience_ns = TWIN_PATIENCE_NS;
    if (xs_engine_level(engine) == 1) return "";
    if (always_slices) return most_groups > 1 ? NULL : "";
    uint64_t ns = xs_engine_estimate_ns(engine, whole);
    bool contested = xs_engine_contested(engine);
    if (ns ? ns < 2 * slice_ns(launch->queue) : !contested) return "";
    if (most_groups <= smallest_slice(launch->queue)) return ns ? "too few work-groups" : "";
    if (!contested) *patience_ns = 0;
    return NULL;
}

/* Returns why it was not sliced, in which case nothing has been enqueued. */
static const char *try_slices(Launch *launch, XsCommand whole, const size_t *offset,
                              const size_t *global, const size_t *local, cl_int *status) {
    Kernel *kernel = launch->kernel;
    uint64_t most_groups = 1, patience_ns;
    bool uniform = true;
    for (cl_uint d = 0; d < launch->range.dimensions; d++) {
        if (local && !local[d]) return "";
        uniform &= !local || global[d] % local[d] == 0;
        most_groups *= local ? global[d] / local[d] : global[d];
    }
    const char *why = why_not_worth_slicing(launch, whole, most_groups, &patience_ns);
    if (why) return why;
    if (!uniform) return "the range is not a whole number of work-groups";
    if (XS_LOAD(has_unseen_arguments)) return "the program sets arguments through an extension";
    if ((why = await_twin(kernel->program, launch->queue, patience_ns))) return why;

    /* Never waited for: a callback of the program's may be launching this kernel again. */
    if (pthread_mutex_trylock(&kernel->launching) != 0) return "";
    why = kernel->why_whole;
    if (!why && !prepare_twin_kernel(kernel)) why = "its twin refused an argument";
    if (!why) why = fill_range(launch, offset, global, local);
    if (!why) {
        pthread_mutex_lock(&launch->queue->enqueuing);
        *status = enqueue_slices(launch);
        pthread_mutex_unlock(&launch->queue->enqueuing);
        if (!launch->first) why = "the driver refused its first slice";
    }
    pthread_mutex_unlock(&kernel->launching);
    return why;
}

/* False if nothing has been enqueued. Not inlined, to keep the path of short kernels lean. */
__attribute__((noinline)) static bool launch_sliced(Launch *launch, XsCommand whole,
                                                    const size_t *offset, const size_t *global,
                                                    const size_t *local, cl_event *event,
                                                    cl_int *status) {
    const char *why = try_slices(launch, whole, offset, global, local, status);
    xs_engine_count_launch(launch->queue->engine, why);
    if (!launch->first) return false;
    bool wanted = event && *status == CL_SUCCESS;
    if (wanted && launch->queue->profiling) stand_for_slices(launch->last, launch->first);
    if (launch->first != launch->last) next.clReleaseEvent(launch->first);
    if (wanted)
        *event = launch->last;
    else
        next.clReleaseEvent(launch->last);
    return true;
}

cl_int XEnqueueNDRangeKernel(cl_command_queue handle, cl_kernel kernel, cl_uint dimensions,
                             const size_t *offset, const size_t *global, const size_t *local,
                             cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    Queue *queue = find_queue(handle);
    Kernel *known = queue ? find_kernel(kernel) : NULL;
    bool well_formed = global && dimensions >= 1 && dimensions <= 3 && !wait_count == !wait_list;
    uint64_t kind = known ? known->name_key : (uintptr_t)kernel, items = 1;
    for (cl_uint d = 0; well_formed && d < dimensions; d++) {
        well_formed = !__builtin_mul_overflow(items, global[d], &items) && items;
        kind = kind * 0x100000001b3 + (local ? local[d] : 0);
    }
    XsCommand whole = sized_command(kind, items);
    uint64_t ns = queue ? xs_engine_estimate_ns(queue->engine, whole) : 0;
    bool is_short = ns && ns < SHORT_NS && !always_slices;

    cl_int status = CL_SUCCESS;
    if (known && well_formed && !is_short) {
        Launch launch = {queue,     known,      {.dimensions = dimensions},
                         whole.key, wait_count, wait_list};
        if (launch_sliced(&launch, whole, offset, global, local, event, &status)) return status;
    }
    Enqueue enqueue;
    if (!begin_enqueue(&enqueue, queue, whole, ns, wait_count, wait_list))
        return next.clEnqueueNDRangeKernel(handle, kernel, dimensions, offset, global, local,
                                           wait_count, wait_list, event);
    enqueue.is_short_launch = is_short;
    status = next.clEnqueueNDRangeKernel(handle, kernel, dimensions, offset, global, local,
                                         enqueue.wait_count, enqueue.wait_list, &enqueue.event);
    return end_enqueue(&enqueue, status, CL_FALSE, event);
}
