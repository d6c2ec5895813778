"""The server's record of a process and of its queues."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._base.sizes import MAX_BYTES
from xsched._plugins.policy import Policy, QueueView
from xsched._queues.hints import HINTS, NEVER_PRIORITY, Hints
from xsched._server.jobs.ancestry import Ancestor
from xsched._server.jobs.origins import Origin
from xsched._server.jobs.registry import Job, describe_jobs
from xsched._server.jobs.standing import Standing
from xsched._server.processes import Identity
from xsched._server.rules import Grant
from xsched._server.swap.records import Residence, Swapping, read_staying
from xsched._server.table import is_ready, stopwatch_us


class Suspension(enum.IntEnum):
    NONE = 0
    BY_OWNER = 1
    BY_OPERATOR = 2


class Terms(NamedTuple):
    """As XsTerms in native/table.h."""

    caps: tuple[tuple[int, int], ...] = ()
    is_barred: bool = False
    is_background: bool = False
    may_swap: bool = False
    rooms: tuple[tuple[int, ...], ...] = ()


@dataclass(eq=False)
class Account:
    """The memory that one process holds on one device."""

    id: int
    index: int
    place: Any
    platform: str
    recorded_bytes: int = 0
    swapping: Swapping = field(default_factory=Swapping)

    @property
    def held_bytes(self) -> int:
        return int(min(self.place.bytes, MAX_BYTES))

    @property
    def residence(self) -> Residence:
        return Residence.read(self.place, self.held_bytes)

    @property
    def is_ready_to_leave(self) -> bool:
        state = self.swapping
        return bool(self.residence.movable or state.awaited_since_ns) and not state.failure

    @property
    def room_terms(self) -> tuple[int, ...]:
        """As XsRoomTerms."""
        number, count = self.swapping.order
        return self.id, count, number, *self.swapping.answered

    def describe_swapping(self) -> dict[str, object]:
        state, residence = self.swapping, self.residence
        tallies = {"out": state.moved_out, "in": state.moved_in}
        return {
            "swappable_bytes": residence.movable,
            "swapped_bytes": residence.out,
            "staying_bytes": read_staying(self.place, self.held_bytes),
            "swap_failure": state.failure or None,
            **{f"swaps_{way}": tally.count for way, tally in tallies.items()},
            **{f"swapped_{way}_bytes": tally.bytes for way, tally in tallies.items()},
            **{f"swapping_{way}_us": tally.ns // 1000 for way, tally in tallies.items()},
        }

    def take_peak(self) -> int:
        """The most since the last call."""
        peak, self.place.peak_bytes = self.place.peak_bytes, 0
        return max(int(min(peak, MAX_BYTES)), self.held_bytes)


@dataclass(eq=False)
class Process:
    """The other end of one connection. Until it has said hello, only the first group is known."""

    pid: int
    uid: int
    is_operator: bool = True
    is_unbounded: bool = True
    """The server's usual ceilings do not apply to it."""
    is_guest: bool = False
    """It came by the containers' socket."""
    confinement: str | None = None
    """The pod or container outside which it may steer nothing."""

    session: int = 0
    """The same for each connection that one copy of our library in it makes to one server."""
    chose_socket: bool = True
    started: int = 0
    command: str = ""
    name: str = ""
    user: str = ""
    ancestors: Sequence[Ancestor] = ()
    origins: Sequence[Origin] = ()
    jobs: Sequence[Job] = ()
    """One for each origin, the outermost first."""
    users_job: Job | None = None
    """All of its user's jobs, where a rule counts them together."""

    grants: Sequence[Grant] = ()
    flags: dict[str, int] = field(default_factory=dict)
    """The hints and the cap on memory that it started with."""
    steered: dict[str, int] = field(default_factory=dict)
    """Those that it was given later."""
    standing: Standing = field(default_factory=Standing)
    suspension: Suspension = Suspension.NONE
    """Of the queues that it has yet to make."""
    is_sent_away: bool = False
    """Its memory is to be out for as long as it is suspended."""
    terms: Terms = field(default_factory=Terms)
    """As it was last told them."""

    queues: dict[int, Queue] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)
    """By device."""
    local_policy: type[Policy] | None = None
    cpu_priority: int = 0
    focused: bool = False
    news: str = ""
    """A warning for the next reply."""
    told: set[str] = field(default_factory=set)
    """Warnings that a program which hints in a loop should not get again."""

    @property
    def identity(self) -> Identity:
        return Identity(self.pid, self.started)

    def may_steer(self, other: Process) -> bool:
        is_alongside = self.confinement in (None, other.confinement)
        return self.is_operator or (self.uid == other.uid and is_alongside)

    @property
    def priority(self) -> int:
        """That of a new queue of its."""
        standing = self.standing
        hints = {**standing.defaults, **standing.given}
        return min(hints.get("priority", 0), standing.max_priority)

    def work_out_terms(self) -> Terms:
        standing, priority = self.standing, self.priority
        is_barred = bool(self.suspension) or priority == NEVER_PRIORITY
        is_background = NEVER_PRIORITY < priority < 0
        told = [each for each in self.accounts.values() if any(each.room_terms[1:])]
        told.sort(key=lambda each: not (each.swapping.awaited_since_ns or each.swapping.want))
        rooms = tuple(each.room_terms for each in told[: lib.XS_MAX_ROOMS])
        return Terms(standing.caps, is_barred, is_background, standing.may_swap, rooms)

    def identify(self) -> dict[str, object]:
        fields = ("pid", "started", "uid", "user", "name", "command", "confinement")
        return {name: getattr(self, name) for name in fields}

    def describe_memory(self, device: str) -> dict[str, object]:
        """Its own, and that of the job whose cap is the lowest, or else of its innermost."""
        account, job, cap = self.accounts.get(device), self.jobs[-1], None
        if self.standing.caps:
            number, cap = min(self.standing.caps, key=lambda each: each[1])
            job = next(
                each for each in (self.users_job, *self.jobs) if each and each.number == number
            )
        own_bytes = account and account.held_bytes
        job_bytes = job.held_bytes(device) or own_bytes
        others = (each.accounts.get(device) for each in job.members)
        return {
            "memory_bytes": own_bytes,
            "job_memory_bytes": job_bytes,
            "memory_cap_bytes": cap,
            "swap": self.standing.may_swap,
            "job_swapped_bytes": sum(each.residence.out for each in others if each),
            "is_leaving": bool(account and self.is_sent_away and account.is_ready_to_leave),
            **(account.describe_swapping() if account else {}),
        }

    @property
    def rule_places(self) -> list[str]:
        return list(dict.fromkeys(place for grant in self.grants for place in grant.places))

    def describe_grant(self) -> dict[str, object]:
        return {
            **self.identify(),
            **describe_jobs(self.jobs),
            "rules": self.rule_places,
            "gets": {
                name: value for grant in self.grants for name, value in grant.settings.items()
            },
            "overrides": self.flags | self.steered,
            "max_priority": self.standing.max_priority,
        }

    def require_operator(self, action: str) -> None:
        if not self.is_operator:
            raise XschedError(f"only root and the server's own user may {action}")


