"""What the server does for each request. A request is a JSON object whose `op` names a method."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from xsched import _plugins
from xsched._errors import XschedError
from xsched._hints import NEVER_PRIORITY, check_hints, hints_from
from xsched._native import lib
from xsched._policy import Policy
from xsched._server import processes
from xsched._server.queues import Process, Queue, Suspension
from xsched._server.scheduler import Scheduler
from xsched.policies.default import PriorityThenShares as DefaultPolicy

Message = dict[str, Any]
_Value = TypeVar("_Value")
_PRIORITIES = ("priority", "lax_priority", "critical_priority")


def _field(request: Message, name: str, kind: type[_Value]) -> _Value:
    value = request.get(name)
    if not isinstance(value, kind):
        raise XschedError(f"the request lacks a valid {name}")
    return value


def _with_warnings(reply: Message, warnings: list[str]) -> Message:
    return reply | {"warning": "; ".join(warnings)} if warnings else reply


def _remarks(hints: Mapping[str, int], policy: type[Policy], process: Process) -> list[str]:
    """Points out the hints that will not do what their giver expects."""
    remarks = []
    ignored = [name for name in hints if name not in policy.hints]
    if hints.get("priority") == NEVER_PRIORITY and "priority" in ignored:  # every policy heeds it
        ignored.remove("priority")
    if ignored:
        names = ", ".join(name.removesuffix("_us").replace("_", " ") for name in ignored)
        heeders = [p.name for p in _plugins.policies().values() if p.hints >= set(ignored)]
        cure = f", unlike {', '.join(heeders)}: see `xsched policy`" if heeders else ""
        remarks.append(f"the policy {policy.name} ignores {names}{cure}")
    if any(hints.get(name, NEVER_PRIORITY) > process.max_priority for name in _PRIORITIES):
        remarks.append(f"using priority {process.max_priority}, the most that this server allows")
    return remarks


def _choose_policy(name: str) -> type[Policy]:
    return _plugins.choose("policy", name[:64], _plugins.policies())


class Requests:
    """`policy_chosen` is told when a user changes the policy, and may return a warning."""

    def __init__(
        self, scheduler: Scheduler, policy_chosen: Callable[[type[Policy]], list[str]]
    ) -> None:
        self.scheduler = scheduler
        self.stopping = False
        self.members: set[Process] = set()
        """The processes that have said hello."""
        self._policy_chosen = policy_chosen
        self._focus_pid = 0
        self._suspensions: dict[tuple[int, int], Suspension] = {}
        """Outlasts a connection, which a client renews whenever we have been slow to answer."""

    def answer(self, sender: Process, request: object) -> Message:
        try:
            if not isinstance(request, dict):
                raise XschedError("a request must be a JSON object")
            op = _field(request, "op", str)
            if not hasattr(self, f"_do_{op}"):
                cure = "run `xsched server --stop`"
                raise XschedError(f"the server is of another version, with no {op[:40]!r}: {cure}")
            reply: Message = getattr(self, f"_do_{op}")(sender, request)
        except XschedError as error:
            self.scheduler.counts["requests_refused"] += 1
            return {"error": str(error)}
        if sender.news and "warning" not in reply:
            reply["warning"], sender.news = sender.news, ""
        return reply

    def forget(self, process: Process) -> None:
        self.members.discard(process)
        self.scheduler.remove(process.queues.values())

    def focus(self, pid: int) -> None:
        """A window's owner often leaves the device to a child, so descendants count too."""
        self._focus_pid = pid
        for process in self.members:
            process.focused = self._has_focus(process)
        self.scheduler.review(self.scheduler.queues.values())

    def _has_focus(self, process: Process) -> bool:
        return bool(self._focus_pid) and self._focus_pid in processes.lineage(process.pid)

    def _targets(self, sender: Process, request: Message) -> tuple[list[Process], list[Queue]]:
        """The processes that a request names, if it names no single queue, and the queues."""
        if "queue" in request:
            queue_id = _field(request, "queue", int)
            if queue_id not in self.scheduler.queues:
                raise XschedError(f"there is no queue {queue_id}: see `xsched list`")
            named, queues = [], [self.scheduler.queues[queue_id]]
        else:
            pid = _field(request, "pid", int)
            named = [process for process in self.members if process.pid == pid]
            # `xsched run` may have started a script, whose children do the work.
            if not named and pid > 1:
                named = [p for p in self.members if pid in processes.lineage(p.pid)]
            if not named:
                raise XschedError(f"the process {pid} has no queue: see `xsched list`")
            queues = [queue for process in named for queue in process.queues.values()]
        for owner in {*named, *(queue.process for queue in queues)}:
            if owner.uid != sender.uid and not sender.is_operator:
                raise XschedError(f"the process {owner.pid} belongs to another user")
        return named, queues

    @staticmethod
    def _require_operator(sender: Process, action: str) -> None:
        if not sender.is_operator:
            raise XschedError(f"only root and the server's own user may {action}")

    # From shims.

    def _do_hello(self, sender: Process, request: Message) -> Message:
        if request.get("protocol") != lib.XS_PROTOCOL:
            raise XschedError("the server is of another version: run `xsched server --stop`")
        environment = {k: str(v) for k, v in _field(request, "environment", dict).items()}
        sender.hints, warnings = hints_from(environment)
        sender.command = processes.command_line(sender.pid)
        sender.cpu_priority = processes.cpu_priority(sender.pid)
        sender.focused = self._has_focus(sender)
        if self._suspensions:
            sender.suspension = self._suspensions.get(
                processes.identity(sender.pid), Suspension.NONE
            )
        self.members.add(sender)
        scope = request if "scheduler" in request else _scope_from(environment, warnings)
        try:
            self._do_scope(sender, scope)
        except XschedError as error:
            warnings.append(f"using the policy {DefaultPolicy.name}, since {error}")
            self.scheduler.set_local_policy(sender, DefaultPolicy)
        if "XSCHED_HINTS_CHECKED" not in environment:
            warnings += _remarks(sender.hints, self.scheduler.policy_of(sender), sender)
        return _with_warnings({"table": True}, warnings)

    def _do_scope(self, sender: Process, request: Message) -> Message:
        policy = None
        if request.get("scheduler") == "LCL":
            policy = _choose_policy(str(request.get("policy") or DefaultPolicy.name))
        self.scheduler.set_local_policy(sender, policy)
        return {}

    def _do_add(self, sender: Process, request: Message) -> Message:
        queue = self.scheduler.add(
            sender,
            platform=_field(request, "platform", str)[:32],
            device=_field(request, "device", str)[:160],
            max_level=max(1, min(_field(request, "max_level", int), 3)),
            hints=check_hints(_field(request, "hints", dict)),
        )
        return {"id": queue.id, "slot": queue.index}

    def _do_remove(self, sender: Process, request: Message) -> Message:
        if queue := sender.queues.get(_field(request, "queue", int)):
            self.scheduler.remove([queue])
        return {}

    def _do_refresh(self, sender: Process, request: Message) -> Message:
        before, sender.cpu_priority = sender.cpu_priority, processes.cpu_priority(sender.pid)
        if sender.cpu_priority != before:
            self.scheduler.review(sender.queues.values())
        else:
            self.scheduler.rewrite(sender.queues.values())
        return {}

    # From shims and commands.

    def _do_hint(self, sender: Process, request: Message) -> Message:
        hints = check_hints(_field(request, "hints", dict))
        named, queues = self._targets(sender, request)
        for process in named:
            process.hints |= hints
        for queue in queues:
            queue.own_hints |= hints
        self.scheduler.review(queues)
        remarks = {
            remark
            for owner in {*named, *(queue.process for queue in queues)}
            for remark in _remarks(hints, self.scheduler.policy_of(owner), owner)
        }
        news, sender.told = sorted(remarks - sender.told), sender.told | remarks
        return _with_warnings({}, news)

    # From commands.

    def _do_check(self, sender: Process, request: Message) -> Message:
        """What a program with these variables would be told about its hints."""
        environment = {k: str(v) for k, v in _field(request, "environment", dict).items()}
        with contextlib.suppress(XschedError):
            self._do_scope(sender, _scope_from(environment, []))
        policy = self.scheduler.policy_of(sender)
        return _with_warnings({}, _remarks(hints_from(environment)[0], policy, sender))

    def _do_suspend(self, sender: Process, request: Message) -> Message:
        suspension = Suspension.BY_OPERATOR if sender.is_operator else Suspension.BY_OWNER
        if not _field(request, "suspended", bool):
            suspension = Suspension.NONE
        named, queues = self._targets(sender, request)
        targets: list[Process | Queue] = [*named, *queues]
        if any(target.suspension is Suspension.BY_OPERATOR for target in targets):
            self._require_operator(sender, "change a suspension of theirs")
        for target in targets:
            target.suspension = suspension
        known = self._suspensions | {processes.identity(p.pid): suspension for p in named}
        self._suspensions = {
            who: how for who, how in known.items() if how and processes.identity(who[0]) == who
        }
        self.scheduler.review(queues)
        return {}

    def _do_level(self, sender: Process, request: Message) -> Message:
        level = _field(request, "level", int)
        if level not in (1, 2, 3):
            raise XschedError("level must be 1, 2 or 3")
        queues = self._targets(sender, request)[1]
        for queue in queues:
            queue.slot.wanted_level = queue.wanted_level = level
            lib.xs_table_nudge(queue.slot)
        short = [queue for queue in queues if queue.max_level < level]
        warnings = [f"queue {q.id} has no Level {level}: using Level {q.max_level}" for q in short]
        return _with_warnings({}, warnings)

    def _do_focus(self, sender: Process, request: Message) -> Message:
        self._require_operator(sender, "say which window is active")
        self.focus(_field(request, "pid", int))
        return _with_warnings({}, _remarks({"focus": 1}, self.scheduler.policy, sender))

    def _do_policy(self, sender: Process, request: Message) -> Message:
        self._require_operator(sender, "change the policy")
        policy = _choose_policy(_field(request, "name", str))
        self.scheduler.set_policy(policy)
        if self.scheduler.failure:
            raise XschedError(self.scheduler.failure)
        given = {
            name: 0
            for queue in self.scheduler.queues.values()
            for name, value in (queue.process.hints | queue.own_hints).items()
            if not queue.process.local_policy and (name, value) != ("priority", NEVER_PRIORITY)
        }
        return _with_warnings({}, [*self._policy_chosen(policy), *_remarks(given, policy, sender)])

    def _do_list(self, sender: Process, request: Message) -> Message:
        now_ns, scheduler = time.monotonic_ns(), self.scheduler
        queues = [
            queue.describe(now_ns) | {"policy": scheduler.policy_of(queue.process).name}
            for queue in scheduler.queues.values()
        ]
        return {"queues": queues, "now_us": now_ns // 1000}

    def _do_names(self, sender: Process, request: Message) -> Message:
        present = (queue.identify() for queue in self.scheduler.queues.values())
        return {"queues": [*self.scheduler.departed, *present]}

    def _do_table(self, sender: Process, request: Message) -> Message:
        if request.get("protocol") != lib.XS_PROTOCOL:
            raise XschedError("the server is of another version: run `xsched server --stop`")
        return {"table": True}

    def _do_status(self, sender: Process, request: Message) -> Message:
        scheduler = self.scheduler
        return {
            "pid": os.getpid(),
            "protocol": lib.XS_PROTOCOL,
            "policy": scheduler.policy.name,
            "failure": scheduler.failure,
            "queues": len(scheduler.queues),
            "counts": scheduler.counts,
        }

    def _do_stop(self, sender: Process, request: Message) -> Message:
        self._require_operator(sender, "stop it")
        self.stopping = True
        return {}


def _scope_from(environment: Mapping[str, str], warnings: list[str]) -> Message:
    if policy := environment.get("XSCHED_POLICY"):
        return {"scheduler": "LCL", "policy": policy}
    scheduler = (environment.get("XSCHED_SCHEDULER") or "GLB").upper()
    if scheduler not in ("GLB", "LCL", "APP"):
        warnings.append("ignoring XSCHED_SCHEDULER: give GLB, LCL or APP")
    return {"scheduler": scheduler}
