"""What the server does for each request. messages.py says what each one holds."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from xsched._base.errors import UnknownNameError, XschedError
from xsched._base.native import lib
from xsched._plugins import registry
from xsched._plugins.policy import Policy
from xsched._queues.hints import HINTS, NEVER_PRIORITY, check_hints, hints_from
from xsched._server import messages, remarks
from xsched._server.ledger import Ledger
from xsched._server.lookups import Lookups
from xsched._server.members import Members
from xsched._server.messages import Reply, Request
from xsched._server.queues import Process
from xsched._server.reports import Reports
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler
from xsched._server.steering import Steering, Targets
from xsched._server.swap.rooms import Rooms
from xsched._server.upkeep import Upkeep
from xsched.policies.default import PriorityThenShares as DefaultPolicy

_FOR_MEMBERS = ("scope", "add", "account", "room", "moved", "remove", "refresh", "hint_all")


def _with_warnings(reply: Reply, warnings: list[str]) -> Reply:
    return reply | {"warning": "; ".join(warnings)} if warnings else reply


def _choose_policy(name: str) -> type[Policy]:
    return registry.choose("policy", name[:64], registry.policies())


class Host(Protocol):
    """What requests need of the server around them."""

    def adopt_policy(self, policy: type[Policy], is_from_file: bool) -> list[str]:
        """Is told of a new policy, and returns warnings."""

    def admit_containers(self) -> Path:
        """Opens the containers' socket, and returns its path."""

    def stop(self) -> None: ...


