"""What users have ordered for a process, kept for as long as it lives.

An order must reach the next step of a script, and must outlast a connection, which a client renews
whenever we have been slow to answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xsched._base.native import lib
from xsched._server import processes
from xsched._server.queues import Process, Queue, Suspension


class Subject(NamedTuple):
    process: processes.Identity
    with_descendants: bool = False
    queue_born_ns: int | None = None
    """Names one of its queues, in a way that a new connection does not change."""

    @classmethod
    def of_queue(cls, queue: Queue) -> Subject:
        return cls(processes.identity(queue.process.pid), queue_born_ns=queue.born_ns)


class _Order(NamedTuple):
    value: int | None
    giver: Process
    given_ns: int


class Orders:
    """A setting is the name of a hint, "memory", "suspension" or "level".

    Later orders beat earlier ones, and one whose value is None takes them back.
    """

    def __init__(self) -> None:
        self._orders: dict[tuple[Subject, str], _Order] = {}

    def give(self, giver: Process, subject: Subject, settings: Mapping[str, int | None]) -> None:
        known = {whom.process for whom, _ in self._orders}
        ended = {process for process in known if processes.identity(process.pid) != process}
        self._orders = {
            (whom, setting): order
            for (whom, setting), order in self._orders.items()
            if whom.process not in ended and not (whom == subject and setting in settings)
        }
        for setting, value in settings.items():
            self._orders[subject, setting] = _Order(value, giver, lib.xs_now_ns())

    def concern(self, subject: Subject) -> bool:
        return any(whom == subject for whom, _ in self._orders)

    def is_held_by_operator(self, subject: Subject) -> bool:
        order = self._orders.get((subject, "suspension"))
        return order is not None and order.value == Suspension.BY_OPERATOR

    def hints(self, process: Process) -> dict[str, int]:
        """With `memory`."""
        last = {name: order.value for name, order in self._for(process)}
        last |= {"suspension": None, "level": None}
        return {name: value for name, value in last.items() if value is not None}

    def suspension(self, process: Process, queue_born_ns: int | None = None) -> Suspension:
        state = Suspension.NONE
        for setting, order in self._for(process, queue_born_ns):
            may_change = order.giver.is_operator or state is not Suspension.BY_OPERATOR
            if setting == "suspension" and may_change:
                state = Suspension(order.value or 0)
        return state

    def level(self, process: Process, queue_born_ns: int) -> int:
        """0 if none. An older queue had the order then, and may since have chosen otherwise."""
        orders = [order for setting, order in self._for(process) if setting == "level"]
        return (orders[-1].value or 0) if orders and orders[-1].given_ns < queue_born_ns else 0

    def _for(self, process: Process, born_ns: int | None = None) -> Iterator[tuple[str, _Order]]:
        if not self._orders:
            return
        itself = processes.identity(process.pid)
        family = set(map(processes.identity, processes.lineage(process.pid)))
        for (whom, setting), order in self._orders.items():
            is_meant = whom.process == itself or (whom.with_descendants and whom.process in family)
            may_order = order.giver.is_operator or order.giver.uid == process.uid
            if is_meant and may_order and whom.queue_born_ns in (None, born_ns):
                yield setting, order
