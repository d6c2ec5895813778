"""How the commands that steer are told which programs they are for."""

import argparse
import os
import pwd
from fnmatch import fnmatchcase
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.terminal import warn
from xsched._outsiders import uses_a_device
from xsched._server import processes
from xsched._server.client import NoServerError, request, steer


class _Numbers(argparse.Action):
    """Takes them as pgrep and pidof print them, or with commas."""

    def __call__(  # type: ignore[override]
        self, parser: object, options: argparse.Namespace, words: list[str], flag: object = None
    ) -> None:
        parts = " ".join(words).replace(",", " ").split()
        if not parts or not all(part.isdecimal() and len(part) < 19 for part in parts):
            raise argparse.ArgumentError(self, f"give whole numbers, not {' '.join(words)!r}")
        setattr(options, self.dest, [*(getattr(options, self.dest) or ()), *map(int, parts)])


def add_target_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("which programs").add_argument
    by_job = "a job's number, as after the # in `xsched list`, or its name; repeatable"
    add("--job", action="append", metavar="JOB", help=by_job)
    whose = "these processes' jobs; for a script within a job, its descendants"
    add("--pid", action=_Numbers, nargs="+", help=whose)
    add("--queue", action=_Numbers, nargs="+", metavar="ID", help="as `xsched list` numbers them")
    add("--user", action="append", help="the programs that this user is running; repeatable")
    named = "the running programs of this name, such as train.py or 'train*'; repeatable"
    add("--name", action="append", help=named)
    add("--only", action="store_true", help="only the processes named, and not their whole jobs")
    parser.set_defaults(usage_error=parser.error)


def check_targets(options: argparse.Namespace) -> None:
    if sum(map(bool, (options.job, options.pid, options.queue, options.user or options.name))) != 1:
        options.usage_error("give one of --job --pid --queue --user --name, or --user with --name")


def steer_targets(options: argparse.Namespace, op: str, **fields: object) -> list[dict[str, Any]]:
    """Returns the answers. A target that is refused does not keep the request from the others."""
    check_targets(options)
    kind = "queue" if options.queue else "job" if options.job else "pid"
    targets = _find_jobs(options.job) if options.job else getattr(options, kind)
    answers, refusals = [], []
    for target in dict.fromkeys(targets or _find_pids(options)):
        try:
            answers.append(steer(op, **fields, **{kind: target}, only=options.only))
            if options.pid and uses_a_device(target) and not _has_queue(target):
                warn(_why_missed(target))
        except NoServerError:
            if kind != "pid" or processes.is_under_xsched(target) is not False:
                raise
            refusals.append(processes.why_no_queue(target))
        except XschedError as error:
            refusals.append(str(error))
    if refusals:
        raise XschedError("; ".join(dict.fromkeys(refusals)))
    return answers


def _is_meant(options: argparse.Namespace, uid: int, name: str) -> bool:
    is_user = not options.user or bool({str(uid), processes.user_name(uid)} & {*options.user})
    return is_user and any(name == glob or fnmatchcase(name, glob) for glob in options.name or "*")


def _rows() -> list[dict[str, Any]]:
    try:
        listing = request("list")
    except NoServerError:
        return []
    return [*listing["queues"], *listing["memory"]]


def _find_jobs(words: list[str]) -> list[int]:
    jobs = {job["id"]: job for row in _rows() for job in row["jobs"]}
    numbers = []
    for word in words:
        named = [
            n for n, job in jobs.items() if word == job["name"] or fnmatchcase(job["name"], word)
        ]
        if (number := word.rpartition("#")[2]).isdecimal() and len(number) < 11:
            named = [int(number)]
        if not named:
            raise XschedError(f"there is no job called {word}: see `xsched list`")
        numbers += named
    return numbers


def _has_queue(pid: int) -> bool:
    return any(row["pid"] == pid and "id" in row for row in _rows())


def _why_missed(pid: int) -> str:
    if not processes.is_under_xsched(pid):
        return processes.why_no_queue(pid)
    return f"the process {pid} uses a device but has no queue, so this does not reach its work"


def _find_pids(options: argparse.Namespace) -> list[int]:
    def names(row: dict[str, Any]) -> list[str]:
        return [row["name"]] if options.only else [row["name"], row["jobs"][-1]["name"]]

    rows = _rows()
    pids = [
        row["pid"] for row in rows if any(_is_meant(options, row["uid"], n) for n in names(row))
    ]
    others = [
        pid
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc")))
        if pid not in (*pids, os.getpid())
        and (uid := processes.owner(pid)) is not None
        and _is_meant(options, uid, processes.program_name(pid))
    ]
    missed = list(filter(uses_a_device, others))
    if pids:
        for pid in missed:
            warn(_why_missed(pid))
        return pids
    if missed:
        raise XschedError("; ".join(map(_why_missed, missed)))
    if others and options.name:
        raise XschedError(processes.why_no_queue(others[0]))
    for user in options.user or ():
        try:
            if not user.isdecimal():
                pwd.getpwnam(user)
        except KeyError:
            raise XschedError(f"there is no user {user!r}") from None
    whose = f" of {' or '.join(options.user)}" if options.user else ""
    called = f" called {' or '.join(options.name)}" if options.name else ""
    raise XschedError(f"no program{whose}{called} has a queue: see `xsched list --all`")
