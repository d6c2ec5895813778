"""What the kernel says about a client's process. It may have gone, so nothing here raises."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xsched._server.names import name_of

_MAX_COMMAND_BYTES = 256
_WORKER_WORDS = ("from multiprocessing.", "joblib.externals.loky.", "loky.backend.")
_REAL_TIME_BASE, _IDLE_PRIORITY = 20, -20


class Identity(NamedTuple):
    """Unlike a pid, this is never used again."""

    pid: int
    started: int


def _read(pid: int, part: str, limit: int = 4096) -> bytes:
    try:
        with open(f"/proc/{pid}/{part}", "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def _status_field(pid: int, number: int) -> int:
    """Numbered as in proc_pid_stat(5). 0 if there is no such process."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[number - 3]) if fields else 0


def is_stopped(pid: int) -> bool:
    """By a signal or a debugger."""
    return _read(pid, "stat").rpartition(b")")[2][:2] in (b" T", b" t")


def command_line(pid: int) -> str:
    line = _read(pid, "cmdline", _MAX_COMMAND_BYTES)
    return line.replace(b"\0", b" ").strip().decode(errors="replace") or "?"


def _kernel_names(pid: int) -> set[str]:
    """What it calls its main thread, and the name of its file if we may look."""
    names = {_read(pid, "comm").decode(errors="replace").removesuffix("\n")}
    with contextlib.suppress(OSError):
        names.add(os.readlink(f"/proc/{pid}/exe").rpartition("/")[2])
    return names


def words(pid: int) -> list[str]:
    return _read(pid, "cmdline", 1 << 16).decode(errors="replace").rstrip("\0").split("\0")


def name(pid: int, its_words: Sequence[str]) -> str:
    return name_of(its_words, _kernel_names(pid))


def is_worker(its_words: Sequence[str]) -> bool:
    """Whether Python's multiprocessing or joblib started it, to work for its parent."""
    return any(word.startswith(_WORKER_WORDS) for word in its_words[1:8])


def program_name(pid: int) -> str:
    """A worker goes by the name of the program that it works for."""
    for each in lineage(pid):
        if not is_worker(its_words := words(each)):
            return name(each, its_words)
    return "?"


def credentials(pid: int) -> tuple[int | None, tuple[int, ...]]:
    """Its user, and its pid in our namespace and in each one inside that."""
    status = _read(pid, "status", 1 << 20)
    uid, pids = re.search(rb"\nUid:\s+(\d+)", status), re.search(rb"\nNSpid:(.*)", status)
    return int(uid[1]) if uid else None, tuple(map(int, pids[1].split())) if pids else (pid,)


def mounts(pid: int) -> str:
    return _read(pid, "mountinfo", 1 << 20).decode(errors="replace")


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def group_name(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def group_ids(pid: int) -> set[int]:
    lines = _read(pid, "status", 1 << 20).split(b"\n")
    ours = (line.split()[1:] for line in lines if line.startswith((b"Gid:", b"Groups:")))
    return {int(number) for numbers in ours for number in numbers}


def cgroups(pid: int) -> set[str]:
    """Its path in each hierarchy. With cgroup v2 there is one."""
    lines = _read(pid, "cgroup", 1 << 16).decode(errors="replace").splitlines()
    return {line.split(":", 2)[-1] for line in lines}


def identity(pid: int) -> Identity:
    return Identity(pid, _status_field(pid, 22))


def owner(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def is_under_xsched(pid: int) -> bool | None:
    """Whether it started with the variables of `xsched run` or `enable`.

    None if we may not look, or if it has written its title over them.
    """
    variables = _read(pid, "environ", 1 << 20)
    if b"=" not in variables and (variables or not os.access(f"/proc/{pid}/environ", os.R_OK)):
        return None
    return b"\0XSCHED_PYTHON=" in b"\0" + variables


def why_no_queue(pid: int) -> str:
    if owner(pid) is None:
        return f"there is no process {pid}: see `xsched list`"
    cause = f"{program_name(pid)} was not started under xsched"
    if is_under_xsched(pid) is not False:
        cause += ", or has yet to use a device"
    return f"the process {pid} has no queue: {cause}: see `xsched run` and `xsched enable`"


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


def describe_cpu_priority(priority: int) -> str:
    if priority > _REAL_TIME_BASE:
        return f"real-time {priority - _REAL_TIME_BASE}"
    return "SCHED_IDLE" if priority == _IDLE_PRIORITY else f"nice {-priority}"
