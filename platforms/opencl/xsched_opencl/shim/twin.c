/* Builds a program's twin. Its source stays as it is, between PRELUDE and a kernel of ours for each
 * of its own, written from what the compiler says of their arguments. */
#include "program.h"

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

/* A work-group of the first pass that finds the launch stopped notes that it is owed, and leaves. A
 * later pass runs those. The last barrier keeps the kernel's own out of a condition, which PoCL 7
 * would miscompile. The probe shows whether the language has variables that two builds would not
 * share, and whether the driver reports them. */
static const char PRELUDE[] =
    "#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_program_scope_global_variables)\n"
    "__global int xsched_variable;\n"
    "__kernel void xsched_probe(__global int *xsched_p) { *xsched_p = xsched_variable++; }\n"
    "#endif\n"
    "__attribute__((always_inline)) int xsched_claim(\n"
    "    volatile __global const unsigned long *xsched_stop, __global int *xsched_owed,\n"
    "    unsigned long xsched_ticket, int xsched_thirds) {\n"
    "  unsigned long xsched_row = get_num_groups(0), xsched_plane = xsched_row * "
    "get_num_groups(1);\n"
    "  unsigned long xsched_me =\n"
    "      get_group_id(0) + xsched_row * get_group_id(1) + xsched_plane * get_group_id(2);\n"
    "  int xsched_first = !(int)xsched_ticket;\n"
    "  if (xsched_me >= " TEXT(
        MAX_OWED) ") return xsched_first;\n"
                  "  if (!xsched_first && !xsched_owed[xsched_me]) return 0;\n"
                  "  if (*xsched_stop - xsched_ticket >> 31 &&\n"
                  "      3 * xsched_me < xsched_thirds * xsched_plane * get_num_groups(2))\n"
                  "    return xsched_first || atomic_xchg(xsched_owed + xsched_me, 0);\n"
                  "  if (xsched_first) xsched_owed[xsched_me] = 1;\n"
                  "  return 0;\n"
                  "}\n"
                  "__attribute__((always_inline)) int xsched_leads(void) {\n"
                  "  return !(get_local_id(0) | get_local_id(1) | get_local_id(2));\n"
                  "}\n"
                  "__attribute__((always_inline)) void xsched_meet(void) { "
                  "barrier(CLK_LOCAL_MEM_FENCE); }\n";
static const char OWN_WORDS[] = "__kernel __global __constant __local __read_only __write_only "
                                "__read_write void const unsigned long int if reqd_work_group_size";
static const char GUARD[] =
    "__global const unsigned long *xsched_stop, __global int *xsched_owed,\n"
    "    unsigned long xsched_ticket, int xsched_thirds) {\n"
    "  __local int xsched_runs;\n"
    "  if (xsched_leads())\n"
    "    xsched_runs = xsched_claim(xsched_stop, xsched_owed, xsched_ticket, xsched_thirds);\n"
    "  xsched_meet();\n"
    "  if (xsched_runs) {\n"
    "    xsched_meet();\n";

typedef struct {
    const Queue *queue;
    const char *text; /* from gather_text */
    char *before, *after;
    size_t before_size, after_size;
    FILE *ahead, *behind;
} Writer;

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

/* Whether a directive such as #ifdef may have the name in it. */
static bool may_be_tested(const char *text, const char *name) {
    for (const char *at = text; (at = find_word(at, name)); at += strlen(name)) {
        const char *line = memrchr(text, '\n', at - text) ?: text;
        if (memmem(line, at - line, "def", 3)) return true;
    }
    return false;
}

