"""The device's memory, which all contexts share.

A simulated device's buffers lie in the host's memory wherever they are said to be. So moving a
context out copies nothing: its bytes stop counting against the device, and its commands wait.
"""

from __future__ import annotations

import mmap
import weakref

from xsched_sim_transport._model import DeviceError


class OutOfMemory(DeviceError):
    pass


class DeviceMemory:
    def __init__(self, total: int) -> None:
        self.total = total
        self.free = total


class Account:
    """One context's bytes, which are all on the device or all on the host."""

    def __init__(self, memory: DeviceMemory) -> None:
        self.memory = memory
        self.on_device = True
        self._bytes = 0

    def require_room(self, size: int) -> None:
        """Refuse a buffer that doesn't fit. On the host, it must still be able to come back."""
        room = self.memory.free if self.on_device else self.memory.total - self._bytes
        if size > room:
            raise self._shortage(size, room)

    def charge(self, buffer: mmap.mmap) -> None:
        """Count a buffer for as long as its context or an unfinished command holds it."""
        self._add(len(buffer))
        weakref.finalize(buffer, self._add, -len(buffer))

    def move_out(self) -> None:
        if self.on_device:
            self.memory.free += self._bytes
            self.on_device = False

    def move_in(self) -> None:
        if not self.on_device:
            if self._bytes > self.memory.free:
                raise self._shortage(self._bytes, self.memory.free)
            self.memory.free -= self._bytes
            self.on_device = True

    def _add(self, size: int) -> None:
        self._bytes += size
        if self.on_device:
            self.memory.free -= size

    def _shortage(self, size: int, room: int) -> OutOfMemory:
        return OutOfMemory(
            f"out of device memory: {size} bytes are needed, and {room} of {self.memory.total} "
            "are free"
        )
