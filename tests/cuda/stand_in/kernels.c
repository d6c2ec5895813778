/* Modules and launches. No PTX is read: the two kernels of benchmarks/yardstick/cukernels.h, and
 * `append(log, number)`, are known by their names. Any other only takes time. */
#include "driver.h"

#include <unistd.h>

enum { KERNEL_NS = 200000, ROUNDS_PER_US = 400 };

CUresult do_cuModuleLoadData(CUmodule *module, const void *image) {
    CUcontext context;
    TRY(current(&context));
    return *module = (CUmodule)context, check_unsafe_call();
}

CUresult do_cuModuleUnload(CUmodule module) { return CUDA_SUCCESS; }

CUresult do_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return *function = (CUfunction)strdup(name), CUDA_SUCCESS;
}

CUresult do_cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                              void **jit_values, unsigned jit_count, CUlibraryOption *options,
                              void **values, unsigned count) {
    return *library = malloc(1), CUDA_SUCCESS;
}

CUresult do_cuLibraryUnload(CUlibrary library) { return free(library), CUDA_SUCCESS; }

CUresult do_cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    return do_cuModuleGetFunction((CUfunction *)kernel, NULL, name);
}

CUresult do_cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    return do_cuModuleGetFunction(function, NULL, (char *)kernel);
}

CUresult do_cuKernelGetAttribute(int *value, CUfunction_attribute which, CUkernel kernel,
                                 CUdevice device) {
    return *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0, CUDA_SUCCESS;
}

static void step_all(Command *command) {
    uint32_t *x = (uint32_t *)command->words[0], items = command->words[4];
    uint32_t a = command->words[2], c = command->words[3] + items, scale = 1, shift = 0;
    for (uint32_t rounds = command->words[1]; rounds; rounds /= 2, c += c * a, a *= a)
        if (rounds % 2) scale *= a, shift = shift * a + c;
    for (uint32_t i = 0; i < items; i++) x[i] = x[i] * scale + shift;
}

static void await_flag(Command *command) {
    while (!*(volatile uint32_t *)command->words[0]) usleep(500);
}

static void append(Command *command) {
    uint32_t *log = (uint32_t *)command->words[0];
    log[1 + log[0]] = command->words[1];
    __atomic_add_fetch(log, 1, __ATOMIC_RELEASE);
}

static Command kernel(CUfunction function, uint64_t items, void **arguments) {
    Command command = {(char *)function, KERNEL_NS, .words[4] = items};
    if (!strcmp(command.name, "step_all")) command.run = step_all;
    if (!strcmp(command.name, "await_flag")) command.run = await_flag;
    if (!strcmp(command.name, "append")) command.run = append;
    if (command.run == append) command.words[1] = *(uint32_t *)arguments[1];
    if (command.run) command.words[0] = *(CUdeviceptr *)arguments[0];
    if (command.run != step_all) return command;
    for (int i = 1; i < 4; i++) command.words[i] = *(uint32_t *)arguments[i];
    command.ns = 2000 + command.words[1] * 1000 / ROUNDS_PER_US;
    return command;
}

CUresult do_cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                           unsigned x, unsigned y, unsigned z, unsigned shared, CUstream stream,
                           void **arguments, void **extra) {
    Lane *lane;
    TRY(find_lane(stream, &lane));
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    uint64_t items = 1ull * grid_x * grid_y * grid_z * x * y * z;
    if (!items || x * y * z > 1024) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, kernel(function, items, arguments));
}

CUresult do_cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                      unsigned grid_z, unsigned x, unsigned y, unsigned z,
                                      unsigned shared, CUstream stream, void **arguments) {
    return do_cuLaunchKernel(function, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments,
                             NULL);
}

CUresult do_cuLaunchKernelEx(const CUlaunchConfig *how, CUfunction function, void **arguments,
                             void **extra) {
    if (!how) return CUDA_ERROR_INVALID_VALUE;
    return do_cuLaunchKernel(function, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX,
                             how->blockDimY, how->blockDimZ, 0, how->hStream, arguments, extra);
}

static void call_host(Command *command) {
    ((CUhostFn)command->words[0])((void *)command->words[1]);
}

CUresult do_cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    return enqueue(stream, (Command){.run = call_host, {(uintptr_t)function, (uintptr_t)data}});
}

CUresult do_cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS_v1 *how) {
    *node = (CUgraphNode)&graph->nodes[graph->count];
    graph->nodes[graph->count++] =
        kernel(how->func, how->gridDimX * how->blockDimX, how->kernelParams);
    return CUDA_SUCCESS;
}

CUresult do_cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS_v1 *how) {
    *(Command *)node = kernel(how->func, how->gridDimX * how->blockDimX, how->kernelParams);
    return CUDA_SUCCESS;
}
