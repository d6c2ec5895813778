"""Prints the MiB that the driver and NVML tell of, and those that can be allocated or mapped."""

import ctypes
from ctypes import byref, c_size_t

import pynvml
from sections import section

MIB, MOST_PIECES = 1 << 20, 32
PIECE, ZERO = c_size_t(64 * MIB), c_size_t(0)
PINNED_ON_DEVICE_0 = (ctypes.c_int * 16)(1, 0, 1, 0)  # a CUmemAllocationProp
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not driver.cuInit(0)
assert not driver.cuDevicePrimaryCtxRetain(byref(context), 0)
assert not driver.cuCtxSetCurrent(context)


@section
def size():
    total = c_size_t()
    assert not driver.cuMemGetInfo_v2(byref(c_size_t()), byref(total))
    return total.value // MIB


@section
def size_by_nvml():
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total // MIB


@section
def mapped():
    """Grows a pool as llama.cpp does, and unmaps it in one call."""
    pool, handle, size = c_size_t(), c_size_t(), 0
    room = c_size_t(MOST_PIECES * PIECE.value)
    assert not driver.cuMemAddressReserve(byref(pool), room, ZERO, ZERO, ZERO)
    while size < room.value and not driver.cuMemCreate(
        byref(handle), PIECE, PINNED_ON_DEVICE_0, ZERO
    ):
        assert not driver.cuMemMap(c_size_t(pool.value + size), PIECE, ZERO, handle, ZERO)
        assert not driver.cuMemRelease(handle)
        size += PIECE.value
    assert not size or not driver.cuMemUnmap(pool, c_size_t(size))
    return size // MIB


@section
def allocated_afterwards():
    pieces = 0
    while pieces < MOST_PIECES and not driver.cuMemAlloc_v2(byref(c_size_t()), PIECE):
        pieces += 1
    return pieces * PIECE.value // MIB
