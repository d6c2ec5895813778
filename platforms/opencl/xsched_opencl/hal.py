"""An OpenCL command queue as an HwQueue, for programs that submit to an XQueue themselves.

Queues, kernels and buffers are PyOpenCL's objects, or the driver's handles as integers.
"""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Hashable, Sequence
from typing import Any, Self

from xsched import HwCommand, HwQueue, XschedError
from xsched_opencl import _driver
from xsched_opencl._driver import OpenCLError, ask, call, ffi
from xsched_opencl._shim import build_shim

__all__ = ["Kernel", "OpenCLError", "OpenCLQueue", "Read", "Write"]

_setting_arguments = threading.Lock()


def _handle(item: Any) -> int:
    return item if isinstance(item, int) else int(item.int_ptr)


def _device_key(device: int) -> str:
    """From the shim, which is how it agrees with unmodified programs."""
    shim: Any = ffi.dlopen(str(build_shim()))
    loader, key = _driver.loader(), ffi.new("char[160]")
    queries = (loader.clGetDeviceInfo, loader.clGetPlatformInfo, loader.clGetDeviceIDs)
    shim.xsched_opencl_device_key(device, *queries, key)
    return _driver.text_of(key)


class OpenCLQueue(HwQueue):
    """An in-order command queue, at Level 1. Slices and parking come only with `xsched run`."""

    platform = "opencl"

    def __init__(self, command_queue: Any) -> None:
        queue = _handle(command_queue)
        if ask("clGetCommandQueueInfo", queue, _driver.QUEUE_PROPERTIES) & _driver.OUT_OF_ORDER:
            raise XschedError("an XQueue keeps order, so give it an in-order command queue")
        self._device = _device_key(ask("clGetCommandQueueInfo", queue, _driver.QUEUE_DEVICE))
        call("clRetainCommandQueue", queue)
        self._queue = queue
        self._in_use: list[HwCommand] = []  # the driver is still at their host memory

    @property
    def device(self) -> str:
        return self._device

    @property
    def handle(self) -> int:
        if not self._queue:
            raise XschedError("the OpenCLQueue is closed")
        return self._queue

    def synchronize(self) -> None:
        count = len(self._in_use)
        call("clFinish", self.handle)
        del self._in_use[:count]

    def close(self) -> None:
        queue, self._queue = self._queue, 0
        if queue:
            call("clReleaseCommandQueue", queue)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _capture(argument: Any) -> bytes | int:
    """An argument's bytes, or the size of local memory."""
    if hasattr(argument, "int_ptr"):
        return struct.pack("P", _handle(argument))
    if type(argument).__name__ == "LocalMemory":
        return int(argument.size)
    try:
        return memoryview(argument).tobytes()
    except TypeError:
        cure = "pass a buffer, or a sized value such as numpy.int32(1)"
        raise XschedError(f"a {type(argument).__name__} is no kernel argument: {cure}") from None


class Kernel(HwCommand):
    """One launch. Its arguments are copied now, and set on the kernel when it is launched."""

    def __init__(
        self,
        queue: OpenCLQueue,
        kernel: Any,
        global_size: Sequence[int],
        local_size: Sequence[int] | None = None,
        arguments: Sequence[Any] = (),
    ) -> None:
        if local_size and len(local_size) != len(global_size):
            raise XschedError("global_size and local_size must have the same length")
        self._queue, self._kernel = queue, kernel
        self._sizes = tuple(global_size), tuple(local_size or ())
        self._values = [_capture(argument) for argument in arguments]
        self._kept_alive = tuple(arguments)

    @property
    def kind(self) -> Hashable:
        return _handle(self._kernel), self.units.bit_length()

    @property
    def units(self) -> int:
        return int(math.prod(self._sizes[0]))

    def enqueue(self) -> None:
        kernel = _handle(self._kernel)
        with _setting_arguments:
            for index, value in enumerate(self._values):
                if isinstance(value, int):
                    call("clSetKernelArg", kernel, index, value, None)
                else:
                    _driver.set_argument(kernel, index, value)
            _driver.launch(self._queue.handle, kernel, *self._sizes)


class _Transfer(HwCommand):
    _function: str

    def __init__(self, queue: OpenCLQueue, buffer: Any, host: Any, offset: int = 0) -> None:
        self._queue, self._buffer, self._offset = queue, buffer, offset
        self._host = ffi.from_buffer(host, require_writable=isinstance(self, Read))

    @property
    def kind(self) -> Hashable:
        return self._function, self.units.bit_length()

    @property
    def units(self) -> int:
        return len(self._host)

    def enqueue(self) -> None:
        place = (self._queue.handle, _handle(self._buffer), False, self._offset, self.units)
        call(self._function, *place, self._host, 0, None, None)
        self._queue._in_use.append(self)


class Write(_Transfer):
    """Copies `host`, which must not change until the command has ended, into `buffer`."""

    _function = "clEnqueueWriteBuffer"


class Read(_Transfer):
    """Fills `host` from `buffer`."""

    _function = "clEnqueueReadBuffer"
