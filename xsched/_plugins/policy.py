"""The policy interface: queues and the time go in, ranks and the next wake-up come out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from xsched._queues.hints import Hints


class JobView(NamedTuple):
    """What a policy knows of a job."""

    id: int
    utilization: int | None = None
    """Its share of what the job around it gets, or of the device."""
    max_utilization: int | None = None
    limit: int | None = None
    """The percentage of a device's time that it may use, with the jobs inside it."""


class QueueView(NamedTuple):
    """What a policy knows of one queue."""

    id: int
    pid: int = 0
    hints: Hints = Hints()
    ready: bool = False
    """It has a command that could run now, and is not suspended."""
    ready_since_us: int = 0
    busy_us: int = 0
    """The device time that it has used so far."""
    waited_us: int = 0
    """How long it has been ready, so far, with nothing on the device."""
    cpu_priority: int = 0
    """Its process's: minus the nice value, 20 plus a real-time priority, or -20 for SCHED_IDLE."""
    focused: bool = False
    """Its process owns the active window."""
    jobs: tuple[JobView, ...] = ()
    """Those that its process is in, the outermost first."""

    @property
    def priority(self) -> int:
        return self.hints.priority or 0


Limits = tuple[tuple[Hashable, int], ...]
"""The limits that bind one queue, the outermost first. Each is a key and a percentage."""


class Decision(NamedTuple):
    """A queue launches while fewer than `width` ready queues have a lower rank than its own.

    Queues of equal rank run together. Clients apply that rule by themselves, so a policy need
    not hear of every launch.
    """

    ranks: Mapping[int, int | None]
    """A rank for each queue's id. None holds the queue even on an idle device."""
    wake_at_us: int | None = None
    """When to decide again. The ranks lapse soon after, in case the server has stopped."""
    wake_on_ready: Collection[int] = ()
    """Decide again when one of these queues next becomes ready."""
    width: int = 1
    from_ready: Collection[int] = ()
    """The queues whose rank is in microseconds, counted from whenever they become ready."""
    steady: Collection[int] = ()
    """The queues whose place among the others the coming decisions will leave as it is."""
    limits: Mapping[int, Limits] = {}
    """By id. The queues that have one key use at most its part of the time between them."""


class Policy(ABC):
    """Ranks the queues of one domain. Each domain has an instance of its own.

    `decide` runs when a queue arrives or leaves, when a hint changes, and when the last Decision
    asked for it. It reads no clock and does no I/O, so tests can drive it in virtual time.
    """

    name: ClassVar[str]
    hints: ClassVar[frozenset[str]] = frozenset({"priority"})
    """The fields of Hints that it heeds, and "focus" if it heeds the active window."""
    spans_devices: ClassVar[bool] = False
    """All devices make one domain, where otherwise each is its own."""

    keeps_frames: ClassVar[bool] = False
    """A window gets 15 frames a second however it ranks, within a fifth of the time."""

    @abstractmethod
    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision: ...
