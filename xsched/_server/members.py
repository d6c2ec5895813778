"""The processes that have said hello: who each one is, which jobs it is in, and what it gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from xsched._server import processes
from xsched._server.accounts import Accounts
from xsched._server.jobs.ancestry import ancestry
from xsched._server.jobs.enclosures import enclosures
from xsched._server.jobs.origins import Origin, origins
from xsched._server.jobs.registry import Job, Jobs
from xsched._server.jobs.standing import Level, work_out
from xsched._server.kubernetes.pods import describe_pod
from xsched._server.ledger import Ledger
from xsched._server.lookups import Lookups
from xsched._server.orders import Orders
from xsched._server.queues import Process, Queue
from xsched._server.rulebook import Rulebook
from xsched._server.rules import Program
from xsched._server.scheduler import Scheduler


class Members:
    """`notify` tells processes of their new terms, and `dismiss` ends one's connection."""

    def __init__(
        self, scheduler: Scheduler, rulebook: Rulebook, ledger: Ledger, lookups: Lookups
    ) -> None:
        self.accounts = Accounts(scheduler.table.shared)
        self.jobs, self.orders = Jobs(), Orders()
        self.notify: Callable[[list[Process]], None] = lambda _: None
        self.dismiss: Callable[[Process], None] = self.remove
        self._scheduler, self._rulebook, self._ledger = scheduler, rulebook, ledger
        self._lookups = lookups
        self._by_session: dict[tuple[int, int, int], Process] = {}
        self._focus_pid = 0

    def __iter__(self) -> Iterator[Process]:
        return iter(self._by_session.values())

    def __len__(self) -> int:
        return len(self._by_session)

    def __contains__(self, process: Process) -> bool:
        return self._by_session.get(_session_of(process)) is process

    def add(self, process: Process, environment: Mapping[str, str]) -> None:
        """Raises NotYetError, and adds nothing, while a lookup that it needs may soon be done."""
        self._identify(process, environment)
        process.jobs = self.jobs.enter(process, process.origins)
        try:
            with self._lookups.patiently():
                self._settle(process)
        except Exception:
            self._leave_jobs(process)
            raise
        # The program closed that one's descriptor, which our thread in it still holds open.
        if earlier := self._by_session.get(_session_of(process)):
            self.dismiss(earlier)
        process.cpu_priority = processes.cpu_priority(process.pid)
        process.focused = self._has_focus(process)
        process.terms = process.work_out_terms()
        self._by_session[_session_of(process)] = process

    def remove(self, process: Process) -> None:
        if process not in self:
            return
        del self._by_session[_session_of(process)]
        self._ledger.read_process(process)
        self._scheduler.remove(process.queues.values())
        self.accounts.close_all(process)
        self._leave_jobs(process)
        if not self:  # and so no upkeep will come
            self._ledger.read(())

    def reconsider(self, chosen: Iterable[Process] | None = None) -> None:
        """Works out again what these get, or all, since rules, names or orders have changed."""
        changed: list[Queue] = []
        to_notify = []
        for process in self if chosen is None else chosen:
            standing, terms = process.standing, process.terms
            self._settle(process)
            process.terms = process.work_out_terms()
            if process.standing != standing:
                changed += process.queues.values()
                self.accounts.publish(process)
            if process.terms != terms:
                to_notify.append(process)
        if to_notify:  # first, since a program looks at its terms when its rank changes
            self.notify(to_notify)
        self._scheduler.review(changed)

    def renew_terms(self, process: Process) -> None:
        """Tells it of an order or an answer about room."""
        process.terms = process.work_out_terms()
        self.notify([process])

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
        return any(each.pid == self._focus_pid for each in process.ancestors)

    @staticmethod
    def _identify(process: Process, environment: Mapping[str, str]) -> None:
        ancestors = process.ancestors = ancestry(process.pid)
        process.started = ancestors[0].identity.started if ancestors else 0
        process.command = processes.command_line(process.pid)
        process.name = processes.program_name(process.pid)
        process.origins = origins(ancestors, enclosures(ancestors, process.is_guest), environment)

    def _leave_jobs(self, process: Process) -> None:
        for job in filter(None, [process.users_job, *process.jobs]):
            self.jobs.leave(process, job)
        process.users_job = None

    def _settle(self, process: Process) -> None:
        """Brings its standing up to date."""
        rulebook = self._rulebook
        process.user = self._lookups.get(processes.user_name, process.uid, str(process.uid))
        program = Program(process.pid, process.uid, process.user, self._group_name)
        steering = self.orders.settings(process)
        levels, all_names = [], {process.name}
        for job, origin, steered in zip(
            process.jobs, process.origins, steering.by_job, strict=True
        ):
            self._ask_kubelet(job, origin)
            is_own = job is process.jobs[-1]
            names = {each.name for each in origin.ancestors} | ({process.name} if is_own else set())
            all_names |= names
            of_class = self._of_class(job, origin)
            of_class = {k: v for k, v in of_class.items() if k not in steering.by_operator}
            flags = {**origin.flags, **(process.flags if is_own else {})}
            levels.append(
                Level(job.number, rulebook.grant(program, names), of_class, flags, steered)
            )

        users_grant = rulebook.grant(program, all_names, is_users=True)
        if users_grant.settings:
            process.users_job = self.jobs.enter_users(process)
            levels.insert(0, Level(process.users_job.number, users_grant))
        elif process.users_job:
            self.jobs.leave(process, process.users_job)
            process.users_job = None
        process.grants = [level.grant for level in levels]
        process.steered, process.suspension = steering.latest, self.orders.suspension(process)
        process.is_sent_away = bool(process.suspension) and self.orders.sends_away(process)
        process.standing = work_out(levels, steering.latest, self._usual_ceilings(process))

    def _of_class(self, job: Job, origin: Origin) -> dict[str, int]:
        """What its class gives it, or what it was allotted where that is less."""
        values = dict(self._rulebook.classes.get(job.class_name or "", {}))
        allotted = origin.allotted
        if job.is_vouched_for:
            allotted = {} if job.share is None else {"utilization": job.share}
        return values | {k: min(value, values.get(k, value)) for k, value in allotted.items()}

    def _usual_ceilings(self, process: Process) -> dict[str, int]:
        if process.is_unbounded:
            return {"max_priority": 255}
        usual = {k: v for k, v in self._rulebook.settings.items() if k.startswith("max_")}
        # Who may ask for which class is the cluster's business, and it has agreed.
        if (job := process.jobs[0]).is_vouched_for:
            of_class = self._rulebook.classes.get(job.class_name or "", {})
            usual["max_priority"] = of_class.get("priority", usual["max_priority"])
        return usual

    def _ask_kubelet(self, job: Job, origin: Origin) -> None:
        pod = origin.ticket and self._lookups.get(describe_pod, (origin.id, origin.ticket), None)
        if pod:
            job.name, job.namespace, job.share = pod.name, pod.namespace, pod.share
            job.class_name, job.is_vouched_for = pod.class_name, True

    def _group_name(self, gid: int) -> str:
        return self._lookups.get(processes.group_name, gid, str(gid))


def _session_of(process: Process) -> tuple[int, int, int]:
    return process.pid, process.uid, process.session or id(process)
