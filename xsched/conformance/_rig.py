from __future__ import annotations

from abc import ABC, abstractmethod

from xsched._queues.hw import HwCommand, HwQueue

# A check's exit status when the HwQueue lacks the level.
NOT_CLAIMED = 77


class Rig(ABC):
    """How the suite gives a platform work, and sees what has run.

    Each check makes one rig, in a process of its own, so define the class at the top of a file.
    Through the shim, the suite calls `launch` and `synchronize` directly under `xsched run`, so
    the rig must load the driver by its SONAME.
    """

    platform: str | None = None
    """The plugin whose shim is checked too. None checks the Python classes alone."""

    @abstractmethod
    def open(self) -> HwQueue:
        """The queue of all later commands. Called once, and first."""

    @abstractmethod
    def command(self, number: int) -> HwCommand:
        """A short command that appends `number`, from 1 to 200, to a log on the device."""

    @abstractmethod
    def history(self) -> list[int]:
        """The log so far. This must not wait for the queue, which may be stopped."""

    def long_command(self, number: int, level: int) -> HwCommand:
        """For Levels 2 and 3: runs for at least 0.2 s, then appends `number` to the log.

        For Level 2 it has many pieces, and for Level 3 only one.
        """
        raise NotImplementedError(f"{type(self).__name__} needs long_command for Level {level}")