/* False if the driver does not tell the arguments. A kernel that we can't call gets no twin. */
static bool write_kernel(Writer *writer, cl_kernel kernel) {
    const Queue *queue = writer->queue;
    FILE *out = writer->behind;
    char name[256], attributes[1024] = "";
    size_t local[3] = {0};
    cl_ulong local_bytes;
    cl_uint count, i = 0, space;
    if (!ASK(GetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME, name) ||
        !ASK(GetKernelInfo, kernel, CL_KERNEL_NUM_ARGS, count) ||
        !ASK_GROUP(kernel, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, local) ||
        !ASK_GROUP(kernel, CL_KERNEL_LOCAL_MEM_SIZE, local_bytes))
        return true;
    if (count && !ASK_ARGUMENT(CL_KERNEL_ARG_ADDRESS_QUALIFIER, space)) return false;
    for (i = 0; i < count; i++)
        if (!write_parameter(out, kernel, i, false)) return true;
    if (local_bytes && queue->driver->finds_locals_by_name) {
        /* PoCL takes for a kernel's own the local variables whose symbols begin with its name. */
        if (may_be_tested(writer->text, name)) return true;
        fprintf(writer->ahead,
                "#define %1$s(...) %1$s(__VA_ARGS__) __asm__(\"xsched_twin_%1$s.own\");"
                " __kernel void %1$s(__VA_ARGS__)\n",
                name);
    }
    undefine(out, name);
    (void)ASK(GetKernelInfo, kernel, CL_KERNEL_ATTRIBUTES, attributes);
    const char *sub_groups = strstr(attributes, "intel_reqd_sub_group_size");
    if (sub_groups && strchr(sub_groups, ')'))
        fprintf(out, "__attribute__((%.*s)))", (int)strcspn(sub_groups, ")"), sub_groups);
    if (local[0])
        fprintf(out, "__attribute__((reqd_work_group_size(%zu, %zu, %zu)))", local[0], local[1],
                local[2]);
    fprintf(out, " __kernel void xsched_twin_%s(", name);
    for (i = 0; i < count; i++) write_parameter(out, kernel, i, true);
    fprintf(out, "%s    %s(", GUARD, name);
    for (i = 0; i < count; i++) fprintf(out, "%sxsched_%u", i ? ", " : "", i);
    fputs(");\n  }\n}\n", out);
    return true;
}

static bool write_kernels(Writer *writer, cl_program program) {
    cl_uint count = 0;
    if (!program || CL(CreateKernelsInProgram)(program, 0, NULL, &count)) return false;
    cl_kernel *kernels = calloc(count + 1, sizeof *kernels);
    bool told = kernels && !CL(CreateKernelsInProgram)(program, count, kernels, NULL);
    rewind(writer->ahead), rewind(writer->behind);
    fputs("\n\n", writer->behind);
    undefine(writer->behind, OWN_WORDS);
    for (cl_uint i = 0; kernels && kernels[i]; i++) {
        told = told && write_kernel(writer, kernels[i]);
        xs_next(clReleaseKernel)(kernels[i]);
    }
    free(kernels);
    return told;
}

static cl_program build(const Queue *queue, const char **parts, cl_uint count,
                        const char *options) {
    char *more;
    if (asprintf(&more, "%s -w -cl-kernel-arg-info", options) < 0) return NULL;
    cl_program made = CL(CreateProgramWithSource)(queue->context, count, parts, NULL, NULL);
    bool built = made && !CL(BuildProgram)(made, 1, &queue->device, more, NULL, NULL);
    if (made && !built) xs_next(clReleaseProgram)(made);
    free(more);
    return built ? made : NULL;
}

static size_t variable_bytes(cl_program program, cl_device_id device) {
    size_t size = 0;
    CL(GetProgramBuildInfo)
    (program, device, CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE, sizeof size, &size, NULL);
    return size;
}

static const char *build_twin(Program *program, Writer *writer, const Recipe *recipe) {
    const Queue *queue = writer->queue;
    const char *source = recipe->source;
    if (strncmp(source, "\xEF\xBB\xBF", 3) == 0) source += 3; /* legal only at the very start */
    bool told = !program->from_binary && write_kernels(writer, program->handle);
    cl_program plain = told ? NULL : build(queue, &source, 1, recipe->options);
    told = told || write_kernels(writer, plain);
    if (plain) xs_next(clReleaseProgram)(plain);
    if (!told || fputc(0, writer->ahead) < 0 || fputc(0, writer->behind) < 0 ||
        fflush(writer->ahead) || fflush(writer->behind))
        return "the driver does not tell its kernels' arguments";
    const char *parts[] = {PRELUDE, writer->before, "\n#line 1\n", source, writer->after};
    if (!*parts[1]) parts[1] = "\n";
    if (!(program->twin = build(queue, parts, 5, recipe->options)))
        return "the source does not build with a guard around its kernels";
    cl_kernel probe = CL(CreateKernel)(program->twin, "xsched_probe", NULL);
    if (probe) xs_next(clReleaseKernel)(probe);
    bool has_none = !probe || (!variable_bytes(program->handle, queue->device) &&
                               variable_bytes(program->twin, queue->device));
    return has_none ? NULL : "the program may have variables of its own";
}

