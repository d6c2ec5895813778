"""Carries out `xsched hint`, `suspend`, `resume` and `level`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._queues.hints import only_hints
from xsched._server import processes
from xsched._server.members import Members
from xsched._server.messages import Targeted
from xsched._server.orders import Orders, Subject
from xsched._server.queues import Process, Queue, Suspension
from xsched._server.scheduler import Scheduler


class Targets(NamedTuple):
    subject: Subject | None
    """None when one queue is named."""
    processes: list[Process]
    queues: list[Queue]

    @property
    def owners(self) -> set[Process]:
        return {*self.processes, *(queue.process for queue in self.queues)}


class Steering:
    def __init__(self, scheduler: Scheduler, members: Members) -> None:
        self.orders = Orders()
        self._scheduler = scheduler
        self._members = members

    def targets(self, sender: Process, request: Targeted) -> Targets:
        if request.queue is not None:
            if request.queue not in self._scheduler.queues:
                raise XschedError(f"there is no queue {request.queue}: see `xsched list`")
            targets = Targets(None, [], [self._scheduler.queues[request.queue]])
        elif request.pid is not None:
            targets = self._of_process(sender, request.pid)
        else:
            raise XschedError("the request names no queue and no process")
        for owner in targets.owners:
            _require_owner(sender, owner.pid, owner.uid)
        return targets

    def _of_process(self, sender: Process, pid: int) -> Targets:
        named = [process for process in self._members if process.pid == pid]
        subject = Subject(processes.identity(pid), with_descendants=not named)
        # `xsched run` may have started a script, whose children do the work.
        if not named and pid > 1:
            named = [p for p in self._members if pid in processes.lineage(p.pid)]
        if not named:  # but it may be between two steps
            if pid <= 1 or not (self.orders.concern(subject) or processes.is_under_xsched(pid)):
                raise XschedError(processes.why_no_queue(pid))
            _require_owner(sender, pid, processes.owner(pid))
        return Targets(subject, named, [queue for p in named for queue in p.queues.values()])

    def hint(self, sender: Process, targets: Targets, changes: Mapping[str, int | None]) -> None:
        """None takes a hint back."""
        if targets.subject:  # a queue's own hints travel with it, in its slot
            self.orders.give(sender, targets.subject, changes)
        for process in targets.processes:
            process.steered = _changed(process.steered, changes)
        for queue in targets.queues:
            queue.own_hints = only_hints(_changed(queue.own_hints, changes))
        if targets.subject or len(targets.queues) != 1:
            self._scheduler.review(targets.queues)
        else:
            self._scheduler.review_one(targets.queues[0])
        self._members.announce_terms(targets.processes)

    def suspend(self, sender: Process, targets: Targets, suspended: bool) -> None:
        subject = targets.subject or Subject.of_queue(targets.queues[0])
        states = [queue.suspension for queue in targets.queues]
        states += map(self.orders.suspension, targets.processes)
        is_operators = Suspension.BY_OPERATOR in states or self.orders.is_held_by_operator(subject)
        if is_operators:
            sender.require_operator("change a suspension of theirs")
        by_sender = Suspension.BY_OPERATOR if sender.is_operator else Suspension.BY_OWNER
        suspension = by_sender if suspended else Suspension.NONE
        self.orders.give(sender, subject, {"suspension": suspension})
        for queue in targets.queues:
            queue.suspension = suspension
        for process in targets.processes:
            process.suspension = suspension
        self._scheduler.review(targets.queues)
        self._members.announce_terms(targets.processes)

    def set_level(self, sender: Process, targets: Targets, level: int) -> None:
        if targets.subject:
            self.orders.give(sender, targets.subject, {"level": level})
        for queue in targets.queues:
            queue.slot.wanted_level = level
            lib.xs_futex_bump(ffi.addressof(queue.slot, "wake"))


def _changed(hints: Mapping[str, int], changes: Mapping[str, int | None]) -> dict[str, int]:
    return {name: value for name, value in {**hints, **changes}.items() if value is not None}


def _require_owner(sender: Process, pid: int, uid: int | None) -> None:
    if uid != sender.uid and not sender.is_operator:
        raise XschedError(f"the process {pid} belongs to another user")
