"""The HwQueue and HwCommand of the simulated NPUs, at all three levels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xsched_npu_sim import DeviceError
from xsched_npu_sim.driver import Buffer, Program, Queue

from xsched import HwCommand, HwQueue

__all__ = ["NpuCommand", "NpuQueue"]


class NpuQueue(HwQueue):
    """Wraps a driver queue, which stays the caller's to close."""

    platform = "npu"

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
        if isinstance(command, NpuCommand) and command.queue is not self.queue:
            raise DeviceError("the command was made for another queue")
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