class Requests:
    def __init__(
        self,
        scheduler: Scheduler,
        rulebook: Rulebook,
        ledger: Ledger,
        lookups: Lookups,
        host: Host,
    ) -> None:
        self.scheduler, self._rulebook, self._ledger = scheduler, rulebook, ledger
        self._host = host
        self.members = Members(scheduler, rulebook, ledger, lookups)
        self._steering = Steering(scheduler, self.members)
        self.rooms = Rooms(scheduler, self.members)
        self._reports = Reports(scheduler, self.members, rulebook)
        parts = (self.members, rulebook, ledger, lookups)
        self.upkeep = Upkeep(scheduler, *parts, lambda new: host.adopt_policy(new, True))
        self.upkeep.chores.append(self.rooms.look_soon)

    def answer(self, sender: Process, message: object) -> Reply:
        try:
            op, request = messages.parse(message)
            if op in _FOR_MEMBERS and sender not in self.members:
                raise XschedError("say hello first")
            reply: Reply = getattr(self, f"_do_{op}")(sender, request)
        except XschedError as error:
            self.scheduler.counts["requests_refused"] += 1
            return {"error": str(error), "unknown_name": isinstance(error, UnknownNameError)}
        if sender.news and "warning" not in reply:
            reply["warning"], sender.news = sender.news, ""
        return reply

    # From shims.

    def _do_hello(self, sender: Process, request: messages.Hello) -> Reply:
        if sender in self.members:
            raise XschedError("this connection has said hello already")
        self.upkeep.follow_edits()
        chosen_socket = request.environment.get("XSCHED_SOCKET")
        sender.session, sender.chose_socket = request.session, bool(chosen_socket)
        sender.flags, warnings = hints_from(request.environment)
        self.members.add(sender, request.environment)
        scope = request if request.scheduler else _scope_from(request.environment, warnings)
        try:
            self._do_scope(sender, scope)
        except XschedError as error:
            warnings.append(f"using the policy {DefaultPolicy.name}, since {error}")
            self.scheduler.set_local_policy(sender, DefaultPolicy)
        self.scheduler.table.count_fallbacks(lib.XS_FALLBACK_BAD_SETTING, len(warnings))
        said = remarks.on_ceiling(sender.flags, sender)
        said += remarks.on_class(sender, self._rulebook.classes)
        if "XSCHED_HINTS_CHECKED" not in request.environment:
            said += remarks.on_policy(sender.flags, self.scheduler.policy_of(sender))
        warnings += [remark for remark in said if remark not in sender.jobs[-1].told]
        sender.jobs[-1].told.update(said)
        if sender.is_operator:  # who has probably just made the edit
            warnings, self.upkeep.untold_errors = warnings + self.upkeep.untold_errors, []
        return _with_warnings({"table": True}, warnings)

    def _do_scope(self, sender: Process, request: messages.Scope) -> Reply:
        policy = None
        if request.scheduler == "LCL":
            policy = _choose_policy(request.policy or DefaultPolicy.name)
        self.scheduler.set_local_policy(sender, policy)
        return {}

    def _do_add(self, sender: Process, request: messages.Add) -> Reply:
        orders = self.members.orders
        queue = self.scheduler.add(sender, request, orders.suspension(sender, request.born_ns))
        queue.slot.wanted_level = orders.level(sender, request.born_ns)
        return {"id": queue.id, "slot": queue.index}

    def _do_account(self, sender: Process, request: messages.Account) -> Reply:
        platform = request.platform[: messages.MAX_PLATFORM_LENGTH]
        device = request.device[: messages.MAX_DEVICE_LENGTH]
        account = self.members.accounts.open(sender, platform, device)
        return {"id": account.id, "slot": account.index}

    def _do_room(self, sender: Process, request: messages.Room) -> Reply:
        self.rooms.ask(sender, request)
        return {}

    def _do_moved(self, sender: Process, request: messages.Moved) -> Reply:
        self.rooms.note_move(sender, request)
        return {}

    def _do_ping(self, sender: Process, request: Request) -> Reply:
        return {}

    def _do_remove(self, sender: Process, request: messages.Remove) -> Reply:
        if queue := sender.queues.get(request.queue):
            self._ledger.read_queue(queue)
            self.scheduler.remove([queue])
        return {}

    def _do_refresh(self, sender: Process, request: Request) -> Reply:
        self.members.follow_cpu_priorities([sender])
        self.members.accounts.publish(sender)
        self.scheduler.rewrite(sender.queues.values())
        return {}

    def _do_hint_all(self, sender: Process, request: messages.HintAll) -> Reply:
        hints = check_hints(request.hints)
        targets = Targets(None, [], list(sender.queues.values()))
        self._steering.hint(sender, targets, hints)
        return self._remark_on(hints, sender, targets)

    # From shims and commands.

    def _do_hint(self, sender: Process, request: messages.Hint) -> Reply:
        hints = check_hints(request.hints)
        changes = {name: None for name in (*HINTS, "memory") if name in request.reset} | hints
        if request.memory is not None:
            if request.queue is not None:
                raise XschedError("a cap on memory is for a whole job: name it with --pid or --job")
            changes["memory"] = request.memory
        targets = self._steering.targets(sender, request)
        self._steering.hint(sender, targets, changes)
        given = {name: value for name, value in changes.items() if value is not None}
        return self._remark_on(given, sender, targets)

    def _remark_on(self, hints: Mapping[str, int], sender: Process, targets: Targets) -> Reply:
        said: set[str] = set()
        for owner in targets.owners:
            said.update(remarks.on_policy(hints, self.scheduler.policy_of(owner)))
            said.update(remarks.on_ceiling(hints, owner))
        news, sender.told = sorted(said - sender.told), sender.told | said
        return _with_warnings({}, news)

    # From commands.

    def _do_check(self, sender: Process, request: messages.Check) -> Reply:
        """What a program with these variables would be told about its hints."""
        self.upkeep.follow_edits()
        self.scheduler.table.count_fallbacks(lib.XS_FALLBACK_NO_SHIM, request.missing_shims)
        with contextlib.suppress(XschedError):
            self._do_scope(sender, _scope_from(request.environment, []))
        hints = hints_from(request.environment)[0]
        return _with_warnings({}, remarks.on_policy(hints, self.scheduler.policy_of(sender)))

    def _do_suspend(self, sender: Process, request: messages.Suspend) -> Reply:
        targets = self._steering.targets(sender, request)
        if request.swap and not targets.subject:
            raise XschedError("memory belongs to a whole process: name it with --pid or --job")
        self._steering.suspend(sender, targets, request.suspended, request.swap)
        self.rooms.look_soon()
        return {"pids": [each.pid for each in targets.processes]} if request.swap else {}

    def _do_level(self, sender: Process, request: messages.Level) -> Reply:
        level, targets = request.level, self._steering.targets(sender, request)
        self._steering.set_level(sender, targets, level)
        short = [queue for queue in targets.queues if queue.max_level < level]
        warnings = [f"queue {q.id} has no Level {level}: using Level {q.max_level}" for q in short]
        return _with_warnings({}, warnings)

    def _do_focus(self, sender: Process, request: messages.Focus) -> Reply:
        sender.require_operator("say which window is active")
        self.members.focus(request.pid)
        return _with_warnings({}, remarks.on_policy({"focus": 1}, self.scheduler.policy))

    def _do_policy(self, sender: Process, request: messages.Policy) -> Reply:
        sender.require_operator("change the policy")
        self.upkeep.follow_edits()  # or else an earlier edit would undo this choice
        policy = _choose_policy(request.name)
        self.members.follow_cpu_priorities(self.members)  # idle programs do not tell us
        self.scheduler.set_policy(policy)
        if self.scheduler.failure:
            raise XschedError(self.scheduler.failure)
        given = {
            name: 0
            for queue in self.scheduler.queues.values()
            for name, value in {**queue.process.standing.given, **queue.own_hints}.items()
            if not queue.process.local_policy and (name, value) != ("priority", NEVER_PRIORITY)
        }
        warnings = [*self._host.adopt_policy(policy, False), *remarks.on_policy(given, policy)]
        return _with_warnings({}, warnings)

    def _do_admit_containers(self, sender: Process, request: Request) -> Reply:
        if sender.confinement:
            raise XschedError("ask from outside the container")
        return {"socket": str(self._host.admit_containers())}

    def _do_list(self, sender: Process, request: Request) -> Reply:
        return self._reports.listing(sender)

    def _do_rules(self, sender: Process, request: Request) -> Reply:
        self.upkeep.follow_edits()
        return self._reports.rules(sender)

    def _do_history(self, sender: Process, request: messages.History) -> Reply:
        """With `write`, all use until now is in the file once `finished` reaches `handed_over`."""
        if request.write:
            self.upkeep.follow_edits()
            self._ledger.read(self.members)
        return self._ledger.describe()

    def _do_names(self, sender: Process, request: Request) -> Reply:
        return self._reports.names(sender)

    def _do_table(self, sender: Process, request: Request) -> Reply:
        return {"table": True}

    def _do_status(self, sender: Process, request: Request) -> Reply:
        self.upkeep.follow_edits()
        return self._reports.status()

    def _do_stop(self, sender: Process, request: Request) -> Reply:
        sender.require_operator("stop it")
        self._host.stop()
        return {}


def _scope_from(environment: Mapping[str, str], warnings: list[str]) -> messages.Scope:
    if policy := environment.get("XSCHED_POLICY"):
        return messages.Scope(scheduler="LCL", policy=policy)
    scheduler = (environment.get("XSCHED_SCHEDULER") or "GLB").upper()
    if scheduler not in ("GLB", "LCL", "APP"):
        warnings.append("ignoring XSCHED_SCHEDULER: give GLB, LCL or APP")
    return messages.Scope(scheduler=scheduler)
