/* Follows the program's kernels, and keeps their arguments for a twin. */
#include "program.h"

enum { MAX_SETTINGS = 8 };

static XsMap kernels;

Kernel *find_kernel(cl_kernel handle) { return xs_map_get(&kernels, handle); }

static void free_kernel(Kernel *kernel) {
    drop_program(kernel->program);
    for (cl_uint i = 0; i < kernel->slots; i++) free(kernel->arguments[i].value);
    free(kernel);
}

Kernel *follow_kernel(cl_kernel handle) {
    cl_uint count;
    cl_program program;
    if (!handle || !ASK(GetKernelInfo, handle, CL_KERNEL_NUM_ARGS, count) ||
        !ASK(GetKernelInfo, handle, CL_KERNEL_PROGRAM, program))
        return NULL;
    Kernel *kernel = calloc(1, sizeof *kernel + (count + MAX_SETTINGS) * sizeof(Argument));
    if (!kernel) return NULL;
    *kernel = (Kernel){1, handle, hold_program(program), .argument_count = count,
                       .slots = count + MAX_SETTINGS};
    if (!ASK(GetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME, kernel->name))
        kernel->why_whole = "the kernel's name is too long";
    kernel->traced_name = xs_name(kernel->name);
    /* Some programs make a kernel anew for each launch, and its timings must carry over. */
    if (kernel->program)
        kernel->key = xs_key_text(kernel->program->build ?: (uintptr_t)program, kernel->name);
    if (kernel->program && xs_map_put(&kernels, handle, kernel)) return kernel;
    return free_kernel(kernel), NULL;
}

/* A count of rounds may turn a short kernel into a long one, so each size is timed on its own. */
static void note_magnitude(Kernel *kernel, Argument *argument, size_t size, const void *value) {
    uint64_t number = 0;
    if (value && size <= sizeof number) memcpy(&number, value, size);
    unsigned magnitude = (64 - __builtin_clzll(number | 1)) / 2;
    if (magnitude == argument->magnitude) return;
    uint64_t place = xs_key(0, argument - kernel->arguments);
    kernel->key ^= xs_key(place, magnitude) ^ xs_key(place, argument->magnitude);
    argument->magnitude = magnitude;
}

cl_int keep_argument(cl_int status, cl_kernel handle, int kind, cl_uint index, size_t size,
                     const void *value) {
    Kernel *kernel = status == CL_SUCCESS ? find_kernel(handle) : NULL;
    if (!kernel) return status;
    cl_uint slot = kind == SETTING ? kernel->argument_count : index;
    while (kind == SETTING && slot < kernel->slots && kernel->arguments[slot].kind &&
           kernel->arguments[slot].index != index)
        slot++;
    Argument *argument = &kernel->arguments[XS_MIN(slot, kernel->slots - 1)];
    if (value && size > argument->capacity) {
        free(argument->value);
        argument->capacity = (argument->value = malloc(size)) ? size : 0;
    }
    if (slot >= kernel->slots || (value && size > argument->capacity))
        return kernel->why_whole = "an argument could not be kept", status;
    if (value && size) memcpy(argument->value, value, size);
    if (kind == VALUE) note_magnitude(kernel, argument, size, value);
    argument->kind = kind;
    argument->index = index;
    argument->size = size;
    return status;
}

cl_int XCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *handles,
                               cl_uint *count_out) {
    cl_uint own_count = 0, *count = count_out ?: &own_count;
    cl_int status = CL(CreateKernelsInProgram)(program, room, handles, count);
    for (cl_uint i = 0; status == CL_SUCCESS && handles && i < XS_MIN(*count, room); i++)
        follow_kernel(handles[i]);
    return status;
}

void follow_clone(cl_kernel source, cl_kernel handle) {
    Kernel *original = find_kernel(source), *clone = original ? follow_kernel(handle) : NULL;
    if (clone) clone->why_whole = original->why_whole;
    for (cl_uint i = 0; clone && i < clone->slots; i++) {
        Argument *from = &original->arguments[i];
        const void *value = from->kind == NO_VALUE ? NULL : from->value;
        if (from->kind)
            keep_argument(CL_SUCCESS, handle, from->kind, from->index, from->size, value);
    }
}

void hold_kernel(Kernel *kernel) {
    if (kernel) __atomic_add_fetch(&kernel->references, 1, __ATOMIC_RELAXED);
}

cl_int XReleaseKernel(cl_kernel handle) {
    Kernel *kernel = find_kernel(handle);
    if (kernel && __atomic_sub_fetch(&kernel->references, 1, __ATOMIC_ACQ_REL) == 0) {
        xs_map_remove(&kernels, handle);
        free_kernel(kernel);
    }
    return xs_next(clReleaseKernel)(handle);
}

static cl_int copy_argument(const Argument *from, cl_kernel twin) {
    switch (from->kind) {
    case VALUE: return CL(SetKernelArg)(twin, from->index, from->size, from->value);
    case NO_VALUE: return CL(SetKernelArg)(twin, from->index, from->size, NULL);
    case SVM_POINTER: return CL(SetKernelArgSVMPointer)(twin, from->index, *(void **)from->value);
#ifdef cl_intel_unified_shared_memory
    case USM_POINTER:
        return CL(SetKernelArgMemPointerINTEL)(twin, from->index, *(void **)from->value);
#endif
    case SETTING: return CL(SetKernelExecInfo)(twin, from->index, from->size, from->value);
    default: return CL_SUCCESS;
    }
}

bool copy_arguments(const Kernel *kernel, cl_kernel twin) {
    for (cl_uint i = 0; i < kernel->slots; i++)
        if (copy_argument(&kernel->arguments[i], twin) != CL_SUCCESS) return false;
    return true;
}
