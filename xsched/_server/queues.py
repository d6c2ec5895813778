"""The server's record of a process and of its queues."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from xsched._hints import NEVER_PRIORITY, Hints
from xsched._native import ffi, lib
from xsched._policy import QueueView
from xsched._server.table import is_ready, stopwatch_us


@dataclass(eq=False)
class Process:
    pid: int
    uid: int
    command: str = ""
    hints: dict[str, int] = field(default_factory=dict)
    """For all of its queues, present and future."""
    queues: dict[int, Queue] = field(default_factory=dict)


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
    hints: Hints = field(default_factory=Hints)
    """The process's, under its own, under the priority of the thread that feeds it."""
    thread_priority: int | None = None
    has_had_thread_priority: bool = False
    suspended: bool = False
    wanted_level: int = 0

    def merge_hints(self) -> None:
        hints = Hints(**self.process.hints | self.own_hints)
        self.slot.hints = [lib.XS_NO_HINT if value is None else value for value in hints]
        if self.thread_priority is not None and hints.priority != NEVER_PRIORITY:
            hints = hints._replace(priority=self.thread_priority)
        self.hints = hints

    def follow_thread_priority(self) -> bool:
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
        return self.suspended or self.hints.priority == NEVER_PRIORITY

    def view(self, now_ns: int) -> QueueView:
        slot = self.slot
        return QueueView(
            self.id,
            self.process.pid,
            self.hints,
            is_ready(slot, now_ns) and not self.barred,
            min(slot.ready_since_ns, now_ns) // 1000,
            stopwatch_us(slot.report.busy, now_ns),
            stopwatch_us(slot.report.waited, now_ns),
        )

    def state(self, now_ns: int) -> str:
        if self.suspended or self.slot.report.self_suspended:
            return "suspended"
        if self.slot.lingering or not is_ready(self.slot, now_ns):
            return "idle"
        return "running" if self.slot.report.busy & 1 else "waiting"

    def describe(self, now_ns: int) -> dict[str, object]:
        report = self.slot.report
        return {
            "id": self.id,
            "pid": self.process.pid,
            "command": self.process.command,
            "platform": self.platform,
            "device": self.device,
            "level": report.level,
            "max_level": self.max_level,
            **self.hints._asdict(),
            "priority": self.hints.priority or 0,
            "state": self.state(now_ns),
            "commands_completed": report.commands_completed,
            "busy_us": stopwatch_us(report.busy, now_ns),
            "waited_us": stopwatch_us(report.waited, now_ns),
            "preemptions": report.preemptions,
            "launches_sliced": report.sliced,
            "launches_whole": report.whole,
            "why_whole": ffi.buffer(report.why_whole)[:]
            .partition(b"\0")[0]
            .decode(errors="replace"),
        }
