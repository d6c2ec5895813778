/* Builds twins, one at a time, in the background. */
#include "program.h"

#include <stdio.h>
#include <unistd.h>

#include "prelude.h"

/* Three fields and a flag fill a 64-bit offset. A 32-bit one has room for two. */
enum { WIDE_FIELD_BITS = 20, NARROW_FIELD_BITS = 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Program *first_to_build, **last_to_build = &first_to_build;
static uint32_t building; /* a futex, odd while the builder runs */
static bool exiting;

bool can_describe(const Range *range, unsigned field_bits) {
    bool wide = field_bits == WIDE_FIELD_BITS;
    if (range->dimensions == 1) {
        uint64_t limit = 1ull << (wide ? 40 : 29);
        return range->groups[0] < limit / range->local[0] && range->offset[0] < limit;
    }
    for (int d = 0; d < 3; d++)
        if (range->groups[d] >> field_bits || range->offset[d] >> (wide ? field_bits : 0))
            return false;
    return true;
}

void describe_slice(const Range *range, const size_t start[3], unsigned bits, size_t words[3]) {
    const size_t alone[3] = {start[0], range->groups[0], range->offset[0]};
    for (cl_uint d = 0; d < 3; d++) {
        size_t fields = start[d] | range->groups[d] << bits | range->offset[d] << 2 * bits;
        words[d] = (range->dimensions == 1 ? alone[d] : fields) << 2 | (d + 1 < range->dimensions);
    }
}

static cl_program build(cl_context context, cl_device_id device, unsigned field_bits,
                        const char *source, const char *options) {
    char bits[32], *quiet_options;
    snprintf(bits, sizeof bits, "#define XSCHED_BITS %u\n", field_bits);
    if (strncmp(source, BYTE_ORDER_MARK, 3) == 0) source += 3; /* legal only at the very start */
    const char *parts[] = {bits, PRELUDE, source};
    if (asprintf(&quiet_options, "%s -w", options) < 0) return NULL;
    cl_program twin = next.clCreateProgramWithSource(context, 3, parts, NULL, NULL);
    if (twin && next.clBuildProgram(twin, 1, &device, quiet_options, NULL, NULL) != CL_SUCCESS) {
        next.clReleaseProgram(twin);
        twin = NULL;
    }
    free(quiet_options);
    return twin;
}

static bool sees_range(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, Range range,
                       unsigned bits) {
    const size_t *groups = range.groups;
    size_t start[3] = {groups[0] - 1, groups[1] / 2, groups[2] / 3}, words[3];
    cl_uint seen[3] = {0}, count = 3;
    describe_slice(&range, start, bits, words);
    bool right =
        !next.clSetKernelArg(kernel, 0, sizeof buffer, &buffer) &&
        !next.clSetKernelArg(kernel, 1, sizeof count, &count) &&
        !next.clEnqueueNDRangeKernel(queue, kernel, 3, words, range.local, range.local, 0, NULL,
                                     NULL) &&
        !next.clFinish(queue) &&
        !next.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof seen, seen, 0, NULL, NULL);
    for (int d = 0; d < 3; d++)
        right &= seen[d] == start[d] / 3 + groups[d] / 5 + groups[d] / 7 + range.offset[d] / 11 +
                                (start[d] + range.offset[d]) / 13 + range.dimensions;
    return right;
}

/* A twin that builds can still fail to load, and a driver may cut offsets short. So before any
 * work rests on the prelude, slices of a kernel of our own report what they see. */
static bool passes_trial(cl_context context, cl_device_id device, unsigned bits) {
    static const char source[] =
        "__kernel void trial(__global uint *seen, uint count) {\n"
        "  for (uint d = 0; d < count; d++)\n"
        "    seen[d] = get_group_id(d) / 3 + get_num_groups(d) / 5 + get_global_size(d) / 7 +\n"
        "              get_global_offset(d) / 11 + get_global_id(d) / 13 + get_work_dim();\n"
        "}\n";
    size_t most = (1u << bits) - 1, offset = bits == WIDE_FIELD_BITS ? most - 9 : 0;
    Range line = {1, {500000000, 1, 1}, {1, 1, 1}, {400000000}};
    Range box = {3, {most, most - 1, most - 2}, {1, 1, 1}, {offset, offset / 2, offset / 3}};

    cl_program program = build(context, device, bits, source, "");
    cl_kernel kernel = program ? next.clCreateKernel(program, "trial", NULL) : NULL;
    cl_command_queue queue = next.clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer =
        next.clCreateBuffer(context, CL_MEM_READ_WRITE, 3 * sizeof(cl_uint), NULL, NULL);
    bool passed = kernel && queue && buffer && sees_range(queue, kernel, buffer, line, bits) &&
                  sees_range(queue, kernel, buffer, box, bits);
    if (buffer) next.clReleaseMemObject(buffer);
    if (queue) next.clReleaseCommandQueue(queue);
    if (kernel) next.clReleaseKernel(kernel);
    if (program) next.clReleaseProgram(program);
    return passed;
}

