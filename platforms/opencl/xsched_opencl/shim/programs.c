/* Follows the program's cl_program objects, to know how each was built. */
#include "program.h"

static Map programs = MAP_INITIALIZER;

void hold_program(Program *program) { __atomic_add_fetch(&program->holders, 1, __ATOMIC_RELAXED); }

void drop_program(Program *program) {
    if (!program || __atomic_sub_fetch(&program->holders, 1, __ATOMIC_ACQ_REL)) return;
    if (program->twin) release_after_gates((Release)next.clReleaseProgram, program->twin);
    free_recipe(&program->recipe);
    free(program);
}

static Program *new_program(cl_program handle) {
    static uint64_t count;
    uint64_t serial = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    Program *program = calloc(1, sizeof *program);
    if (program) *program = (Program){1, 1, handle, .origin = FROM_ELSEWHERE, .serial = serial};
    return program;
}

static cl_program follow(cl_program handle, int origin, Digest binary) {
    Program *program = handle && !forked ? new_program(handle) : NULL;
    if (!program) return handle;
    program->origin = origin;
    program->binary = binary;
    pthread_mutex_lock(&programs.lock);
    if (!map_put(&programs, handle, program)) free(program);
    pthread_mutex_unlock(&programs.lock);
    return handle;
}

static Program *find_and_hold(cl_program handle, unsigned new_references) {
    if (forked) return NULL;
    pthread_mutex_lock(&programs.lock);
    Program *program = map_get(&programs, handle);
    if (program) {
        hold_program(program);
        program->references += new_references;
    }
    pthread_mutex_unlock(&programs.lock);
    return program;
}

static void unreference(cl_program handle) {
    if (forked) return;
    pthread_mutex_lock(&programs.lock);
    Program *program = map_get(&programs, handle);
    bool was_last = program && --program->references == 0;
    if (was_last) map_remove(&programs, handle);
    pthread_mutex_unlock(&programs.lock);
    if (was_last) drop_program(program);
}

Program *attach_to_program(cl_program handle) {
    Program *program = find_and_hold(handle, 1);
    return program ? program : new_program(NULL);
}

void detach_from_program(Program *program) {
    if (program->handle) unreference(program->handle);
    drop_program(program);
}

cl_program XCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                    const size_t *lengths, cl_int *status) {
    cl_program handle = next.clCreateProgramWithSource(context, count, strings, lengths, status);
    return follow(handle, FROM_SOURCE, (Digest){0});
}

cl_program XCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                    const size_t *lengths, const unsigned char **binaries,
                                    cl_int *binary_status, cl_int *status) {
    cl_program handle = next.clCreateProgramWithBinary(context, count, devices, lengths, binaries,
                                                       binary_status, status);
    /* Several binaries may come from different sources. */
    if (!handle || count != 1) return handle;
    return follow(handle, FROM_BINARY, digest_of(binaries[0], lengths[0]));
}

cl_int XRetainProgram(cl_program handle) {
    drop_program(find_and_hold(handle, 1));
    return next.clRetainProgram(handle);
}

cl_int XReleaseProgram(cl_program handle) {
    unreference(handle);
    return release_after_gates((Release)next.clReleaseProgram, handle);
}

static void write_recipe(Recipe *recipe, cl_program handle, const char *options) {
    size_t size = 0;
    if (next.clGetProgramInfo(handle, CL_PROGRAM_SOURCE, 0, NULL, &size) != CL_SUCCESS) return;
    *recipe = (Recipe){calloc(1, size + 1), strdup(options)};
    if (recipe->source && recipe->options &&
        next.clGetProgramInfo(handle, CL_PROGRAM_SOURCE, size, recipe->source, NULL) == CL_SUCCESS)
        recipe->surroundings = digest_surroundings(recipe);
    else
        free_recipe(recipe);
}

/* Kernels made from now on belong to this build. No options means that it is not to be copied. */
static void note_build(cl_program handle, const char *options) {
    Program *old = find_and_hold(handle, 0), *program = old ? new_program(handle) : NULL;
    if (program) {
        program->origin = old->origin;
        program->binary = old->binary;
        if (options && old->origin == FROM_SOURCE) write_recipe(&program->recipe, handle, options);
        pthread_mutex_lock(&programs.lock);
        Program *replaced = map_get(&programs, handle);
        program->references = replaced->references;
        map_put(&programs, handle, program);
        pthread_mutex_unlock(&programs.lock);
        drop_program(replaced);
    }
    drop_program(old);
}

/* Noted first, since the driver may call back from inside, and the callback make kernels. */
cl_int XBuildProgram(cl_program handle, cl_uint count, const cl_device_id *devices,
                     const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                     void *argument) {
    /* A build for some of the devices leaves the others with other options. */
    cl_uint all = 0;
    if (count) next.clGetProgramInfo(handle, CL_PROGRAM_NUM_DEVICES, sizeof all, &all, NULL);
    note_build(handle, count < all ? NULL : options ? options : "");
    cl_int status = next.clBuildProgram(handle, count, devices, options, notify, argument);
    if (status != CL_SUCCESS) note_build(handle, NULL);
    return status;
}

cl_int XCompileProgram(cl_program handle, cl_uint count, const cl_device_id *devices,
                       const char *options, cl_uint header_count, const cl_program *headers,
                       const char **header_names, void(CL_CALLBACK *notify)(cl_program, void *),
                       void *argument) {
    note_build(handle, NULL);
    return next.clCompileProgram(handle, count, devices, options, header_count, headers,
                                 header_names, notify, argument);
}

bool find_recipe(Program *program, Recipe *recipe) {
    const Recipe *own = &program->recipe;
    *recipe = (Recipe){0};
    if (program->origin == FROM_BINARY) return recall_recipe(program->binary, recipe);
    if (own->source)
        *recipe = (Recipe){strdup(own->source), strdup(own->options), own->surroundings};
    if (!recipe->source || !recipe->options) free_recipe(recipe);
    return recipe->source;
}

/* Many programs save their binaries, and launch only what they load from those. */
cl_int XGetProgramInfo(cl_program handle, cl_program_info what, size_t room, void *value,
                       size_t *size_out) {
    cl_int status = next.clGetProgramInfo(handle, what, room, value, size_out);
    if (status != CL_SUCCESS || what != CL_PROGRAM_BINARIES || !value) return status;
    Program *program = find_and_hold(handle, 0);
    unsigned char **binaries = value;
    size_t sizes[64], filled = 0;
    Recipe recipe;
    if (program && find_recipe(program, &recipe)) {
        next.clGetProgramInfo(handle, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, &filled);
        for (size_t i = 0; filled <= sizeof sizes && i < filled / sizeof *sizes; i++)
            if (binaries[i] && sizes[i]) remember_recipe(digest_of(binaries[i], sizes[i]), &recipe);
        free_recipe(&recipe);
    }
    drop_program(program);
    return status;
}
