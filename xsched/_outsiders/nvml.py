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
        self._count = 0
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._count = pynvml.nvmlDeviceGetCount()

    def uses(self) -> Iterator[Use]:
        for index in range(self._count):
            with contextlib.suppress(pynvml.NVMLError):  # one that we may not use, or that is lost
                yield from _uses_of(pynvml.nvmlDeviceGetHandleByIndex(index))


def _uses_of(gpu: Any) -> Iterator[Use]:
    key = "uuid:" + pynvml.nvmlDeviceGetUUID(gpu).removeprefix("GPU-").replace("-", "")
    memory: dict[int, int | None] = {}
    for ask in (
        pynvml.nvmlDeviceGetGraphicsRunningProcesses,
        pynvml.nvmlDeviceGetComputeRunningProcesses,
    ):
        with contextlib.suppress(pynvml.NVMLError):
            memory |= {process.pid: process.usedGpuMemory for process in ask(gpu)}
    percents = _percents(gpu)
    for pid, size in memory.items():
        percent = None if percents is None else percents.get(pid, 0)
        yield Use(pid, key, "nvidia", memory_bytes=size, busy_percent=percent)


def _percents(gpu: Any) -> dict[int, float] | None:
    """Each process's latest sample. Those that were idle have none."""
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(gpu, time.time_ns() // 1000 - _RECENT_US)
    except pynvml.NVMLError as error:
        return {} if error.value == pynvml.NVML_ERROR_NOT_FOUND else None
    return {s.pid: s.smUtil for s in sorted(samples, key=lambda sample: sample.timeStamp)}
