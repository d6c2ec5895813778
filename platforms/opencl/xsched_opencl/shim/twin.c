/* Builds a program's twin. Its source stays as it is, between guard.cl and a kernel of ours for
 * each of its own, written from what the compiler says of their arguments. */
#include "program.h"

#define OWN_WORDS "__kernel __global __constant __local void const unsigned long int if"
#define REDECLARE                                                                                  \
    "#define %1$s(...) %1$s(__VA_ARGS__) __asm__(\"xsched_twin_%1$s.own\");"                       \
    " __attribute__((always_inline)) __kernel void %1$s(__VA_ARGS__)\n"
#define ASK_ARGUMENT(what, answer)                                                                 \
    (!CL(GetKernelArgInfo)(kernel, i, what, sizeof answer, &answer, NULL))
#define ASK_GROUP(kernel, what, answer)                                                            \
    (!CL(GetKernelWorkGroupInfo)(kernel, queue->device, what, sizeof answer, &answer, NULL))

/* The names came out of the preprocessor, and must not go through the source's macros again. */
static void undefine(FILE *out, const char *words) {
    for (size_t length; (length = strcspn(words, " *")); words += length + (words[length] == ' '))
        fprintf(out, "#undef %.*s\n", (int)length, words);
}

static bool write_parameter(FILE *out, cl_kernel kernel, cl_uint i, bool declares) {
    static const char *const SPACES[] = {"__global", "__local", "__constant"};
    static const char *const ACCESSES[] = {"__read_only", "__write_only", "__read_write"};
    cl_uint space, access;
    cl_bitfield qualifiers;
    char type[256];
    if (!ASK_ARGUMENT(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space) ||
        !ASK_ARGUMENT(CL_KERNEL_ARG_ACCESS_QUALIFIER, access) ||
        !ASK_ARGUMENT(CL_KERNEL_ARG_TYPE_QUALIFIER, qualifiers) ||
        !ASK_ARGUMENT(CL_KERNEL_ARG_TYPE_NAME, type))
        return false;
    space -= CL_KERNEL_ARG_ADDRESS_GLOBAL, access -= CL_KERNEL_ARG_ACCESS_READ_ONLY;
    bool is_pointer = access > 2 && space <= 2;
    if (qualifiers & CL_KERNEL_ARG_TYPE_PIPE || (!is_pointer && strpbrk(type, "(:"))) return false;
    if (!declares && !is_pointer) undefine(out, type);
    if (declares && is_pointer)
        fprintf(out, "%s %s void *xsched_%u, ", SPACES[space],
                qualifiers & CL_KERNEL_ARG_TYPE_CONST ? "const" : "", i);
    else if (declares)
        fprintf(out, "%s %s xsched_%u, ", access <= 2 ? ACCESSES[access] : "", type, i);
    return true;
}

/* Not if a directive such as #ifdef may have the name in it. */
static bool may_redeclare(const char *text, const char *name) {
    for (const char *at = text; (at = find_word(at, name)); at += strlen(name)) {
        const char *line = memrchr(text, '\n', at - text) ?: text;
        if (memmem(line, at - line, "def", 3)) return false;
    }
    return !strstr(text, "noinline") && !strstr(text, "optnone");
}

/* Writes what goes before the source, or after it. A kernel that we can't call gets no twin. */
static void write_kernel(FILE *out, const Queue *queue, cl_kernel kernel, const char *text,
                         bool before) {
    char name[256], attributes[1024] = "";
    size_t local[3];
    cl_ulong local_bytes;
    cl_uint count;
    if (!ASK(GetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, name) ||
        !ASK(GetKernelInfo, kernel, CL_KERNEL_NUM_ARGS, count) ||
        !ASK_GROUP(kernel, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, local) ||
        !ASK_GROUP(kernel, CL_KERNEL_LOCAL_MEM_SIZE, local_bytes))
        return;
    /* PoCL gives each work-group a local variable only if its symbol begins with the launched
     * kernel's name, and its uses are in that kernel's body. */
    if (before && local_bytes && queue->driver->finds_locals_by_name && may_redeclare(text, name))
        fprintf(out, REDECLARE, name);
    if (before) return;
    for (cl_uint i = 0, space = 0; i < count; i++) {
        if (!write_parameter(out, kernel, i, false)) return;
        (void)ASK_ARGUMENT(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space);
        local_bytes += space == CL_KERNEL_ARG_ADDRESS_LOCAL;
    }
    undefine(out, name);
    (void)ASK(GetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES, attributes);
    const char *sub_groups = strstr(attributes, "intel_reqd_sub_group_size");
    if (sub_groups)
        fprintf(out, "__attribute__((%.*s)))", (int)strcspn(sub_groups, ")"), sub_groups);
    if (*local)
        fprintf(out, "__attribute__((reqd_work_group_size(%zu, %zu, %zu)))", local[0], local[1],
                local[2]);
    fprintf(out, " __kernel void xsched_twin_%s(", name);
    for (cl_uint i = 0; i < count; i++) write_parameter(out, kernel, i, true);
    fprintf(out, "XSCHED_TWIN(%d, %s(", !local_bytes && queue->driver->misplaces_barriers, name);
    for (cl_uint i = 0; i < count; i++) fprintf(out, "%sxsched_%u", i ? ", " : "", i);
    fputs("))\n", out);
}

