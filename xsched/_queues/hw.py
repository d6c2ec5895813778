"""The two classes that a platform implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable


class HwCommand(ABC):
    """One piece of device work, such as a kernel or a copy, with all of its arguments."""

    @abstractmethod
    def enqueue(self) -> None:
        """Hand the work to the driver, and return without waiting for it."""

    @property
    def kind(self) -> Hashable:
        """Commands of one kind are taken to last the same time for each of their `units`."""
        return type(self)

    @property
    def units(self) -> int:
        """How much work this is, in any measure that suits its kind."""
        return 1


class HwQueue(ABC):
    """A driver's in-order queue. Only the Level 1 members are required.

    `deactivate`, `reactivate`, `interrupt` and `restore` are called while another thread waits in
    `synchronize`. `launch` is not called until that wait is over.
    """

    platform: str = "python"
    """The name that `xsched list` shows."""

    # Level 1: a newcomer waits for the commands in flight.

    @property
    @abstractmethod
    def device(self) -> str:
        """A key for the device that is the same in every process."""

    @property
    def handle(self) -> int:
        """The driver's name for this queue."""
        return id(self)

    @property
    def supports_dynamic_level(self) -> bool:
        """Whether the level may change while commands are unfinished."""
        return True

    @property
    def max_supported_level(self) -> int:
        return 1

    @property
    def default_level(self) -> int:
        """The level of an XQueue that is given none."""
        return self.max_supported_level

    def launch(self, command: HwCommand) -> None:
        """Start `command` after those launched before it, and return without waiting."""
        command.enqueue()

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until every launched command has ended. Raise if one failed."""

    # Level 2: a newcomer waits for the piece now running.

    def expect_level(self, level: int) -> None:  # noqa: B027
        """What is launched from now on may be preempted at this level. Until told, it is 1."""

    def deactivate(self) -> None:
        """Start no further piece of what was launched."""
        raise NotImplementedError

    def reactivate(self) -> None:
        """Undo `deactivate`."""
        raise NotImplementedError

    # Level 3: a newcomer waits for a context switch.

    def interrupt(self) -> None:
        """Stop the running piece where it is, keeping its state. Comes after `deactivate`."""
        raise NotImplementedError

    def restore(self) -> None:
        """Undo `interrupt`. Comes before `reactivate`."""
        raise NotImplementedError
