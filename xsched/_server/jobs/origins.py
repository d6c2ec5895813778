"""Tells which jobs a process is in.

Each `xsched run` adds a word to XSCHED_JOB, so a process knows its jobs even when it is an orphan,
or meets a new server. A word is `PID.CLOCK,name=value,...`: the process that was started, when, and
what it was given. Slashes part the words. In one that starts with `0`, the values are for the
enclosing job, as Slurm's prolog gives them.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._base.sizes import MAX_BYTES
from xsched._queues.hints import check_hint
from xsched._queues.job import CLASS_VARIABLE, JOB_VARIABLE, NAME_VARIABLE, PASSED_ON
from xsched._server import processes
from xsched._server.jobs.ancestry import Ancestor
from xsched._server.jobs.enclosures import Enclosure

_MOST_RUNS = lib.XS_MAX_NESTING - 3  # beside a user's jobs, a Slurm job and a container
_WORD = re.compile(r"([0-9]{1,10})(\.[0-9a-f]{1,16})?((?:,\w+=-?[0-9]{1,19})*)")
_MAX_NAME_LENGTH = 64


class Origin(NamedTuple):
    """One job, as one of its processes shows it."""

    kind: str
    id: str
    name: str
    ancestors: Sequence[Ancestor]
    """Those that are in this job and in no inner one, the nearest first. It may be none."""
    leader: processes.Identity | None = None
    """The job's first process, if that is among the ancestors."""
    flags: Mapping[str, int] = {}
    allotted: Mapping[str, int] = {}
    """By whatever made the job, which binds it as its class does."""
    class_name: str | None = None
    ticket: str | None = None


def origins(
    ancestors: Sequence[Ancestor], enclosures: Sequence[Enclosure], environment: Mapping[str, str]
) -> list[Origin]:
    """The outermost first. There is always one."""
    words = [_WORD.fullmatch(word) for word in environment.get(JOB_VARIABLE, "").split("/")]
    runs = [word for word in words if word and word[1] != "0"][:_MOST_RUNS]
    found, start = [], 0
    end = enclosures[-1].depth if enclosures else len(ancestors)
    for run in reversed(runs):
        stop = _end_of_run(ancestors, int(run[1]), start, end)
        own, start = ancestors[start:stop], stop
        top = ancestors[max(stop, 1) - 1] if ancestors else None
        name = top.name if top else "?"
        leader = top.identity if top and int(run[1]) in top.pids else None
        found.append(Origin("run", run[1] + (run[2] or ""), name, own, leader, _flags(run[3])))
    for each in reversed(enclosures):
        own, start = ancestors[start : each.depth], max(start, each.depth)
        leader = ancestors[each.depth - 1].identity
        found.append(Origin(each.kind, each.id, each.name, own, leader, ticket=each.ticket))
    found = found[::-1] or [_program(ancestors, environment)]

    given = next((_flags(word[3]) for word in words if word and word[1] == "0"), {})
    name = environment.get(NAME_VARIABLE, "") if found[0].kind != "pod" else ""
    found[0] = found[0]._replace(
        name=(name or found[0].name)[:_MAX_NAME_LENGTH],
        allotted={name: value for name, value in given.items() if (name, value) != ("memory", 0)},
        class_name=environment.get(CLASS_VARIABLE, "").lower()[:_MAX_NAME_LENGTH] or None,
    )
    return found


def _flags(text: str) -> dict[str, int]:
    flags = {}
    for name, value in re.findall(r"(\w+)=(-?[0-9]+)", text):
        with contextlib.suppress(XschedError):
            if name == "memory" and 0 <= int(value) <= MAX_BYTES:
                flags[name] = int(value)
            elif name in PASSED_ON:
                flags[name] = check_hint(name, int(value))
    return flags


def _end_of_run(ancestors: Sequence[Ancestor], pid: int, start: int, end: int) -> int:
    """The place after the process that was started. An orphan has no ancestor to go by."""
    # One `xsched run` may have become another, so the process may be an inner job's too.
    for place in range(max(start - 1, 0), end):
        if pid in ancestors[place].pids:
            return place + 1
    return max(start, min(1, end))


def _program(ancestors: Sequence[Ancestor], environment: Mapping[str, str]) -> Origin:
    """The topmost ancestor that is part of the same program stands for it."""
    if not ancestors:  # it is outside our pid namespace
        return Origin("program", f"unseen.{lib.xs_now_ns()}", "?", ())
    is_enabled, count = "XSCHED_PYTHON" in environment, 1
    while count < len(ancestors) and _is_part(ancestors[count - 1], ancestors[count], is_enabled):
        count += 1
    first = ancestors[count - 1]
    number = "{}.{}".format(*first.identity)
    return Origin("program", number, first.name, ancestors[:count], first.identity)


def _is_part(child: Ancestor, parent: Ancestor, is_enabled: bool) -> bool:
    """A parent that is not under xsched only started the child, unless that is its worker."""
    if parent.uid != child.uid or parent.pid == 1 or parent.is_session:
        return False
    if child.words == parent.words or processes.is_worker(child.words):
        return True
    is_apart = processes.cgroups(parent.pid) != processes.cgroups(child.pid)  # as desktops put them
    return is_enabled and not is_apart and processes.is_under_xsched(parent.pid) is not False
