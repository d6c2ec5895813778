/* Follows the program's cl_program objects, to know how each was built. */
#include "program.h"

enum { MAX_BINARIES = 64 };

static XsMap programs;

/* One that we did not see being built is known only to its kernels. */
Program *hold_program(cl_program handle) {
    Program *program = xs_map_get(&programs, handle);
    if (!program && (program = calloc(1, sizeof *program))) program->handle = handle;
    if (program) __atomic_add_fetch(&program->references, 1, __ATOMIC_RELAXED);
    return program;
}

void drop_program(Program *program) {
    if (!program || __atomic_sub_fetch(&program->references, 1, __ATOMIC_ACQ_REL)) return;
    if (program->is_followed) xs_map_remove(&programs, program->handle);
    if (program->twin) xs_next(clReleaseProgram)(program->twin);
    free(program->options);
    free(program);
}

static Program *follow(cl_program handle) {
    Program *program = handle ? hold_program(handle) : NULL;
    if (program && (program->is_followed = xs_map_put(&programs, handle, program))) return program;
    return free(program), NULL;
}

cl_program XCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                    const size_t *lengths, cl_int *status) {
    cl_program handle = CL(CreateProgramWithSource)(context, count, strings, lengths, status);
    follow(handle);
    return handle;
}

cl_program XCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                    const size_t *lengths, const unsigned char **binaries,
                                    cl_int *binary_status, cl_int *status) {
    cl_program handle = CL(CreateProgramWithBinary)(context, count, devices, lengths, binaries,
                                                    binary_status, status);
    Program *program = follow(handle);
    if (program) program->from_binary = true;
    /* Several binaries may come from different sources. */
    if (program && count == 1) digest_of(binaries[0], lengths[0], &program->binary);
    return handle;
}

cl_int XRetainProgram(cl_program handle) {
    if (xs_map_get(&programs, handle)) hold_program(handle);
    return CL(RetainProgram)(handle);
}

cl_int XReleaseProgram(cl_program handle) {
    drop_program(xs_map_get(&programs, handle));
    return xs_next(clReleaseProgram)(handle);
}

static char *source_of(cl_program handle) {
    size_t size = 0;
    CL(GetProgramInfo)(handle, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = size > 1 ? calloc(1, size + 1) : NULL;
    if (source) CL(GetProgramInfo)(handle, CL_PROGRAM_SOURCE, size, source, NULL);
    return source;
}

/* With no options, the build is not one to repeat. */
static void note_build(Program *program, const char *options) {
    static uint64_t builds;
    Recipe recipe = {options && !program->from_binary ? source_of(program->handle) : NULL};
    char *text = NULL;
    pthread_mutex_lock(&program->lock);
    free(program->options);
    program->options = recipe.options = options ? strdup(options) : NULL;
    if (recipe.source && recipe.options) gather_text(&recipe, "", &text, &program->surroundings);
    program->build = __atomic_add_fetch(&builds, 1, __ATOMIC_RELAXED);
    if (program->twin) xs_next(clReleaseProgram)(program->twin);
    program->twin = NULL;
    program->device = NULL;
    pthread_mutex_unlock(&program->lock);
    free(recipe.source);
    free(text);
}

/* Noted first, since the driver may call back from inside, and the callback make kernels. */
cl_int XBuildProgram(cl_program handle, cl_uint count, const cl_device_id *devices,
                     const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                     void *argument) {
    Program *program = xs_map_get(&programs, handle) ? hold_program(handle) : NULL;
    /* A build for some of the devices leaves the others with other options. */
    cl_uint all = 0;
    if (program && count) (void)ASK(GetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES, all);
    if (program) note_build(program, count < all ? NULL : options ?: "");
    cl_int status = CL(BuildProgram)(handle, count, devices, options, notify, argument);
    if (program && status != CL_SUCCESS) note_build(program, NULL);
    drop_program(program);
    return status;
}

const char *find_recipe(Program *program, cl_device_id device, Recipe *recipe) {
    char asked[4096] = "";
    *recipe = (Recipe){0};
    if (program->from_binary && !digest_of("", 0, &recipe->surroundings))
        return "its program came from a binary: install libxxhash0";
    if (program->from_binary)
        return recall_recipe(program->binary, recipe)
                   ? NULL
                   : "it came from a binary made outside xsched: clear the program's cache";
    /* The Python HwQueue is given kernels whose builds went past us. */
    bool is_known = program->is_followed ? program->options != NULL
                                         : !CL(GetProgramBuildInfo)(program->handle, device,
                                                                    CL_PROGRAM_BUILD_OPTIONS,
                                                                    sizeof asked, asked, NULL);
    if (is_known)
        *recipe = (Recipe){source_of(program->handle), strdup(program->options ?: asked),
                           program->surroundings};
    return recipe->source && recipe->options ? NULL
                                             : "the program was not built from source in one step";
}

/* Many programs save their binaries, and launch only what they load from those. */
cl_int XGetProgramInfo(cl_program handle, cl_program_info what, size_t room, void *value,
                       size_t *size_out) {
    cl_int status = CL(GetProgramInfo)(handle, what, room, value, size_out);
    bool has_binaries = status == CL_SUCCESS && what == CL_PROGRAM_BINARIES && value;
    Program *program = has_binaries ? xs_map_get(&programs, handle) : NULL;
    unsigned char **binaries = value;
    size_t sizes[MAX_BINARIES], filled = 0;
    Recipe recipe = {0};
    Digest digest;
    if (program && !find_recipe(program, NULL, &recipe) &&
        !CL(GetProgramInfo)(handle, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &filled))
        for (size_t i = 0; i < filled / sizeof *sizes; i++)
            if (binaries[i] && sizes[i] && digest_of(binaries[i], sizes[i], &digest))
                remember_recipe(digest, &recipe);
    free_recipe(&recipe);
    return status;
}