static char *write_twin(const Queue *queue, cl_program plain, const char *source,
                        const char *text) {
    cl_uint count = 0;
    CL(CreateKernelsInProgram)(plain, 0, NULL, &count);
    cl_kernel *kernels = calloc(count + 1, sizeof *kernels);
    char *written = NULL;
    size_t size;
    FILE *out = kernels ? open_memstream(&written, &size) : NULL;
    if (!out) return free(kernels), NULL;
    CL(CreateKernelsInProgram)(plain, count, kernels, NULL);
    fprintf(out, "#define XSCHED_MAX_CLAIMS %d\n#define XSCHED_WHOLE %d\n%s", MAX_CLAIMS, WHOLE,
            GUARD);
    for (cl_uint i = 0; kernels[i]; i++) write_kernel(out, queue, kernels[i], text, true);
    /* A byte order mark is legal only at the very start. */
    fprintf(out, "#line 1\n%s\n\n", source + (strncmp(source, "\xEF\xBB\xBF", 3) ? 0 : 3));
    undefine(out, OWN_WORDS);
    for (cl_uint i = 0; kernels[i]; i++) write_kernel(out, queue, kernels[i], text, false);
    for (cl_uint i = 0; kernels[i]; i++) xs_next(clReleaseKernel)(kernels[i]);
    free(kernels);
    return fclose(out) ? free(written), NULL : written;
}

static cl_program build(const Queue *queue, const char *source, const char *options) {
    char *more;
    if (!source || asprintf(&more, "%s -w -cl-kernel-arg-info", options) < 0) return NULL;
    cl_program made = CL(CreateProgramWithSource)(queue->context, 1, &source, NULL, NULL);
    bool built = made && !CL(BuildProgram)(made, 1, &queue->device, more, NULL, NULL);
    if (made && !built) xs_next(clReleaseProgram)(made);
    free(more);
    return built ? made : NULL;
}

static bool reports_variables(cl_program program, cl_device_id device) {
    size_t size;
    return !CL(GetProgramBuildInfo)(program, device, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
                                    sizeof size, &size, NULL) &&
           size;
}

static const char *build_twin(Program *program, const Queue *queue, const Recipe *recipe,
                              const char *text) {
    cl_program plain =
        build(queue, recipe->source, recipe->options); /* which tells its arguments */
    char *source = plain ? write_twin(queue, plain, recipe->source, text) : NULL;
    if (plain) xs_next(clReleaseProgram)(plain);
    program->twin = build(queue, source, recipe->options);
    free(source);
    if (!program->twin) return "the source does not build with a guard around its kernels";
    cl_kernel probe = CL(CreateKernel)(program->twin, "xsched_probe", NULL);
    if (probe) xs_next(clReleaseKernel)(probe);
    bool has_none = !probe || (!reports_variables(program->handle, queue->device) &&
                               reports_variables(program->twin, queue->device));
    return has_none ? NULL : "the program may have variables of its own";
}

static bool mentions(const char *text, const char *const *parts) {
    return *parts && (strstr(text, *parts) || mentions(text, parts + 1));
}
#define MENTIONS(text, ...) mentions(text, (const char *const[]){__VA_ARGS__, NULL})

/* Returns why a second build might not be the same program, or NULL. */
static const char *check_text(Program *program, const Recipe *recipe, char **text) {
    Digest now;
    const char *why = gather_text(recipe, GUARD, text, &now);
    if (why) return why;
    if (memcmp(&now, &recipe->surroundings, sizeof now) != 0)
        return "included files or the driver's options have changed since the build";
    if (MENTIONS(*text, "__DATE__", "__TIME", "__has_include", "__has_embed"))
        return "the source depends on when or where it is built";
    program->may_wait_on_groups = MENTIONS(*text, "atom", "volatile", "fence", "asm");
    program->may_see_groups = MENTIONS(*text, "local", "group", "barrier", "##");
    return MENTIONS(*text, "xsched_", "XSCHED_") ? "the source has names that begin with xsched_"
                                                 : NULL;
}