@dataclass(eq=False)
class Queue:
    id: int
    process: Process
    platform: str
    device: str
    max_level: int
    index: int
    slot: Any
    own_hints: dict[str, int]
    driver_priority: int = 0
    """What its program asked of the driver, which counts where nobody has given it a priority."""
    born_ns: int = 0
    """When its program made it, which a new connection does not change."""
    suspension: Suspension = Suspension.NONE
    hints: Hints = field(default_factory=Hints)
    """Its rules', under its process's, its own, and the priority of the thread that feeds it."""
    thread_priority: int | None = None
    has_had_thread_priority: bool = False
    domain_key: Hashable = None
    recorded_us: tuple[int, int] = (0, 0)
    """Its busy and waiting time, when the history last took them."""
    recorded_at_ns: int = 0
    looked_at_ns: int = 0
    """When the history last took them, or found them unchanged."""
    _seen_busy_us: int = 0
    _charged_us: int = 0
    _was_stopped: bool = False
    _seen_waited_us: int = 0
    _owed_us: int = 0
    _seen_returns: int = 0

    def merge_hints(self) -> None:
        standing = self.process.standing
        given = {**standing.given, **self.own_hints}
        # The next server takes what is in the slot for the queue's own, so no rule's hint is.
        for name, hint in HINTS.items():
            lib.xs_table_write_hint(self.slot, hint.number, given.get(name, lib.XS_NO_HINT))
        hints = Hints(**{**standing.defaults, **given})
        if self.driver_priority and hints.priority is None:
            hints = hints._replace(priority=self.driver_priority)
        if self.thread_priority is not None and hints.priority != NEVER_PRIORITY:
            hints = hints._replace(priority=self.thread_priority)
        most = standing.jobs[-1].max_utilization if standing.jobs else None
        if most is not None and hints.utilization is not None:
            hints = hints._replace(utilization=min(hints.utilization, most))
        limit = standing.max_priority
        self.hints = hints if limit == 255 else _capped(hints, limit)

    def take_thread_priority(self) -> bool:
        """Returns whether it has changed."""
        claimed = self.slot.report.thread_priority
        priority = claimed if abs(claimed) <= 255 else None
        if priority == self.thread_priority:
            return False
        self.thread_priority, self.has_had_thread_priority = priority, True
        self.merge_hints()
        return True

    @property
    def barred(self) -> bool:
        return bool(self.suspension) or self.hints.priority == NEVER_PRIORITY

    def view(self, now_ns: int) -> QueueView:
        slot, process = self.slot, self.process
        return QueueView(
            self.id,
            process.pid,
            self.hints,
            is_ready(slot, now_ns) and not self.barred,
            min(slot.ready_since_ns, now_ns) // 1000,
            self._charge(now_ns),
            self._owe(now_ns),
            process.cpu_priority,
            process.focused,
            process.standing.jobs,
        )

    def _charge(self, now_ns: int) -> int:
        """A stopped process leaves its stopwatch running, and must not owe that time afterwards."""
        watch = self.slot.report.busy
        busy_us = stopwatch_us(watch, now_ns)
        is_stopped = bool(watch & 1) and self.is_stopped(now_ns)
        if not is_stopped and not self._was_stopped:
            self._charged_us += busy_us - self._seen_busy_us
        self._seen_busy_us, self._was_stopped = busy_us, is_stopped
        return self._charged_us

    def _owe(self, now_ns: int) -> int:
        """A wait for memory is settled in turns of its own, so no policy is to make up for it."""
        report = self.slot.report
        waited_us, is_swapped = stopwatch_us(report.waited, now_ns), bool(report.whereabouts)
        account = self.process.accounts.get(self.device)
        returns = account.swapping.moved_in.count if account else 0
        if not is_swapped and returns == self._seen_returns:
            self._owed_us += waited_us - self._seen_waited_us
        self._seen_waited_us, self._seen_returns = waited_us, returns
        return self._owed_us

    def is_stopped(self, now_ns: int) -> bool:
        """It has work, and yet its claim to be ready has lapsed."""
        return not self.slot.lingering and not is_ready(self.slot, now_ns)

    def state(self, now_ns: int) -> str:
        if self.suspension or self.slot.report.self_suspended:
            return "suspended"
        if whereabouts := self.slot.report.whereabouts:
            return "swapped" if whereabouts == lib.XS_OUT else "swapping"
        if self.slot.lingering or not is_ready(self.slot, now_ns):
            return "idle"
        return "running" if self.slot.report.busy & 1 else "waiting"

    def identify(self) -> dict[str, object]:
        report = self.slot.report
        why_whole = ffi.buffer(report.why_whole)[:].partition(b"\0")[0]
        return {
            "id": self.id,
            **self.process.identify(),
            "platform": self.platform,
            "device": self.device,
            "commands_completed": report.commands_completed,
            "launches_sliced": report.sliced,
            "launches_whole": report.whole,
            "why_whole": why_whole.decode(errors="replace"),
        }

    def describe(self, now_ns: int) -> dict[str, object]:
        report = self.slot.report
        return {
            **self.identify(),
            **describe_jobs(self.process.jobs),
            "scheduled": True,
            "max_priority": self.process.standing.max_priority,
            "rules": self.process.rule_places,
            **self.process.describe_memory(self.device),
            "focused": self.process.focused,
            "scheduler": "LCL" if self.process.local_policy else "GLB",
            # An idle queue has no thread, and takes an order only with its next command.
            "level": min(self.slot.wanted_level, self.max_level) or report.level,
            "max_level": self.max_level,
            **self.hints._asdict(),
            "priority": self.hints.priority or 0,
            "state": self.state(now_ns),
            "busy_us": stopwatch_us(report.busy, now_ns),
            "waited_us": stopwatch_us(report.waited, now_ns),
            "preemptions": report.preemptions,
        }


def _capped(hints: Hints, limit: int) -> Hints:
    """A priority that was not given is capped as well, at what a policy would take it for."""
    lax, critical = hints.lax_priority, hints.critical_priority
    if hints.laxity_us is not None and critical is None:
        critical = limit
    return hints._replace(
        priority=min(hints.priority or 0, limit),
        lax_priority=None if lax is None else min(lax, limit),
        critical_priority=None if critical is None else min(critical, limit),
    )
