"""What users have ordered for a job or a process, kept for as long as it lives.

An order must reach the next step of a script, and must outlast a connection, which a client renews
whenever we have been slow to answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xsched._base.native import lib
from xsched._server import processes
from xsched._server.jobs.registry import Job
from xsched._server.queues import Process, Queue, Suspension


class Subject(NamedTuple):
    who: Job | processes.Identity
    with_descendants: bool = False
    queue_born_ns: int | None = None
    """Names one of a process's queues, in a way that a new connection does not change."""

    @classmethod
    def of_queue(cls, queue: Queue) -> Subject:
        return cls(queue.process.identity, queue_born_ns=queue.born_ns)

    @property
    def has_ended(self) -> bool:
        if isinstance(self.who, Job):
            return self.who.is_over
        return processes.identity(self.who.pid) != self.who

    def level_in(self, process: Process) -> int | None:
        """Which of the process's jobs it stands for, from the outermost, if any."""
        if isinstance(self.who, Job):
            return process.jobs.index(self.who) if self.who in process.jobs else None
        if self.who == process.identity:
            return len(process.jobs) - 1
        if not self.with_descendants or all(self.who != a.identity for a in process.ancestors):
            return None
        inside = ([each.identity for each in origin.ancestors] for origin in process.origins)
        return next((level for level, family in enumerate(inside) if self.who in family), 0)


class Steered(NamedTuple):
    """The hints and caps that were ordered for a process."""

    by_job: list[dict[str, int]]
    latest: dict[str, int]
    by_operator: set[str]


class _Order(NamedTuple):
    value: int | None
    giver: Process
    given_ns: int


class Orders:
    """A setting is the name of a hint, "memory", "suspension", "away" or "level".

    Later orders beat earlier ones, and one whose value is None takes them back.
    """

    def __init__(self) -> None:
        self._orders: dict[tuple[Subject, str], _Order] = {}

    def give(self, giver: Process, subject: Subject, settings: Mapping[str, int | None]) -> None:
        ended = {whom for whom in {whom for whom, _ in self._orders} if whom.has_ended}
        self._orders = {
            (whom, setting): order
            for (whom, setting), order in self._orders.items()
            if whom not in ended and not (whom == subject and setting in settings)
        }
        for setting, value in settings.items():
            self._orders[subject, setting] = _Order(value, giver, lib.xs_now_ns())

    def concern(self, subject: Subject) -> bool:
        return any(whom == subject for whom, _ in self._orders)

    def is_held_by_operator(self, subject: Subject) -> bool:
        order = self._orders.get((subject, "suspension"))
        return order is not None and order.value == Suspension.BY_OPERATOR

    def settings(self, process: Process) -> Steered:
        steered = Steered([{} for _ in process.jobs], {}, set())
        for level, name, order in self._for(process):
            if name in ("suspension", "away", "level"):
                continue
            steered.by_operator.discard(name)
            for values in (steered.by_job[level], steered.latest):
                values.pop(name, None)
                values |= {} if order.value is None else {name: order.value}
            if order.value is not None and order.giver.is_operator:
                steered.by_operator.add(name)
        return steered

    def suspension(self, process: Process, queue_born_ns: int | None = None) -> Suspension:
        state = Suspension.NONE
        for _, setting, order in self._for(process, queue_born_ns):
            may_change = order.giver.is_operator or state is not Suspension.BY_OPERATOR
            if setting == "suspension" and may_change:
                state = Suspension(order.value or 0)
        return state

    def sends_away(self, process: Process) -> bool:
        orders = [order for _, setting, order in self._for(process) if setting == "away"]
        return bool(orders and orders[-1].value)

    def level(self, process: Process, queue_born_ns: int) -> int:
        """0 if none. An older queue had the order then, and may since have chosen otherwise."""
        orders = [order for _, setting, order in self._for(process) if setting == "level"]
        return (orders[-1].value or 0) if orders and orders[-1].given_ns < queue_born_ns else 0

    def _for(
        self, process: Process, born_ns: int | None = None
    ) -> Iterator[tuple[int, str, _Order]]:
        for (whom, setting), order in self._orders.items():
            level = whom.level_in(process)
            is_meant = level is not None and whom.queue_born_ns in (None, born_ns)
            if is_meant and order.giver.may_steer(process):
                yield level or 0, setting, order
