"""Puts a CUDA stream under an XQueue, at Level 1. Handles are integers, from any binding."""

import math
from collections.abc import Hashable, Sequence

from xsched import HwCommand, HwQueue, XschedError
from xsched_cuda._driver import binding, call, current, handle_from

__all__ = ["CudaQueue", "Kernel"]

_PER_THREAD_STREAM = 2


class CudaQueue(HwQueue):
    """A stream, or with 0 the legacy default stream of the current context."""

    platform = "cuda"

    def __init__(self, stream: int = 0) -> None:
        if stream == _PER_THREAD_STREAM:
            raise XschedError("an XQueue launches from its own thread: create a stream for it")
        ffi = binding()[0]
        call("cuStreamGetCtx", stream, context := ffi.new("CUcontext *"))
        self._stream, self._context = stream, int(context[0])
        with current(self._context):
            device = handle_from("cuCtxGetDevice")
        call("cuDeviceGetUuid_v2", uuid := ffi.new("CUuuid *"), device)
        self._device = f"uuid:{ffi.buffer(uuid)[:].hex()}"

    @property
    def device(self) -> str:
        return self._device

    @property
    def handle(self) -> int:
        return self._stream

    def launch(self, command: HwCommand) -> None:
        with current(self._context):
            command.enqueue()

    def synchronize(self) -> None:
        with current(self._context):
            call("cuStreamSynchronize", self._stream)


class Kernel(HwCommand):
    """A launch of a CUfunction. Each argument is its bytes, as from `struct.pack` or NumPy."""

    def __init__(
        self,
        queue: CudaQueue,
        function: int,
        grid: Sequence[int],
        block: Sequence[int],
        *arguments: bytes,
        shared_bytes: int = 0,
    ) -> None:
        self._function, self._blocks = function, math.prod(grid)
        sizes = [*[*grid, 1, 1][:3], *[*block, 1, 1][:3], shared_bytes]
        self._arguments = [binding()[0].from_buffer(bytes(argument)) for argument in arguments]
        self._call = (function, *sizes, queue.handle, self._arguments)

    @property
    def kind(self) -> Hashable:
        return self._function

    @property
    def units(self) -> int:
        return self._blocks

    def enqueue(self) -> None:
        call("cuLaunchKernel", *self._call, binding()[0].NULL)
