"""Run a program, and the programs that it starts, under the scheduler as one job.

The program replaces this process, so its pid, signals, streams and exit status are its own. If it
cannot be scheduled, a line on stderr says why and it runs anyway.

example:
  xsched run --priority 1 -- python infer.py
"""

import argparse
import contextlib
import os
import shutil
import signal
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.paths import SHARED_SOCKET, socket_path
from xsched._base.sizes import MEMORY_VARIABLE
from xsched._base.terminal import warn
from xsched._cli.commands._options import add_program_options, program_variables
from xsched._launch.clues import watch_steps
from xsched._launch.environment import (
    choose_platforms,
    find_shims,
    register_for_user,
    shim_variables,
)
from xsched._launch.inputs import depend_on
from xsched._launch.plan import Planner, Step
from xsched._launch.program import has_own_sanitizer_options, why_out_of_reach
from xsched._plugins.platform import Platform, Shim
from xsched._queues.hints import SWAP_VARIABLE, VARIABLES
from xsched._queues.job import JOB_VARIABLE, job_values, with_new_job
from xsched._server.client import encode_request, ensure_server, request

_CHECKED = "XSCHED_HINTS_CHECKED"
_OF_ONE_START = (_CHECKED, JOB_VARIABLE)
_REQUESTS = (*VARIABLES.values(), MEMORY_VARIABLE, SWAP_VARIABLE, "XSCHED_VERBOSE")


class _Plan(NamedTuple):
    steps: list[Step]
    server: Step | None
    is_repeatable: bool


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add_program_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(options: argparse.Namespace) -> int:
    planner: Planner | None = getattr(options, "planner", None)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    command = planner.command if planner else command
    if not command or not command[0]:
        warn("name a program to run, as in `xsched run -- ./program`")
        return 2
    if planner:
        planner.deliver(*_plan(options, command[0], planner.environment))
        return 0
    return _start_without_launcher(options, command)


def _plan(options: argparse.Namespace, name: str, inherited: Mapping[str, str]) -> _Plan:
    complaints: list[str] = []
    platforms = choose_platforms(options.platform)
    is_repeatable = _declare_inputs(name, platforms)
    program = Path(found) if (found := shutil.which(name)) else None
    built = find_shims(platforms, bool(options.platform), program, complaints.append)
    shims = [shim for item in built.items() for shim in register_for_user(*item)]
    if why := program and shims and why_out_of_reach(program):
        complaints.append(f"running unscheduled: {why}")
        shims = [shim for shim in shims if shim.variable != "LD_PRELOAD"]  # or its loader objects
    is_preloading = any(shim.variable == "LD_PRELOAD" for shim in shims)
    if is_preloading and program and has_own_sanitizer_options(program):
        shims.append(Shim("ASAN_OPTIONS", Path("verify_asan_link_order=0")))
    for complaint in complaints:
        warn(complaint)

    changes = program_variables(options)
    environment = ChainMap(changes, inherited)  # type: ignore[arg-type]
    depend_on(SHARED_SOCKET.parent)  # which decides the socket
    steps, server = [Step("unset", _CHECKED)], None
    try:
        is_self_managed = environment.get("XSCHED_SCHEDULER", "").upper() == "APP"
        if environment.get("XSCHED_POLICY") or not is_self_managed:
            ensure_server()
            server, more = _check_hints(environment, len(complaints))
            steps += more
        if environment.get("XSCHED_SOCKET"):
            changes["XSCHED_SOCKET"] = str(socket_path())  # the program may change folder
        changes |= shim_variables(shims, environment)
        if not why and environment.get("XSCHED_AUTO_XQUEUE", "").upper() not in ("OFF", "0"):
            has_asked = any(map(environment.get, _REQUESTS))
            with contextlib.suppress(OSError, XschedError):  # as with a read-only cache
                steps += watch_steps(name, program, [item.name for item in built], has_asked)
    except (XschedError, OSError) as error:
        warn(f"running unscheduled: {error}")
    steps += [Step("set", *change) for change in changes.items()]
    steps.append(Step("job", JOB_VARIABLE, job_values(environment)))
    for _, path in shims:
        depend_on(*(path.glob("*.so*") if path.is_dir() else [path]))
    return _Plan(steps, server, is_repeatable)


def _declare_inputs(program: str, platforms: Sequence[Platform]) -> bool:
    """Returns whether every platform has said what it depends on."""
    depend_on("PATH", "HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME")
    folders = [""] if "/" in program else os.get_exec_path()
    depend_on(*(Path(folder, program) for folder in folders))
    try:
        for platform in platforms:
            if (inputs := platform.inputs()) is None:
                return False
            depend_on(*inputs)
    except Exception:  # which is reported when the plugin is asked for its shims
        return False
    return True


def _check_hints(environment: Mapping[str, str], missing_shims: int) -> tuple[Step, list[Step]]:
    """Points out once what each of the program's processes would otherwise be told."""
    names = [
        name for name in environment if name.startswith("XSCHED_") and name not in _OF_ONE_START
    ]
    if not missing_shims and not set(names) & set(VARIABLES.values()):
        return Step("server", str(socket_path())), []
    ours = {name: environment[name][:200] for name in names}
    server = Step("server", str(socket_path()), encode_request("check", environment=ours).decode())
    with contextlib.suppress(XschedError):  # the shim says what is wrong with the server
        reply = request("check", None, 0.25, environment=ours, missing_shims=missing_shims)
        if "warning" in reply:
            warn(reply["warning"])
        return server, [Step("answered", _CHECKED, "1")]
    return server, []


def _start_without_launcher(options: argparse.Namespace, command: list[str]) -> int:
    """For `python -m xsched run`, which cannot tell whether Python's ignored signals were so."""
    # Not os.environ, to which Python may have added a locale of its own.
    items = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    environment = dict(item.split("=", 1) for item in items if "=" in item[1:] and item[0] != "=")
    for kind, name, value in _plan(options, command[0], environment).steps:
        if kind == "unset":
            environment.pop(name, None)
        elif kind in ("set", "answered"):
            environment[name] = value
        elif kind == "job":
            environment[name] = with_new_job(environment.get(name, ""), value)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        warn(f"cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
