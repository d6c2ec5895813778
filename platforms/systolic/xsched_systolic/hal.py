"""The HwQueue and HwCommand of the systolic array, at all three levels."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xsched_systolic_sim import Memory, Program, Queue

from xsched import DriverQueue, HwCommand

__all__ = ["SystolicCommand", "SystolicQueue"]


class SystolicQueue(DriverQueue):
    """Wraps a driver queue, which stays the caller's to close."""

    platform = "systolic"
    queue: Queue


@dataclass(frozen=True)
class SystolicCommand(HwCommand):
    """One launch of a program on a memory."""

    queue: Queue
    program: Program
    memory: Memory

    def enqueue(self) -> None:
        self.queue.launch(self.program, self.memory)

    @property
    def kind(self) -> Hashable:
        return self.queue.context.array

    @property
    def units(self) -> int:
        return max(1, self.program.instruction_count)
