/* Follows the program's kernels, and keeps their arguments for a twin that may come later. */
#include "program.h"

enum { EXEC_INFO_KINDS = 2 }; /* SVM_PTRS and SVM_FINE_GRAIN_SYSTEM, which are consecutive */

static Map kernels = MAP_INITIALIZER;

Kernel *find_kernel(cl_kernel handle) { return map_find(&kernels, handle); }

static char *name_of(cl_kernel handle) {
    size_t size = 0;
    next.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
    char *name = calloc(1, size + 1);
    if (name) next.clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, size, name, NULL);
    return name;
}

static void free_kernel(Kernel *kernel) {
    if (kernel->twin) release_after_gates((Release)next.clReleaseKernel, kernel->twin);
    if (kernel->program) detach_from_program(kernel->program);
    for (cl_uint i = 0; kernel->arguments && i < kernel->argument_count + EXEC_INFO_KINDS; i++)
        free(kernel->arguments[i].value);
    free(kernel->arguments);
    free(kernel);
}

static Kernel *follow(cl_kernel handle, cl_program program) {
    Kernel *kernel = handle && !forked ? calloc(1, sizeof *kernel) : NULL;
    if (!kernel) return NULL;
    *kernel =
        (Kernel){1, handle, attach_to_program(program), .launching = PTHREAD_MUTEX_INITIALIZER};
    next.clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof(cl_uint), &kernel->argument_count,
                         NULL);
    kernel->arguments = calloc(kernel->argument_count + EXEC_INFO_KINDS, sizeof(Argument));

    /* Some programs make a kernel anew for each launch, and its timings must carry over. */
    char *name = name_of(handle);
    uint64_t build = kernel->program ? kernel->program->serial : 0;
    kernel->name_key = xs_key(build, name ? digest_of(name, strlen(name)).low : 0);
    free(name);

    pthread_mutex_lock(&kernels.lock);
    bool kept = kernel->program && kernel->arguments && map_put(&kernels, handle, kernel);
    pthread_mutex_unlock(&kernels.lock);
    if (!kept) free_kernel(kernel);
    return kept ? kernel : NULL;
}

static void keep_argument(Kernel *kernel, cl_uint index, int kind, size_t size, const void *value) {
    Argument *argument = &kernel->arguments[index];
    if (value && size > argument->capacity) {
        free(argument->value);
        argument->value = malloc(size);
        argument->capacity = argument->value ? size : 0;
    }
    if (value && size > argument->capacity) {
        kernel->why_whole = "memory ran out";
        return;
    }
    if (value && size) memcpy(argument->value, value, size);
    argument->kind = kind;
    argument->size = size;
    argument->mirrored = false;
}

cl_kernel XCreateKernel(cl_program program, const char *name, cl_int *status) {
    cl_kernel handle = next.clCreateKernel(program, name, status);
    follow(handle, program);
    return handle;
}

cl_int XCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *handles,
                               cl_uint *count_out) {
    cl_uint own_count = 0, *count = count_out ? count_out : &own_count;
    cl_int status = next.clCreateKernelsInProgram(program, room, handles, count);
    for (cl_uint i = 0; status == CL_SUCCESS && handles && i < XS_MIN(*count, room); i++)
        follow(handles[i], program);
    return status;
}

cl_kernel XCloneKernel(cl_kernel source, cl_int *status) {
    cl_kernel handle = next.clCloneKernel(source, status);
    Kernel *original = find_kernel(source);
    Kernel *clone = original ? follow(handle, original->program->handle) : NULL;
    if (!clone) return handle;
    clone->why_whole = original->why_whole;
    for (cl_uint i = 0; i < clone->argument_count + EXEC_INFO_KINDS; i++) {
        Argument *from = &original->arguments[i];
        keep_argument(clone, i, from->kind, from->size,
                      from->kind == NO_VALUE ? NULL : from->value);
    }
    return handle;
}

