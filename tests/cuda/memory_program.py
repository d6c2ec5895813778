"""Checks, through cuda.bindings, that each way to allocate is held to a cap of 32 MiB."""

from cuda.bindings import driver as cu

MIB = 1 << 20
OK, FULL = cu.CUresult.CUDA_SUCCESS, cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY


def room():
    return cu.cuMemGetInfo()[1] // MIB


def use(device):
    cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(device)[1])


def place(kind, device=0):
    where = cu.CUmemAllocationProp()
    where.location.type, where.location.id = cu.CUmemLocationType(kind), device
    return where


cu.cuInit(0)
use(0)
assert cu.cuDeviceTotalMem(0)[1] == cu.cuMemGetInfo()[2] == 32 * MIB
stream = cu.cuStreamCreate(0)[1]
for allocate, free in [
    (cu.cuMemAlloc, cu.cuMemFree),
    (lambda size: cu.cuMemAllocManaged(size, 1), cu.cuMemFree),
    (lambda size: cu.cuMemAllocPitch(1024, size // 1024, 4), cu.cuMemFree),
    (lambda size: cu.cuMemAllocAsync(size, 0), lambda memory: cu.cuMemFreeAsync(memory, stream)),
    (lambda size: cu.cuMemAllocFromPoolAsync(size, 0, stream), cu.cuMemFree),
    (lambda size: cu.cuMemCreate(size, place(1), 0), cu.cuMemRelease),
]:
    status, memory, *_ = allocate(20 * MIB)
    assert (status, room(), allocate(13 * MIB)[0]) == (OK, 12, FULL)
    assert (free(memory)[0], room()) == (OK, 32)

# A pool, as llama.cpp grows one. The host's memory in the middle counts for nothing.
pool = int(cu.cuMemAddressReserve(64 * MIB, 0, 0, 0)[1])
for piece, kind in enumerate([1, 2, 1, 1, 1]):
    handle = cu.cuMemCreate(8 * MIB, place(kind), 0)[1]
    assert cu.cuMemMap(pool + piece * 8 * MIB, 8 * MIB, 0, handle, 0)[0] == OK
    assert cu.cuMemRelease(handle)[0] == OK
assert (room(), cu.cuMemCreate(2 * MIB, place(1), 0)[0]) == (0, FULL)
assert cu.cuMemUnmap(pool, 9 * MIB)[0] != OK and room() == 0
assert (cu.cuMemUnmap(pool, 24 * MIB)[0], room()) == (OK, 16)
# The last piece gets its handle back, and a second mapping. Each of those keeps it.
handle = cu.cuMemRetainAllocationHandle(pool + 32 * MIB)[1]
assert cu.cuMemMap(pool, 8 * MIB, 0, handle, 0)[0] == OK
assert cu.cuMemMap(pool, 8 * MIB, 0, handle, 0)[0] != OK
assert (cu.cuMemUnmap(pool + 24 * MIB, 16 * MIB)[0], room()) == (OK, 24)
assert (cu.cuMemUnmap(pool, 8 * MIB)[0], room()) == (OK, 24)
assert (cu.cuMemRelease(handle)[0], room()) == (OK, 32)

# Neither the host's memory, nor another GPU's, nor a graph's.
assert cu.cuMemCreate(40 * MIB, place(2), 0)[0] == cu.cuMemCreate(MIB, place(1, 1), 0)[0] == OK
cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
assert cu.cuMemAllocAsync(MIB, stream)[0] == cu.cuStreamEndCapture(stream)[0] == OK
assert room() == 32

for end in cu.cuDevicePrimaryCtxRelease, cu.cuDevicePrimaryCtxReset:
    cu.cuMemAlloc(20 * MIB)
    use(0)
    cu.cuDevicePrimaryCtxRelease(0)  # which is not the last
    assert room() == 12
    end(0)
    use(0)
    assert room() == 32

cu.cuMemAlloc(5 * MIB)
use(1)
assert room() == 31
print("right", flush=True)
input()
