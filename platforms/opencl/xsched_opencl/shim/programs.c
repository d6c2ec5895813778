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
    if (xs_map_get(&programs, program->handle) == program)
        xs_map_remove(&programs, program->handle);
    if (program->twin) xs_next(clReleaseProgram)(program->twin);
    free(program);
}

Program *follow_program(cl_program handle) {
    Program *program = handle ? hold_program(handle) : NULL;
    return program && xs_map_put(&programs, handle, program) ? program : (free(program), NULL);
}

void follow_binary(cl_program handle, cl_uint count, const unsigned char **binaries,
                   const size_t *lengths) {
    Program *program = follow_program(handle);
    if (program) program->from_binary = true;
    /* Several binaries may come from different sources. */
    if (program && count == 1) digest_of(binaries[0], lengths[0], &program->binary);
}

Program *hold_if_followed(cl_program handle) {
    return xs_map_get(&programs, handle) ? hold_program(handle) : NULL;
}

cl_int XReleaseProgram(cl_program handle) {
    drop_program(xs_map_get(&programs, handle));
    return xs_next(clReleaseProgram)(handle);
}

/* False if the driver has no source for it, as after a link. */
static bool ask_recipe(Program *program, cl_device_id device, Recipe *recipe) {
    size_t size = 0, length = 0;
    CL(GetProgramInfo)(program->handle, CL_PROGRAM_SOURCE, 0, NULL, &size);
    cl_program_build_info options = CL_PROGRAM_BUILD_OPTIONS;
    if (device) CL(GetProgramBuildInfo)(program->handle, device, options, 0, NULL, &length);
    *recipe = (Recipe){calloc(1, size + 1), calloc(1, length + 1), program->surroundings};
    return size > 1 && recipe->source && recipe->options &&
           !CL(GetProgramInfo)(program->handle, CL_PROGRAM_SOURCE, size, recipe->source, NULL) &&
           (!length || !CL(GetProgramBuildInfo)(program->handle, device, options, length,
                                                recipe->options, NULL));
}

void note_build(cl_program handle, const char *options) {
    static uint64_t builds;
    Program *program = xs_map_get(&programs, handle);
    if (!program) return;
    XS_LOCKED(&program->lock);
    Recipe recipe = {0};
    char *text = NULL;
    if (!program->from_binary && ask_recipe(program, NULL, &recipe))
        gather_text(&(Recipe){recipe.source, (char *)options ?: ""}, "", &text,
                    &program->surroundings);
    program->build = __atomic_add_fetch(&builds, 1, __ATOMIC_RELAXED);
    if (program->twin) xs_next(clReleaseProgram)(program->twin);
    program->twin = NULL;
    program->device = NULL;
    free_recipe(&recipe), free(text);
}

const char *find_recipe(Program *program, cl_device_id device, Recipe *recipe) {
    *recipe = (Recipe){0};
    if (!program->from_binary)
        return ask_recipe(program, device, recipe)
                   ? NULL
                   : "the program was not built from source in one step";
    if (!digest_of("", 0, &(Digest){0})) return "it came from a binary: install libxxhash0";
    if (recall_recipe(program->binary, recipe)) return NULL;
    return "it came from a binary made outside xsched: clear the program's cache";
}

/* Many programs save their binaries, and launch only what they load from those. */
void note_binaries(cl_program handle, unsigned char **binaries) {
    Program *program = binaries ? xs_map_get(&programs, handle) : NULL;
    size_t sizes[MAX_BINARIES], filled = 0;
    cl_device_id devices[MAX_BINARIES];
    if (!program || !ASK(GetProgramInfo, handle, CL_PROGRAM_DEVICES, devices) ||
        CL(GetProgramInfo)(handle, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &filled))
        return;
    for (size_t i = 0; i < filled / sizeof *sizes; i++) {
        Recipe recipe;
        Digest digest;
        if (!find_recipe(program, devices[i], &recipe) && binaries[i] && sizes[i] &&
            digest_of(binaries[i], sizes[i], &digest))
            remember_recipe(digest, &recipe);
        free_recipe(&recipe);
    }
}
