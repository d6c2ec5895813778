"""The processes that have said hello: who each one is, and what the rules grant it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from xsched._server import processes
from xsched._server.accounts import Accounts
from xsched._server.ledger import Ledger
from xsched._server.lookups import Lookups
from xsched._server.queues import Process, Queue
from xsched._server.rulebook import Rulebook
from xsched._server.rules import Program
from xsched._server.scheduler import Scheduler
from xsched._server.table import numbers


class Members:
    """`notify` tells processes of their new terms, and `dismiss` ends one's connection."""

    def __init__(
        self, scheduler: Scheduler, rulebook: Rulebook, ledger: Ledger, lookups: Lookups
    ) -> None:
        self.accounts = Accounts(scheduler.table.shared)
        self.notify: Callable[[list[Process]], None] = lambda _: None
        self.dismiss: Callable[[Process], None] = self.remove
        self._scheduler, self._rulebook, self._ledger = scheduler, rulebook, ledger
        self._lookups = lookups
        self._by_session: dict[tuple[int, int, int], Process] = {}
        self._job_numbers = numbers()
        self._focus_pid = 0

    def __iter__(self) -> Iterator[Process]:
        return iter(self._by_session.values())

    def __len__(self) -> int:
        return len(self._by_session)

    def __contains__(self, process: Process) -> bool:
        return self._by_session.get(_session_of(process)) is process

    def identify(self, process: Process) -> None:
        """Raises NotYetError while a lookup that this needs is new and unanswered."""
        process.started = processes.identity(process.pid).started
        process.command = processes.command_line(process.pid)
        process.name = processes.program_name(process.pid)
        with self._lookups.patiently():
            self._apply_rules(process)

    def add(self, process: Process) -> None:
        # The program closed that one's descriptor, which our thread in it still holds open.
        if earlier := self._by_session.get(_session_of(process)):
            self.dismiss(earlier)
        process.job_number = next(self._job_numbers)
        process.cpu_priority = processes.cpu_priority(process.pid)
        process.focused = self._has_focus(process)
        process.terms = process.work_out_terms()
        self._by_session[_session_of(process)] = process

    def remove(self, process: Process) -> None:
        if process in self:
            del self._by_session[_session_of(process)]
        self._ledger.read_process(process)
        self._scheduler.remove(process.queues.values())
        self.accounts.close_all(process)
        if not self:  # and so no upkeep will come
            self._ledger.read(())

    def reconsider(self) -> None:
        """Applies the rules again, since they or somebody's name have changed."""
        before = {process: (process.grant, process.max_priority) for process in self}
        for process in self:
            self._apply_rules(process)
        changed = [each for each, old in before.items() if old != (each.grant, each.max_priority)]
        self._scheduler.review(queue for each in changed for queue in each.queues.values())
        self.announce_terms(changed)

    def announce_terms(self, candidates: Iterable[Process]) -> None:
        changed = []
        for process in candidates:
            before, process.terms = process.terms, process.work_out_terms()
            if process.terms != before:
                changed.append(process)
        if changed:
            self.notify(changed)

    def follow_cpu_priorities(self, candidates: Iterable[Process]) -> None:
        changed: list[Queue] = []
        for process in candidates:
            before, process.cpu_priority = process.cpu_priority, processes.cpu_priority(process.pid)
            if process.cpu_priority != before:
                changed += process.queues.values()
        self._scheduler.review(changed)

    def focus(self, pid: int) -> None:
        """Gives the focus to the process and its descendants, to which it may leave the device."""
        self._focus_pid = pid
        for process in self:
            process.focused = self._has_focus(process)
        self._scheduler.review(self._scheduler.queues.values())

    def _has_focus(self, process: Process) -> bool:
        return bool(self._focus_pid) and self._focus_pid in processes.lineage(process.pid)

    def _apply_rules(self, process: Process) -> None:
        process.user = self._lookups.get(processes.user_name, process.uid, str(process.uid))
        who = (process.pid, process.uid, process.user, process.name)
        self._rulebook.apply(process, Program(*who, self._group_name))

    def _group_name(self, gid: int) -> str:
        return self._lookups.get(processes.group_name, gid, str(gid))


def _session_of(process: Process) -> tuple[int, int, int]:
    return process.pid, process.uid, process.session or id(process)
