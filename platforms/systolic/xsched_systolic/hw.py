"""The HwQueue and HwCommand of the systolic array, at all three levels."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xsched_systolic_sim import Memory, Program, Queue, SystolicError

from xsched import HwCommand, HwQueue

__all__ = ["SystolicCommand", "SystolicQueue"]


class SystolicQueue(HwQueue):
    """Wraps a driver queue, which stays the caller's to close."""

    platform = "systolic"

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    @property
    def device(self) -> str:
        return self.queue.device

    @property
    def handle(self) -> int:
        return self.queue.handle

    @property
    def max_supported_level(self) -> int:
        return 3

    def launch(self, command: HwCommand) -> None:
        if isinstance(command, SystolicCommand) and command.queue is not self.queue:
            raise SystolicError("the command was made for another queue")
        command.enqueue()

    def synchronize(self) -> None:
        self.queue.synchronize()

    def deactivate(self) -> None:
        self.queue.deactivate()

    def reactivate(self) -> None:
        self.queue.reactivate()

    def interrupt(self) -> None:
        self.queue.interrupt()

    def restore(self) -> None:
        self.queue.restore()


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
