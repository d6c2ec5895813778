/* The tenant of tenant.h, on CUDA's driver API. A request steps the start of each allocation.
 * `managed` allocates managed memory. `name` makes a call that the description does not name, by
 * a look-up, as NVIDIA's runtime would. */
#include "../../benchmarks/yardstick/cukernels.h"
#undef CHECK
#include "tenant.h"

enum { ITEMS = 256 };

static CUfunction step_all;
static uint32_t rounds;
static struct Block {
    CUdeviceptr memory;
    uint32_t launches;
} blocks[MOST_BLOCKS];

static bool allocate_block(unsigned number, uint64_t bytes) {
    struct Block *block = &blocks[number];
    CUresult status = cuMemAlloc(&block->memory, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return false;
    uint32_t start[ITEMS];
    for (uint32_t i = 0; i < ITEMS; i++) start[i] = i;
    block->launches = 0;
    CHECK(!status && !cuMemcpyHtoD(block->memory, start, sizeof start));
    return true;
}

static void free_block(unsigned number) { CHECK(!cuMemFree(blocks[number].memory)); }

static void work(void) {
    for (struct Block *block = blocks; block < blocks + block_count; block++->launches++) {
        void *arguments[] = {&block->memory, &rounds, &(uint32_t){MULTIPLIER}, &block->launches};
        CHECK(!cuLaunchKernel(step_all, 1, 1, 1, ITEMS, 1, 1, 0, NULL, arguments, NULL));
    }
    CHECK(!cuStreamSynchronize(NULL));
}

static bool is_right(unsigned number) {
    uint32_t found[ITEMS];
    CHECK(!cuMemcpyDtoH(found, blocks[number].memory, sizeof found));
    return is_correct(found, ITEMS, rounds, blocks[number].launches);
}

static uint64_t free_bytes(void) {
    size_t left, total;
    CHECK(!cuMemGetInfo(&left, &total));
    return left;
}

static __typeof__(cuDeviceGetName) *get_name;

static void do_other(const char *command, double number) {
    if (!strcmp(command, "name"))
        CHECK(!get_name((char[100]){0}, 100, 0));
    else
        CHECK(!strcmp(command, "managed") && !cuMemAllocManaged(&(CUdeviceptr){0}, 4096, 1));
    puts("ok");
}

int main(void) {
    rounds = atoi(getenv("ITERATIONS") ?: "1");
    CUcontext context;
    CUmodule module;
    CHECK(!cuGetProcAddress("cuDeviceGetName", (void **)&get_name, CUDA_VERSION, 0, NULL));
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    CHECK(!cuModuleLoadData(&module, PTX) && !cuModuleGetFunction(&step_all, module, "step_all"));
    serve();
    CHECK(!cuDevicePrimaryCtxRelease(0));
}
