"""A context on one device, in which to build and time things."""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

from xsched import XschedError
from xsched_opencl import _driver
from xsched_opencl._driver import OpenCLError, call, create, ffi, loader

_MOST_DEVICES = 64
_FILL_BYTES = 4 << 20


def _all_devices() -> list[int]:
    _driver.first_device()  # which explains a lack of drivers
    platforms, devices = ffi.new("handle[]", _MOST_DEVICES), ffi.new("handle[]", _MOST_DEVICES)
    count, found = ffi.new("uint32_t *"), []
    call("clGetPlatformIDs", _MOST_DEVICES, platforms, count)
    for platform in list(platforms)[: count[0]]:
        with contextlib.suppress(OpenCLError):  # a platform may have no device
            every_type = loader().CL_DEVICE_TYPE_ALL
            call("clGetDeviceIDs", platform, every_type, _MOST_DEVICES, devices, count)
            found += list(devices)[: count[0]]
    return found


def ask_text(function: str, *subject: int) -> str:
    size = ffi.new("size_t *")
    call(function, *subject, 0, None, size)
    text = ffi.new("char[]", size[0] + 1)
    call(function, *subject, size[0], text, None)
    return _driver.text_of(text)


class Bench(contextlib.ExitStack):
    """What it makes is released at the end of its `with` block."""

    def __init__(self, number: int) -> None:
        super().__init__()
        devices = _all_devices()
        names = [ask_text("clGetDeviceInfo", device, loader().CL_DEVICE_NAME) for device in devices]
        if not 0 <= number < len(devices):
            choices = ", ".join(f"{index} ({name})" for index, name in enumerate(names))
            raise XschedError(f"there is no OpenCL device {number}: choose from {choices}")
        self._device, self.name = devices[number], names[number]
        self.units = self._ask(loader().CL_DEVICE_MAX_COMPUTE_UNITS)
        self.max_group = self._ask(loader().CL_DEVICE_MAX_WORK_GROUP_SIZE)
        limits = loader().CL_DEVICE_MAX_MEM_ALLOC_SIZE, loader().CL_DEVICE_GLOBAL_MEM_SIZE
        self.max_buffer = min(map(self._ask, limits))
        self.cache_bytes = self._ask(loader().CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)
        self._context, self.queue = _driver.open_queue(self._device)
        self.callback(call, "clReleaseContext", self._context)
        self.callback(call, "clReleaseCommandQueue", self.queue)

    def _ask(self, what: int) -> int:
        return int(_driver.ask("clGetDeviceInfo", self._device, what))

    def build(self, source: bytes, flags: str = "") -> int:
        text = ffi.new("char[]", source)
        program = create("clCreateProgramWithSource", self._context, 1, [text], None)
        self.callback(call, "clReleaseProgram", program)
        try:
            call("clBuildProgram", program, 0, None, flags.encode(), None, None)
        except OpenCLError as error:
            log = ask_text(
                "clGetProgramBuildInfo", program, self._device, loader().CL_PROGRAM_BUILD_LOG
            )
            cause = next((line for line in log.splitlines() if "error" in line), error)
            raise XschedError(f"the kernel does not build: {cause}") from None
        return program

    def kernel(self, program: int, name: str) -> int:
        kernel = create("clCreateKernel", program, name.encode())
        self.callback(call, "clReleaseKernel", kernel)
        return kernel

    def zeros(self, size: int) -> int:
        """Written for real: pages that never were would all be one page, in the cache."""
        if not 0 < size <= self.max_buffer:
            raise XschedError(f"a buffer here has 1 to {self.max_buffer} bytes, not {size}")
        buffer = create("clCreateBuffer", self._context, 0, size, None)
        self.callback(call, "clReleaseMemObject", buffer)
        block = ffi.new("char[]", _FILL_BYTES)
        for offset in range(0, size, _FILL_BYTES):
            self.copy("Write", buffer, block, min(_FILL_BYTES, size - offset), offset)
        return buffer

    def copy(self, direction: str, buffer: int, host: Any, size: int, offset: int = 0) -> None:
        function = f"clEnqueue{direction}Buffer"
        call(function, self.queue, buffer, True, offset, size, host, 0, None, None)

    def once(self, enqueue: Callable[[], object]) -> float:
        start = time.perf_counter()
        enqueue()
        call("clFinish", self.queue)
        return time.perf_counter() - start

    def median(self, enqueue: Callable[[], object], budget_s: float) -> float:
        """Of three runs or more, after one that compiles and warms the caches."""
        self.once(enqueue)
        times: list[float] = []
        end = time.monotonic() + budget_s
        while len(times) < 3 or time.monotonic() < end:
            times.append(self.once(enqueue))
        return statistics.median(times)
