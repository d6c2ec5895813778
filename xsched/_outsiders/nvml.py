"""The processes on NVIDIA's GPUs, whose driver tells nothing in fdinfo."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import pynvml

from xsched._outsiders.use import Use

_RECENT_US = 1_000_000


class Nvml:
    """Tells of nobody where NVIDIA's driver is not installed."""

    def __init__(self) -> None:
        self.refusals: list[str] = []
        """A line for each GPU whose processes the last call of `uses` was not told."""
        self._count = 0
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._count = pynvml.nvmlDeviceGetCount()

    def uses(self) -> list[Use]:
        self.refusals = []
        found: list[Use] = []
        for index in range(self._count):
            try:
                found.extend(_uses_of(pynvml.nvmlDeviceGetHandleByIndex(index)))
            except pynvml.NVMLError as error:
                cure = ": ask as root" if error.value == pynvml.NVML_ERROR_NO_PERMISSION else ""
                self.refusals.append(f"NVML does not tell who uses GPU {index}: {error}{cure}")
        return found


def _uses_of(gpu: Any) -> Iterator[Use]:
    """Under MIG only root may ask the whole GPU, and nobody is told a process's share."""
    instances = list(_mig_instances(gpu))
    percents = None if instances else _percents(gpu)
    for device in instances or [gpu]:
        key = "uuid:" + pynvml.nvmlDeviceGetUUID(device).partition("-")[2].replace("-", "")
        for pid, size in _memory_by_pid(device).items():
            percent = None if percents is None else percents.get(pid, 0)
            yield Use(pid, key, "nvidia", memory_bytes=size, busy_percent=percent)


def _mig_instances(gpu: Any) -> Iterator[Any]:
    try:
        is_divided = pynvml.nvmlDeviceGetMigMode(gpu)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    except pynvml.NVMLError:  # most GPUs, and old drivers, know no such mode
        return
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu) if is_divided else 0):
        with contextlib.suppress(pynvml.NVMLError_NotFound):
            yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)


def _memory_by_pid(device: Any) -> dict[int, int | None]:
    processes = list(pynvml.nvmlDeviceGetComputeRunningProcesses(device))
    with contextlib.suppress(pynvml.NVMLError_NotSupported):  # by a GPU that does not draw
        processes[:0] = pynvml.nvmlDeviceGetGraphicsRunningProcesses(device)
    return {process.pid: process.usedGpuMemory for process in processes}


def _percents(gpu: Any) -> dict[int, float] | None:
    """Each process's latest sample. Those that were idle have none."""
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(gpu, time.time_ns() // 1000 - _RECENT_US)
    except pynvml.NVMLError as error:
        return {} if error.value == pynvml.NVML_ERROR_NOT_FOUND else None
    return {s.pid: s.smUtil for s in sorted(samples, key=lambda sample: sample.timeStamp)}
