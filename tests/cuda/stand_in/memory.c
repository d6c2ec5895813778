/* Memory, which is the host's, and its copies and fills. */
#include "driver.h"

#include <malloc.h>

enum { BYTES_PER_NS = 10 };

static CUresult allocate(void *made, size_t bytes) {
    CUcontext context;
    TRY(current(&context));
    if (!made || !bytes) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > TOTAL_BYTES || !take_room(bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    add_use(malloc_usable_size(*(void **)made = calloc(1, bytes)) - bytes);
    return CUDA_SUCCESS;
}

CUresult do_cuMemAlloc_v2(CUdeviceptr *made, size_t bytes) {
    return check_unsafe_call() ?: allocate(made, bytes);
}

CUresult do_cuMemFree_v2(CUdeviceptr memory) {
    TRY(check_unsafe_call());
    for (Lane *lane = lanes; lane; lane = lane->next) await((Point){lane, lane->submitted});
    add_use(-malloc_usable_size((void *)memory));
    return free((void *)memory), CUDA_SUCCESS;
}

CUresult do_cuMemAllocManaged(CUdeviceptr *made, size_t bytes, unsigned flags) {
    has_managed_memory = true;
    return do_cuMemAlloc_v2(made, bytes);
}

CUresult do_cuMemAllocPitch_v2(CUdeviceptr *made, size_t *pitch, size_t width, size_t height,
                               unsigned element) {
    return do_cuMemAlloc_v2(made, (*pitch = (width + 511) / 512 * 512) * height);
}

CUresult do_cuMemAllocAsync(CUdeviceptr *made, size_t bytes, CUstream stream) {
    return allocate(made, bytes);
}

CUresult do_cuMemAllocFromPoolAsync(CUdeviceptr *made, size_t bytes, CUmemoryPool pool,
                                    CUstream stream) {
    return allocate(made, bytes);
}

CUresult do_cuMemFreeAsync(CUdeviceptr memory, CUstream stream) { return do_cuMemFree_v2(memory); }

/* ---- Memory that the program maps itself. It takes room, but has no content. ---- */

typedef struct {
    size_t bytes, references; /* its handles and its mappings */
} Physical;

static struct Mapping {
    CUdeviceptr address;
    Physical *physical;
} mappings[1024];

static void let_go(Physical *physical) {
    if (--physical->references) return;
    add_use(-physical->bytes);
    free(physical);
}

static struct Mapping *mapping_at(CUdeviceptr address) {
    for (size_t i = 0; i < COUNT(mappings); i++)
        if (mappings[i].address == address) return &mappings[i];
    return NULL;
}

CUresult do_cuMemCreate(CUmemGenericAllocationHandle *made, size_t bytes,
                        const CUmemAllocationProp *where, unsigned long long flags) {
    if (!where || !bytes) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > TOTAL_BYTES || !take_room(bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    Physical *physical = malloc(sizeof *physical);
    *physical = (Physical){bytes, 1};
    return *made = (uintptr_t)physical, CUDA_SUCCESS;
}

CUresult do_cuMemRelease(CUmemGenericAllocationHandle handle) {
    return let_go((Physical *)handle), CUDA_SUCCESS;
}

CUresult do_cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment,
                                CUdeviceptr wish, unsigned long long flags) {
    static CUdeviceptr next = 1ull << 48;
    return *address = next, next += bytes, CUDA_SUCCESS;
}

CUresult do_cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                     CUmemGenericAllocationHandle handle, unsigned long long flags) {
    Physical *physical = (Physical *)handle;
    if (offset || bytes != physical->bytes || mapping_at(address)) return CUDA_ERROR_INVALID_VALUE;
    physical->references++;
    return *mapping_at(0) = (struct Mapping){address, physical}, CUDA_SUCCESS;
}

CUresult do_cuMemUnmap(CUdeviceptr address, size_t bytes) {
    CUdeviceptr end = address;
    while (end < address + bytes && mapping_at(end)) end += mapping_at(end)->physical->bytes;
    if (end != address + bytes) return CUDA_ERROR_INVALID_VALUE;
    while (address < end) {
        struct Mapping *mapping = mapping_at(address);
        address += mapping->physical->bytes;
        let_go(mapping->physical);
        mapping->address = 0;
    }
    return CUDA_SUCCESS;
}

CUresult do_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    struct Mapping *mapping = mapping_at((CUdeviceptr)address);
    if (!mapping) return CUDA_ERROR_INVALID_VALUE;
    mapping->physical->references++;
    return *handle = (uintptr_t)mapping->physical, CUDA_SUCCESS;
}

/* ---- The host's memory, sizes, copies and fills ---- */

CUresult do_cuMemHostAlloc(void **made, size_t bytes, unsigned flags) {
    return *made = calloc(1, bytes), check_unsafe_call();
}

CUresult do_cuMemFreeHost(void *memory) { return free(memory), CUDA_SUCCESS; }

CUresult do_cuMemGetInfo_v2(size_t *unused, size_t *total) {
    return *unused = free_bytes(), *total = TOTAL_BYTES, CUDA_SUCCESS;
}

CUresult do_cuDeviceTotalMem_v2(size_t *total, CUdevice device) {
    return *total = TOTAL_BYTES, CUDA_SUCCESS;
}

static void copy(Command *command) {
    memmove((void *)command->words[0], (void *)command->words[1], command->words[2]);
}

static void fill(Command *command) {
    for (size_t i = 0; i < command->words[2]; i++)
        ((uint32_t *)command->words[0])[i] = command->words[1];
}

CUresult do_cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    return enqueue(stream,
                   (Command){"fill", 2000 + count / BYTES_PER_NS, fill, {to, value, count}});
}

CUresult do_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return enqueue(stream, (Command){"copy", 2000 + bytes / BYTES_PER_NS, copy, {to, from, bytes}});
}

CUresult do_cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return do_cuMemcpyAsync(to, from, bytes, stream);
}

CUresult do_cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return do_cuMemcpyAsync(to, (CUdeviceptr)from, bytes, stream);
}

CUresult do_cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return do_cuMemcpyAsync((CUdeviceptr)to, from, bytes, stream);
}

CUresult do_cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    return do_cuMemcpyHtoDAsync_v2(to, from, bytes, NULL) ?: do_cuStreamSynchronize(NULL);
}

CUresult do_cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
    return do_cuMemcpyDtoHAsync_v2(to, from, bytes, NULL) ?: do_cuStreamSynchronize(NULL);
}
