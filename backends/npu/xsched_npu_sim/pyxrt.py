"""The part of XRT's Python binding that host scripts use. It is their `import pyxrt`."""

from __future__ import annotations

import enum
import functools
import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim import driver
from xsched_npu_sim._design import MAX_XCLBIN_BYTES, from_xclbin
from xsched_npu_sim._errors import DeviceError, NpuError, warn
from xsched_npu_sim._words import FileName, read_at_most

__all__ = [
    "bo",
    "device",
    "ert_cmd_state",
    "hw_context",
    "kernel",
    "run",
    "xclBOSyncDirection",
    "xclbin",
]

_KERNEL_NAMES = ("MLIR_AIE", "PP_FD_PRE")
_log = logging.getLogger("xsched_npu_sim")


class xclBOSyncDirection(enum.IntEnum):
    XCL_BO_SYNC_BO_TO_DEVICE = 0
    XCL_BO_SYNC_BO_FROM_DEVICE = 1


class ert_cmd_state(enum.IntEnum):
    ERT_CMD_STATE_NEW = 1
    ERT_CMD_STATE_QUEUED = 2
    ERT_CMD_STATE_RUNNING = 3
    ERT_CMD_STATE_COMPLETED = 4
    ERT_CMD_STATE_ERROR = 5
    ERT_CMD_STATE_ABORT = 6
    ERT_CMD_STATE_SUBMITTED = 7
    ERT_CMD_STATE_TIMEOUT = 8


class _KernelEntry:
    def get_name(self) -> str:
        return _KERNEL_NAMES[0]


class xclbin:
    def __init__(self, path: FileName) -> None:
        self.content = read_at_most(Path(path), MAX_XCLBIN_BYTES)
        try:
            self.generation = from_xclbin(self.content).generation
        except NpuError as error:
            raise NpuError(f"{path}: {error}") from None

    def get_kernels(self) -> list[_KernelEntry]:
        return [_KernelEntry()]

    def get_uuid(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:32]


class device:
    """It becomes an NPU1 or an NPU2 when its first xclbin is registered."""

    def __init__(self, index: int = 0) -> None:
        if index != 0:
            raise DeviceError(f"there is one simulated NPU, device 0, and no device {index}")
        self._context: driver.Context | None = None
        self._xclbins: dict[str, xclbin] = {}

    @property
    def context(self) -> driver.Context:
        if self._context is None:
            raise DeviceError("register an xclbin first: it says which NPU generation this is")
        return self._context

    def register_xclbin(self, design: xclbin) -> str:
        self._context = self._context or driver.Context(design.generation)
        self._xclbins[design.get_uuid()] = design
        return design.get_uuid()


class hw_context:
    def __init__(self, device: device, uuid: str) -> None:
        if uuid not in device._xclbins:
            raise DeviceError("this xclbin is not registered with the device")
        self.queue = driver.Queue(device.context, device._xclbins[uuid].content)
        """The driver's queue, whose `stats()` has the cycles and counters so far."""


class bo:
    """Memory that the device shares, so `sync` has nothing to do."""

    normal, cacheable, device_only, host_only = 0, 1 << 24, 1 << 28, 1 << 29

    def __init__(self, device: device, size: int, flags: int = 0, group: int = 0) -> None:
        self.buffer = driver.Buffer(device.context, int(size))

    def size(self) -> int:
        return len(self.buffer.data)

    def _range(self, size: int, offset: int) -> NDArray[np.uint8]:
        if min(size, offset) < 0 or offset + size > self.size():
            raise DeviceError(f"{size} bytes at {offset} do not fit in a buffer of {self.size()}")
        return self.buffer.data[offset : offset + size]

    def write(self, data: Any, offset: int = 0) -> None:
        array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._range(len(content), offset)[:] = content

    def read(self, size: int, offset: int = 0) -> NDArray[np.int8]:
        return self._range(size, offset).view(np.int8).copy()

    def map(self) -> memoryview:
        return self.buffer.data.data

    def sync(self, direction: xclBOSyncDirection, size: int = 0, offset: int = 0) -> None:
        self._range(size, offset)


class run:
    """A command that was launched."""

    def __init__(self, queue: driver.Queue, ticket: int) -> None:
        self._queue = queue
        self._ticket = ticket
        self._reported = False

    def _ended(self, timeout_ms: int | None) -> bool:
        ended = self._queue.wait(self._ticket, timeout_ms)
        for warning in self._queue.take_warnings() if ended else ():
            warn(warning)
        return ended

    def _state(self, timeout_ms: int | None, unfinished: ert_cmd_state) -> ert_cmd_state:
        try:
            return ert_cmd_state.ERT_CMD_STATE_COMPLETED if self._ended(timeout_ms) else unfinished
        except DeviceError as error:
            if not self._reported:  # many scripts never look at the state
                _log.error("npu: %s", error)
            self._reported = True
            return ert_cmd_state.ERT_CMD_STATE_ERROR

    def state(self) -> ert_cmd_state:
        return self._state(0, ert_cmd_state.ERT_CMD_STATE_RUNNING)

    def wait(self, timeout_ms: int = 0) -> ert_cmd_state:
        """0 means no timeout. The cause of a failure goes to standard error."""
        return self._state(timeout_ms or None, ert_cmd_state.ERT_CMD_STATE_TIMEOUT)

    def wait2(self) -> None:
        """Like `wait`, but a failure raises."""
        self._ended(None)


class kernel:
    def __init__(self, context: hw_context, name: str) -> None:
        if not name or not any(name in known for known in _KERNEL_NAMES):
            raise DeviceError(f"the xclbin's kernel is {_KERNEL_NAMES[0]}, not {name!r}")
        self._queue = queue = context.queue
        self._program = functools.lru_cache(maxsize=64)(
            lambda content: driver.Program(queue.context, np.frombuffer(content, np.uint32))
        )

    def group_id(self, argument: int) -> int:
        return argument

    def __call__(self, *arguments: Any) -> run:
        """`kernel(3, instructions, word_count, *buffers)`. Older scripts leave out the 3."""
        if arguments and not isinstance(arguments[0], bo):
            arguments = arguments[1:]
        if len(arguments) < 2 or not all(isinstance(b, bo) for b in (arguments[0], *arguments[2:])):
            raise DeviceError("call a kernel as kernel(3, instruction_bo, word_count, *bos)")
        instructions, count, *buffers = arguments
        # Some scripts count bytes, which the stream's own header makes harmless.
        content = instructions.buffer.data[: 4 * min(int(count), instructions.size() // 4)]
        program = self._program(content.tobytes())
        return run(self._queue, self._queue.launch(program, [item.buffer for item in buffers]))
