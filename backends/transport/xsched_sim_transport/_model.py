"""What a simulated device implements. All of it is called from one thread."""

from __future__ import annotations

import enum
import mmap
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any, NamedTuple


class DeviceError(Exception):
    """Fails one command or request. Its client gets the message."""


class Context:
    """One client's share of the device."""

    def __init__(self) -> None:
        self.buffers: dict[int, mmap.mmap] = {}
        self.state: Any = None
        """Whatever the model keeps for this context."""

    def buffer(self, number: int) -> mmap.mmap:
        if number not in self.buffers:
            raise DeviceError(f"this context has no buffer {number}")
        return self.buffers[number]


class Command(NamedTuple):
    """The arguments of `xsim_submit`. The client can write to the buffers at any time."""

    context: Context
    payload: bytes
    buffers: tuple[mmap.mmap, ...]
    counters: Counter[str]
    """Add to this as the command runs, under the model's `counter_names`."""


class Until(enum.IntEnum):
    """Where a job must stop. A job that is already there stops in no cycles."""

    END = 0
    PIECE_END = 1
    """Its queue is deactivated: Level 2."""
    INTERRUPTIBLE = 2
    """Its queue is interrupted: Level 3."""


class Outcome(enum.Enum):
    RUNNING = enum.auto()
    """It used all of the cycles that it was given."""
    STOPPED = enum.auto()
    """It is unfinished, and at the place that `Until` asked for."""
    DONE = enum.auto()


class Progress(NamedTuple):
    cycles: int
    outcome: Outcome
    error: str | None = None
    """With DONE: the command failed, after those cycles."""


class Job(ABC):
    """A command that has begun. If its queue is destroyed, it is dropped without notice."""

    width: int = 1
    """How much of `Model.capacity` it takes. Jobs that fit run side by side."""

    @abstractmethod
    def run(self, cycles: int, until: Until) -> Progress:
        """Advance by at most `cycles`. Results must not depend on how a run is cut up.

        Requests are served between calls, and `cycles` adapts so that a call is short.
        """

    def save(self) -> int:
        """Leave the device after STOPPED, and return the cycles that this takes."""
        return 0

    def restore(self) -> int:
        """Come back after `save`, and return the cycles that this takes."""
        return 0


class Model(ABC):
    """One configuration of a device. Its maker may raise DeviceError to refuse the name."""

    capacity: int = 1
    memory_bytes: int = 2**63
    """What the buffers of all contexts may take together."""
    queues_share_state: bool = True
    """If so, a context runs one job at a time. If not, its queues too can run side by side."""
    counter_names: tuple[str, ...] = ()
    """At most 8, in the order of `xsim_stats.counters`."""

    @abstractmethod
    def start(self, command: Command) -> Job:
        """Called when the command's turn has come.

        Other jobs may still fill the device, so touch no shared hardware before `Job.run`.
        """

    def control(self, context: Context, request: bytes) -> bytes:
        """Answer `xsim_control` at once, in at most 4,096 bytes."""
        raise DeviceError("this device takes no control messages")