cl_int XRetainKernel(cl_kernel handle) {
    Kernel *kernel = find_kernel(handle);
    if (kernel) __atomic_add_fetch(&kernel->references, 1, __ATOMIC_RELAXED);
    return next.clRetainKernel(handle);
}

cl_int XReleaseKernel(cl_kernel handle) {
    Kernel *kernel = find_kernel(handle);
    if (kernel && __atomic_sub_fetch(&kernel->references, 1, __ATOMIC_ACQ_REL) == 0) {
        pthread_mutex_lock(&kernels.lock);
        map_remove(&kernels, handle);
        pthread_mutex_unlock(&kernels.lock);
        free_kernel(kernel);
    }
    return release_after_gates((Release)next.clReleaseKernel, handle);
}

cl_int XSetKernelArg(cl_kernel handle, cl_uint index, size_t size, const void *value) {
    cl_int status = next.clSetKernelArg(handle, index, size, value);
    Kernel *kernel = status == CL_SUCCESS ? find_kernel(handle) : NULL;
    if (kernel && index < kernel->argument_count)
        keep_argument(kernel, index, value ? VALUE : NO_VALUE, size, value);
    return status;
}

cl_int XSetKernelArgSVMPointer(cl_kernel handle, cl_uint index, const void *pointer) {
    cl_int status = next.clSetKernelArgSVMPointer(handle, index, pointer);
    Kernel *kernel = status == CL_SUCCESS ? find_kernel(handle) : NULL;
    if (kernel && index < kernel->argument_count)
        keep_argument(kernel, index, SVM_POINTER, sizeof pointer, &pointer);
    return status;
}

cl_int XSetKernelExecInfo(cl_kernel handle, cl_kernel_exec_info what, size_t size,
                          const void *value) {
    cl_int status = next.clSetKernelExecInfo(handle, what, size, value);
    Kernel *kernel = status == CL_SUCCESS ? find_kernel(handle) : NULL;
    cl_uint which = what - CL_KERNEL_EXEC_INFO_SVM_PTRS;
    if (kernel && which < EXEC_INFO_KINDS)
        keep_argument(kernel, kernel->argument_count + which, value ? VALUE : NO_VALUE, size,
                      value);
    else if (kernel)
        kernel->why_whole = "the kernel has a vendor's execution settings";
    return status;
}

static cl_int mirror(Kernel *kernel, cl_uint index) {
    Argument *argument = &kernel->arguments[index];
    const void *value = argument->kind == NO_VALUE ? NULL : argument->value;
    if (index >= kernel->argument_count) {
        cl_kernel_exec_info what = CL_KERNEL_EXEC_INFO_SVM_PTRS + index - kernel->argument_count;
        return next.clSetKernelExecInfo(kernel->twin, what, argument->size, value);
    }
    if (argument->kind == SVM_POINTER)
        return next.clSetKernelArgSVMPointer(kernel->twin, index, *(void *const *)value);
    return next.clSetKernelArg(kernel->twin, index, argument->size, value);
}

bool prepare_twin_kernel(Kernel *kernel) {
    if (!kernel->twin) {
        cl_device_id device = kernel->program->device;
        char *name = name_of(kernel->handle);
        kernel->twin = name ? next.clCreateKernel(kernel->program->twin, name, NULL) : NULL;
        free(name);
        if (!kernel->twin) return false;
        next.clGetKernelWorkGroupInfo(kernel->twin, device, CL_KERNEL_WORK_GROUP_SIZE,
                                      sizeof(size_t), &kernel->twin_max_local, NULL);
        next.clGetKernelWorkGroupInfo(kernel->twin, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                      sizeof kernel->required_local, kernel->required_local, NULL);
    }
    for (cl_uint i = 0; i < kernel->argument_count + EXEC_INFO_KINDS; i++) {
        Argument *argument = &kernel->arguments[i];
        if (argument->kind == UNSET || argument->mirrored) continue;
        if (mirror(kernel, i) != CL_SUCCESS) return false;
        argument->mirrored = true;
    }
    return true;
}
