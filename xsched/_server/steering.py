"""Carries out `xsched hint`, `suspend`, `resume` and `level`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._queues.hints import only_hints
from xsched._server import processes
from xsched._server.jobs.registry import Job
from xsched._server.members import Members
from xsched._server.messages import Targeted
from xsched._server.orders import Subject
from xsched._server.queues import Process, Queue, Suspension
from xsched._server.scheduler import Scheduler


class Targets(NamedTuple):
    subject: Subject | None
    """None when only queues are named."""
    processes: list[Process]
    queues: list[Queue]

    @classmethod
    def of(cls, subject: Subject, named: Iterable[Process]) -> Targets:
        named = list(named)
        return cls(subject, named, [queue for each in named for queue in each.queues.values()])

    @property
    def owners(self) -> set[Process]:
        return {*self.processes, *(queue.process for queue in self.queues)}


class Steering:
    def __init__(self, scheduler: Scheduler, members: Members) -> None:
        self._scheduler, self._members, self._orders = scheduler, members, members.orders

    def targets(self, sender: Process, request: Targeted) -> Targets:
        if request.queue is not None:
            if request.queue not in self._scheduler.queues:
                raise XschedError(f"there is no queue {request.queue}: see `xsched list`")
            targets = Targets(None, [], [self._scheduler.queues[request.queue]])
        elif request.job is not None:
            job = next((job for job in self._members.jobs if job.number == request.job), None)
            if not job or job.kind == "user" or not job.members:
                raise XschedError(f"there is no job {request.job}: see `xsched list`")
            targets = Targets.of(Subject(job), job.members)
        elif request.pid is not None:
            targets = self._of_process(sender, request.pid, request.only)
        else:
            raise XschedError("the request names no queue, no job and no process")
        for owner in targets.owners:
            if not sender.may_steer(owner):
                raise XschedError(f"the process {owner.pid} belongs to another user")
        return targets

    def _of_process(self, sender: Process, pid: int, only: bool) -> Targets:
        identity = processes.identity(pid)
        named = [process for process in self._members if process.pid == pid]
        if named and only:
            return Targets.of(Subject(named[0].identity), named)
        if job := self._job_of(identity, named):
            return Targets.of(Subject(job), job.members)
        # It may be a script within a job, or one that has started several.
        subject = Subject(identity, with_descendants=True)
        named = [each for each in self._members if pid > 1 and subject.level_in(each) is not None]
        if not named:  # but it may be between two steps
            if pid <= 1 or not (self._orders.concern(subject) or processes.is_under_xsched(pid)):
                raise XschedError(processes.why_no_queue(pid))
            if not sender.is_operator and (
                sender.confinement or processes.owner(pid) != sender.uid
            ):
                raise XschedError(f"the process {pid} belongs to another user")
        return Targets.of(subject, named)

    def _job_of(self, identity: processes.Identity, named: list[Process]) -> Job | None:
        """The job that a member is in, or else the one that the process has started."""
        if named:
            return named[0].jobs[-1]
        led = (job for job in self._members.jobs if job.leader == identity and job.members)
        return next(led, None)

    def hint(self, sender: Process, targets: Targets, changes: Mapping[str, int | None]) -> None:
        """None takes a hint back."""
        # An order for a job replaces its queues' own hints, which travel with them in their slots.
        own = dict.fromkeys(changes) if targets.subject else changes
        for queue in targets.queues:
            hints = {**queue.own_hints, **own}
            queue.own_hints = only_hints({k: v for k, v in hints.items() if v is not None})
        if targets.subject:
            self._orders.give(sender, targets.subject, changes)
            self._members.reconsider(targets.processes)
        if targets.subject or len(targets.queues) != 1:
            self._scheduler.review(targets.queues)
        else:
            self._scheduler.review_one(targets.queues[0])

    def suspend(self, sender: Process, targets: Targets, suspended: bool, away: bool) -> None:
        """With `away`, their memory leaves the device too."""
        subject = targets.subject or Subject.of_queue(targets.queues[0])
        states = [each.suspension for each in targets.queues]
        states += [each.suspension for each in targets.processes]
        if Suspension.BY_OPERATOR in states or self._orders.is_held_by_operator(subject):
            sender.require_operator("change a suspension of theirs")
        by_sender = Suspension.BY_OPERATOR if sender.is_operator else Suspension.BY_OWNER
        suspension = by_sender if suspended else Suspension.NONE
        self._orders.give(sender, subject, {"suspension": suspension, "away": away})
        for queue in targets.queues:
            queue.suspension = suspension
        for account in (each for one in targets.processes for each in one.accounts.values()):
            account.swapping.forget_failure()
        self._members.reconsider(targets.processes)
        self._scheduler.review(targets.queues)

    def set_level(self, sender: Process, targets: Targets, level: int) -> None:
        if targets.subject:
            self._orders.give(sender, targets.subject, {"level": level})
        for queue in targets.queues:
            queue.slot.wanted_level = level
            lib.xs_futex_bump(ffi.addressof(queue.slot, "wake"))