/* 0 if slices do not work on the device. Only the builder calls it. */
static unsigned field_bits_of(cl_context context, cl_device_id device) {
    static Map tried;
    uintptr_t bits = (uintptr_t)map_get(&tried, device);
    if (!bits) {
        bits = passes_trial(context, device, WIDE_FIELD_BITS)     ? WIDE_FIELD_BITS
               : passes_trial(context, device, NARROW_FIELD_BITS) ? NARROW_FIELD_BITS
                                                                  : 1;
        map_put(&tried, device, (void *)bits);
    }
    return bits == 1 ? 0 : bits;
}

static const char *build_twin(Program *program, const Recipe *recipe) {
    cl_context context;
    size_t variable_bytes = 0;
    next.clGetProgramInfo(program->handle, CL_PROGRAM_CONTEXT, sizeof context, &context, NULL);
    next.clGetProgramBuildInfo(program->handle, program->device,
                               CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, sizeof variable_bytes,
                               &variable_bytes, NULL);
    if (variable_bytes) return "the program may have variables of its own";
    const char *why = why_unsafe(recipe, &program->sees_groups);
    if (why) return why;
    if (!(program->field_bits = field_bits_of(context, program->device)))
        return "the driver failed a trial slice";
    program->twin =
        build(context, program->device, program->field_bits, recipe->source, recipe->options);
    if (!program->twin) return "the source has assembly, or does not build after our definitions";
    return why_unsafe(recipe, &program->sees_groups); /* a file may have changed meanwhile */
}

static void *build_twins(void *unused) {
    pthread_mutex_lock(&lock);
    for (Program *program; !exiting && (program = first_to_build);) {
        if (!(first_to_build = program->next_to_build)) last_to_build = &first_to_build;
        pthread_mutex_unlock(&lock);
        Recipe recipe;
        if (find_recipe(program, &recipe))
            program->why_whole = build_twin(program, &recipe);
        else if (program->origin == FROM_BINARY)
            program->why_whole = "the program came from a binary that we did not see being built";
        else
            program->why_whole = "the program was not built from source in one step";
        free_recipe(&recipe);
        next.clReleaseProgram(program->handle);
        xs_futex_bump(&program->state);
        drop_program(program);
        pthread_mutex_lock(&lock);
    }
    xs_futex_bump(&building);
    pthread_mutex_unlock(&lock);
    return unused;
}

/* A compiler that is at work while exit destroys its statics would crash the program. The wait is
 * bounded, since a trial may be stuck behind work that nobody is waiting for. */
static void finish_building(void *unused) {
    (void)unused;
    XS_STORE(exiting, true);
    uint64_t deadline = xs_now_ns() + 10000 * XS_MS;
    for (uint32_t seen; !forked && (seen = XS_LOAD(building)) & 1 && xs_now_ns() < deadline;)
        xs_futex_wait(&building, seen, deadline);
}

extern void *__dso_handle;
int __cxa_atexit(void (*)(void *), void *, void *);
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);

/* The main thread's destructors run before every exit handler, even those registered later. */
static void guard_exit(void) {
    static bool by_any_thread, by_main_thread;
    if (!by_any_thread) by_any_thread = !__cxa_atexit(finish_building, NULL, &__dso_handle);
    if (!by_main_thread && gettid() == getpid())
        by_main_thread = !__cxa_thread_atexit_impl(finish_building, NULL, &__dso_handle);
}

static void ask_for_twin(Program *program, cl_device_id device) {
    next.clRetainProgram(program->handle);
    pthread_mutex_lock(&lock);
    if (!(building & 1) && xs_start_thread("xsched-twins", build_twins, NULL)) building++;
    bool asked = building & 1 && program->state == TWIN_UNASKED;
    if (asked) {
        guard_exit();
        hold_program(program);
        program->device = device;
        XS_STORE(program->state, TWIN_BUILDING);
        *last_to_build = program;
        last_to_build = &program->next_to_build;
    }
    pthread_mutex_unlock(&lock);
    if (!asked) next.clReleaseProgram(program->handle);
}

const char *await_twin(Program *program, Queue *queue, uint64_t patience_ns) {
    if (!program->handle) return "the program was not built from source in one step";
    if (XS_LOAD(program->state) == TWIN_UNASKED) ask_for_twin(program, queue->device_id);
    uint64_t deadline = xs_now_ns() + (XS_LOAD(exiting) ? 0 : patience_ns);
    while (XS_LOAD(program->state) == TWIN_BUILDING && xs_now_ns() < deadline)
        xs_futex_wait(&program->state, TWIN_BUILDING, deadline);
    if (__atomic_load_n(&program->state, __ATOMIC_ACQUIRE) != TWIN_SETTLED)
        return "its twin was still being built";
    if (program->device != queue->device_id)
        return "the program was first sliced on another device";
    return program->why_whole;
}