static bool mentions(const char *text, const char *const *parts) {
    return *parts && (strstr(text, *parts) || mentions(text, parts + 1));
}
#define MENTIONS(text, ...) mentions(text, (const char *const[]){__VA_ARGS__, NULL})

/* Returns why a second build might not be the same program, or NULL. */
static const char *check_text(Program *program, const Recipe *recipe, char **text) {
    Digest now;
    const char *why = gather_text(recipe, PRELUDE, text, &now);
    if (why) return why;
    if (memcmp(&now, &recipe->surroundings, sizeof now) != 0)
        return "included files or the driver's options have changed since the build";
    if (MENTIONS(*text, "__DATE__", "__TIME", "__has_include", "__has_embed"))
        return "the source depends on when or where it is built";
    program->may_wait_on_groups = MENTIONS(*text, "atom", "volatile", "fence", "asm");
    program->may_see_groups = MENTIONS(*text, "local", "group", "barrier", "##");
    return MENTIONS(*text, "xsched_") ? "the source has names that begin with xsched_" : NULL;
}

static const char *try_twin(Program *program, const Queue *queue) {
    Recipe recipe;
    char *text = NULL, *again = NULL;
    Writer writer = {queue};
    writer.ahead = open_memstream(&writer.before, &writer.before_size);
    writer.behind = open_memstream(&writer.after, &writer.after_size);
    const char *why = find_recipe(program, queue->device, &recipe);
    if (!why)
        why =
            writer.ahead && writer.behind ? check_text(program, &recipe, &text) : "memory ran out";
    writer.text = text;
    if (!why) why = build_twin(program, &writer, &recipe);
    if (!why) why = check_text(program, &recipe, &again); /* a file may have changed meanwhile */
    if (writer.ahead) fclose(writer.ahead);
    if (writer.behind) fclose(writer.behind);
    free(writer.before), free(writer.after), free(text), free(again);
    free_recipe(&recipe);
    return why;
}

static const char *why_unlike(const Kernel *kernel, cl_kernel twin, const Queue *queue,
                              bool has_local) {
    const Program *program = kernel->program;
    cl_ulong own_bytes = 0, bytes = 0;
    size_t own_most = 0, most = 0;
    if (!copy_arguments(kernel, twin)) return "its twin refused an argument";
    /* The language leaves open what becomes of the local variables of a kernel that is called. */
    if (!ASK_GROUP(kernel->handle, CL_KERNEL_LOCAL_MEM_SIZE, own_bytes) ||
        !ASK_GROUP(twin, CL_KERNEL_LOCAL_MEM_SIZE, bytes) || (own_bytes && bytes < own_bytes + 4))
        return "the driver loses the local memory of a kernel that is called";
    if (program->may_wait_on_groups && !queue->driver->overlaps_queues)
        return "work-groups may wait on each other, through atomics or volatile";
    bool is_chosen_alike = ASK_GROUP(kernel->handle, CL_KERNEL_WORK_GROUP_SIZE, own_most) &&
                           ASK_GROUP(twin, CL_KERNEL_WORK_GROUP_SIZE, most) && most == own_most &&
                           queue->driver->sizes_by_range;
    if (!has_local && program->may_see_groups && !is_chosen_alike)
        return "the driver is to choose the work-group size, and it matters";
    return NULL;
}

cl_kernel make_twin(Kernel *kernel, const Queue *queue, bool has_local_size, const char **why) {
    Program *program = kernel->program;
    char name[sizeof kernel->name + 16];
    snprintf(name, sizeof name, "xsched_twin_%s", kernel->name);
    pthread_mutex_lock(&program->lock);
    if (!program->device)
        program->why_whole = try_twin(program, queue), program->device = queue->device;
    *why = program->device == queue->device ? program->why_whole
                                            : "the program was first preempted on another device";
    cl_kernel twin = *why ? NULL : CL(CreateKernel)(program->twin, name, NULL);
    pthread_mutex_unlock(&program->lock);
    if (!*why)
        *why = twin ? why_unlike(kernel, twin, queue, has_local_size)
                    : "the kernel can't be called from another";
    if (*why && twin) xs_next(clReleaseKernel)(twin);
    return *why ? NULL : twin;
}