static const char *try_twin(Program *program, const Queue *queue) {
    Recipe recipe;
    char *text = NULL, *again = NULL; /* a file may change while we build */
    const char *why = find_recipe(program, queue->device, &recipe) ?: check_text(program, &recipe, &text)
        ?: build_twin(program, queue, &recipe, text) ?: check_text(program, &recipe, &again);
    free(text), free(again), free_recipe(&recipe);
    return why;
}

/* 0 if the driver has no sub-groups. With no local size, any that the kernel allows will do. */
static size_t sub_group_size(cl_kernel kernel, const Queue *queue, Range range) {
    size_t size = 0, local[3] = {1, 1, 1};
    if (range.local) memcpy(local, range.local, range.dimensions * sizeof *local);
    if (!range.local) (void)ASK_GROUP(kernel, CL_KERNEL_WORK_GROUP_SIZE, local[0]);
    /* An older driver has no such entry in its table, and the loader would jump to nothing. */
    char extensions[8192] = "", version[256] = "";
    (void)ASK(GetDeviceInfo, queue->device, CL_DEVICE_EXTENSIONS, extensions);
    (void)ASK(GetDeviceInfo, queue->device, CL_DEVICE_VERSION, version);
    __typeof__(clGetKernelSubGroupInfo) *ask =
        strcmp(version, "OpenCL 2.1") >= 0 ? CL(GetKernelSubGroupInfo)
        : strstr(extensions, "_subgroups") ? CL(GetKernelSubGroupInfoKHR)
                                           : NULL;
    if (ask)
        ask(kernel, queue->device, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE,
            range.dimensions * sizeof *local, local, sizeof size, &size, NULL);
    return size;
}

/* A work-group that has no place for a claim runs in the first slice, whatever it waits for. */
static bool can_all_claim(Range range) {
    double groups = 1;
    for (cl_uint d = 0; d < range.dimensions; d++)
        groups *= range.local && range.local[d] ? (range.global[d] - 1) / range.local[d] + 1
                                                : range.global[d];
    return groups <= MAX_CLAIMS;
}

static const char *why_unlike(const Kernel *kernel, cl_kernel twin, const Queue *queue,
                              Range range) {
    const Program *program = kernel->program;
    cl_ulong own_bytes = 0, bytes = 0;
    size_t own_most = 0, most = 0;
    if (!copy_arguments(kernel, twin)) return "its twin refused an argument";
    /* The language leaves open what becomes of the local variables of a kernel that is called. */
    if (!ASK_GROUP(kernel->handle, CL_KERNEL_LOCAL_MEM_SIZE, own_bytes) ||
        !ASK_GROUP(twin, CL_KERNEL_LOCAL_MEM_SIZE, bytes) || (own_bytes && bytes < own_bytes + 4))
        return "the driver loses the local memory of a kernel that is called";
    /* Intel's compiler chooses by the pressure on its registers, which the guard raises. */
    if (sub_group_size(kernel->handle, queue, range) != sub_group_size(twin, queue, range))
        return "a second build would have another sub-group size";
    if (program->may_wait_on_groups && !(queue->driver->overlaps_queues && can_all_claim(range)))
        return "work-groups may wait on each other, through atomics or volatile";
    bool is_chosen_alike = ASK_GROUP(kernel->handle, CL_KERNEL_WORK_GROUP_SIZE, own_most) &&
                           ASK_GROUP(twin, CL_KERNEL_WORK_GROUP_SIZE, most) && most == own_most &&
                           queue->driver->sizes_by_range;
    if (!range.local && program->may_see_groups && !is_chosen_alike)
        return "the driver is to choose the work-group size, and it matters";
    return NULL;
}

const char *make_twin(Kernel *kernel, const Queue *queue, Range range, cl_kernel *twin) {
    Program *program = kernel->program;
    char name[sizeof kernel->name + 16];
    snprintf(name, sizeof name, "xsched_twin_%s", kernel->name);
    XS_LOCKED(&program->lock);
    if (!program->device) program->why_whole = try_twin(program, queue);
    program->device = program->device ?: queue->device;
    if (program->device != queue->device)
        return "the program was first preempted on another device";
    if (program->why_whole) return program->why_whole;
    if (!(*twin = CL(CreateKernel)(program->twin, name, NULL)))
        return "the kernel can't be called from another";
    const char *why = why_unlike(kernel, *twin, queue, range);
    if (why) xs_next(clReleaseKernel)(*twin);
    return why;
}
