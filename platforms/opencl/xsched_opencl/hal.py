"""An OpenCL command queue as an HwQueue, for programs that submit to an XQueue themselves.

Queues, kernels and buffers are PyOpenCL's objects, or the driver's handles as integers.
"""

from __future__ import annotations

import functools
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

_KERNELS_KEPT = 256
_Sizes = tuple[tuple[int, ...], tuple[int, ...]]
_setting_arguments = threading.Lock()


def _handle(item: Any) -> int:
    return item if isinstance(item, int) else int(item.int_ptr)


@functools.cache
def _shim() -> Any:
    """It gives the device's key and does Levels 2 and 3, just as for unmodified programs."""
    return ffi.dlopen(str(build_shim()))


@functools.cache
def _through_shim(function: str) -> Any:
    """An OpenCL function whose calls the shim sees, even if it is no layer here."""
    address = _shim().xsched_opencl_function(function.encode())
    return ffi.cast(ffi.typeof(getattr(_driver.loader(), function)), address)


def _check(function: str, status: int) -> None:
    if status:
        raise OpenCLError(function, status)


class OpenCLQueue(HwQueue):
    """An in-order command queue, with the levels that `xsched run` has on its device."""

    platform = "opencl"

    def __init__(self, command_queue: Any) -> None:
        queue = _handle(command_queue)
        properties = ask("clGetCommandQueueInfo", queue, _driver.loader().CL_QUEUE_PROPERTIES)
        if properties & _driver.loader().CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise XschedError("an XQueue keeps order, so give it an in-order command queue")
        key, levels = ffi.new("char[96]"), ffi.new("int[2]")
        self._nested = _shim().xsched_opencl_open(queue, key, levels, levels + 1)
        if not self._nested:
            raise XschedError("this command queue cannot be scheduled")
        call("clRetainCommandQueue", queue)
        self._queue, self._device = queue, _driver.text_of(key)
        self._max_level, self._default_level = map(int, levels)
        self._level = 1
        self._kernels: dict[int, None] = {}  # those that the shim follows, the oldest first
        self._in_use: list[HwCommand] = []  # the driver is still at their memory

    @property
    def device(self) -> str:
        return self._device

    @property
    def handle(self) -> int:
        if not self._queue:
            raise XschedError("the OpenCLQueue is closed")
        return self._queue

    @property
    def max_supported_level(self) -> int:
        return self._max_level

    @property
    def default_level(self) -> int:
        return self._default_level

    def expect_level(self, level: int) -> None:
        self._level = level
        self.reactivate()

    def synchronize(self) -> None:
        count, queue = len(self._in_use), self.handle
        through = _shim().xs_events_await_queue(self._nested)
        call("clFinish", queue)
        _shim().xs_queue_note_ended(self._nested, through)
        del self._in_use[:count]

    def deactivate(self) -> None:
        self._steer(2, suspended=True)

    def reactivate(self) -> None:
        self._steer(self._level, suspended=False)

    def interrupt(self) -> None:
        self._steer(3, suspended=True)

    restore = deactivate

    def close(self) -> None:
        queue, self._queue = self._queue, 0
        if queue:
            if _shim().xs_events_release_queue(self._nested):
                call("clReleaseCommandQueue", queue)
            _shim().xs_queue_release(self._nested)
        while self._kernels:
            _through_shim("clReleaseKernel")(self._kernels.popitem()[0])

    def _steer(self, level: int, *, suspended: bool) -> None:
        if self._queue:
            _shim().xs_queue_set_level(self._nested, level)
            _shim().xs_queue_suspend(self._nested, suspended)

    def _launch(self, kernel: int, values: Sequence[bytes | int], sizes: _Sizes) -> None:
        queue, shim = self.handle, _shim()
        if kernel not in self._kernels:
            _check("clRetainKernel", shim.xsched_opencl_keep(kernel))
        self._kernels[kernel] = self._kernels.pop(kernel, None)
        if len(self._kernels) > _KERNELS_KEPT:
            del self._kernels[oldest := next(iter(self._kernels))]
            _through_shim("clReleaseKernel")(oldest)
        for index, value in enumerate(values):
            given = (value, ffi.NULL) if isinstance(value, int) else (len(value), value)
            _check("clSetKernelArg", _through_shim("clSetKernelArg")(kernel, index, *given))
        if self._level == 1:
            _driver.launch(queue, kernel, *sizes)
        else:
            size, local = list(sizes[0]), list(sizes[1]) or ffi.NULL
            status = shim.xsched_opencl_launch(self._nested, queue, kernel, len(size), size, local)
            _check("clEnqueueNDRangeKernel", status)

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
        with _setting_arguments:
            self._queue._launch(_handle(self._kernel), self._values, self._sizes)
        self._queue._in_use.append(self)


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
