"""The part of the OpenCL API that our Python code calls. Every handle is an integer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cffi

from xsched import XschedError
from xsched.ports import bind
from xsched_opencl._locate import SONAME, find_headers

_NAMES = """
    clGetPlatformIDs clGetDeviceIDs clGetDeviceInfo clCreateContext clReleaseContext
    clCreateCommandQueue clGetCommandQueueInfo clRetainCommandQueue clReleaseCommandQueue clFinish
    clCreateBuffer clEnqueueReadBuffer clEnqueueWriteBuffer clReleaseMemObject
    clCreateProgramWithSource clBuildProgram clGetProgramInfo clGetProgramBuildInfo clReleaseProgram
    clCreateKernel clGetKernelInfo clGetKernelArgInfo clSetKernelArg clEnqueueNDRangeKernel
    clReleaseKernel
    CL_DEVICE_TYPE_ALL CL_DEVICE_NAME CL_DEVICE_MAX_COMPUTE_UNITS CL_DEVICE_MAX_WORK_GROUP_SIZE
    CL_DEVICE_MAX_MEM_ALLOC_SIZE CL_DEVICE_GLOBAL_MEM_SIZE CL_DEVICE_GLOBAL_MEM_CACHE_SIZE
    CL_QUEUE_PROPERTIES CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    CL_PROGRAM_BUILD_LOG CL_PROGRAM_KERNEL_NAMES CL_KERNEL_NUM_ARGS CL_KERNEL_ARG_NAME
    CL_KERNEL_ARG_TYPE_NAME CL_KERNEL_ARG_ADDRESS_QUALIFIER CL_KERNEL_ARG_ADDRESS_LOCAL
    CL_INVALID_WORK_GROUP_SIZE CL_INVALID_WORK_ITEM_SIZE
"""

ffi = cffi.FFI()
ffi.cdef("""
    typedef uintptr_t handle;
    // shim/hal.c
    handle xsched_opencl_open(handle, char *, int *, int *);
    void *xsched_opencl_function(char *);
    int xsched_opencl_keep(handle);
    int xsched_opencl_launch(handle, handle, handle, unsigned, size_t *, size_t *);
    // The core's, to which the shim is linked.
    bool xs_events_release_queue(handle);
    uint64_t xs_events_await_queue(handle);
    void xs_queue_note_ended(handle, uint64_t);
    void xs_queue_release(handle);
    int xs_queue_set_level(handle, int);
    bool xs_queue_suspend(handle, bool);
""")


class OpenCLError(XschedError):
    """A call to the driver failed. `status` is its error code."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed with OpenCL error {status}")
        self.status = status


@functools.cache
def loader() -> Any:
    """Returns the loader's functions, and the constants of its header."""
    folder = find_headers()
    flags = [f"-I{folder}", "-DCL_TARGET_OPENCL_VERSION=120"]
    return bind(SONAME, folder / "CL/cl.h", _NAMES.split(), flags)[1]


def call(function: str, *arguments: object) -> None:
    """None stands for a null pointer."""
    pointers = (ffi.NULL if argument is None else argument for argument in arguments)
    if status := getattr(loader(), function)(*pointers):
        raise OpenCLError(function, status)


def create(function: str, *arguments: object) -> int:
    status = ffi.new("int32_t *")
    pointers = (ffi.NULL if argument is None else argument for argument in arguments)
    made: int = getattr(loader(), function)(*pointers, status)
    if status[0]:
        raise OpenCLError(function, status[0])
    return made


def ask(function: str, subject: int, what: int, kind: str = "uint64_t[1]") -> Any:
    answer = ffi.new(kind)
    call(function, subject, what, ffi.sizeof(answer), answer, None)
    return text_of(answer) if kind.startswith("char") else answer[0]


def text_of(characters: Any) -> str:
    return ffi.buffer(characters)[:].partition(b"\0")[0].decode(errors="replace")


def first_device() -> int:
    found = ffi.new("handle *")
    try:
        call("clGetPlatformIDs", 1, found, None)
        call("clGetDeviceIDs", found[0], loader().CL_DEVICE_TYPE_ALL, 1, found, None)
    except OpenCLError as error:
        cure = "install your device's driver, or pocl-opencl-icd for the CPU"
        raise XschedError(f"there is no OpenCL device ({error}): {cure}") from None
    return int(found[0])


def open_queue(device: int) -> tuple[int, int]:
    """A new context, and a queue in it."""
    context = create("clCreateContext", None, 1, [device], None, None)
    return context, create("clCreateCommandQueue", context, device, 0)


def build_kernel(context: int, source: str, name: str) -> int:
    text = ffi.new("char[]", source.encode())
    program = create("clCreateProgramWithSource", context, 1, [text], None)
    try:
        call("clBuildProgram", program, 0, None, b"", None, None)
        return create("clCreateKernel", program, name.encode())
    finally:
        call("clReleaseProgram", program)


def set_argument(kernel: int, index: int, value: bytes) -> None:
    call("clSetKernelArg", kernel, index, len(value), ffi.from_buffer(value))


def launch(queue: int, kernel: int, size: Sequence[int], local: Sequence[int] | None) -> None:
    sizes = (list(size), list(local) if local else None)
    call("clEnqueueNDRangeKernel", queue, kernel, len(size), None, *sizes, 0, None, None)
