"""The HwQueue of a driver whose own queue has the controls of all three levels."""

from __future__ import annotations

from typing import Protocol

from xsched._base.errors import XschedError
from xsched._queues.hw import HwCommand, HwQueue


class _Controls(Protocol):
    @property
    def device(self) -> str: ...
    @property
    def handle(self) -> int: ...
    def synchronize(self) -> None: ...
    def deactivate(self) -> None: ...
    def reactivate(self) -> None: ...
    def interrupt(self) -> None: ...
    def restore(self) -> None: ...


class DriverQueue(HwQueue):
    """Wraps a driver's queue, which stays the caller's to close."""

    def __init__(self, queue: _Controls) -> None:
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
        if getattr(command, "queue", self.queue) is not self.queue:
            raise XschedError("the command was made for another queue")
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
