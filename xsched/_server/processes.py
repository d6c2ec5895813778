"""What the kernel says about a client's process. It may have gone, so nothing here raises."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

_MAX_COMMAND_BYTES = 256
_REAL_TIME_BASE, _IDLE_PRIORITY = 20, -20


class Identity(NamedTuple):
    """Unlike a pid, this is never used again."""

    pid: int
    started: int


def _read(pid: int, name: str, limit: int = 4096) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(limit)
    except OSError:
        return b""


def _status_field(pid: int, number: int) -> int:
    """Numbered as in proc_pid_stat(5). 0 if there is no such process."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[number - 3]) if fields else 0


def command_line(pid: int) -> str:
    words = _read(pid, "cmdline", _MAX_COMMAND_BYTES)
    return words.replace(b"\0", b" ").strip().decode(errors="replace") or "?"


def identity(pid: int) -> Identity:
    return Identity(pid, _status_field(pid, 22))


def owner(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def is_under_xsched(pid: int) -> bool:
    """Whether it started with the variables of `xsched run`, as far as we may look."""
    return b"\0XSCHED_PYTHON=" in b"\0" + _read(pid, "environ", 1 << 20)


def lineage(pid: int) -> Iterator[int]:
    """The process, its parent, and so on."""
    while pid:
        yield pid
        pid = _status_field(pid, 4)


def cpu_priority(pid: int) -> int:
    try:
        if not pid:  # outside our pid namespace; to these calls, 0 would mean ourselves
            return 0
        if os.sched_getscheduler(pid) & ~os.SCHED_RESET_ON_FORK == os.SCHED_IDLE:
            return _IDLE_PRIORITY
        real_time = os.sched_getparam(pid).sched_priority
        return _REAL_TIME_BASE + real_time if real_time else -os.getpriority(os.PRIO_PROCESS, pid)
    except OSError:
        return 0
