"""The HwQueue and HwCommand of the simulated NPUs, at all three levels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xsched_npu_sim.driver import Buffer, Program, Queue

from xsched import DriverQueue, HwCommand

__all__ = ["NpuCommand", "NpuQueue"]


class NpuQueue(DriverQueue):
    """Wraps a driver queue, which stays the caller's to close."""

    platform = "npu"
    queue: Queue


@dataclass(frozen=True)
class NpuCommand(HwCommand):
    """One run of an instruction stream over host buffers."""

    queue: Queue
    program: Program
    buffers: Sequence[Buffer]

    def enqueue(self) -> None:
        self.queue.launch(self.program, self.buffers)

    @property
    def kind(self) -> Hashable:
        return id(self.program)
