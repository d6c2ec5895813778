"""Run a program, and the programs that it starts, under the scheduler.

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
from pathlib import Path

from xsched._client import ensure_server, request
from xsched._commands._options import add_program_options, program_variables
from xsched._environment import find_shims, shim_variables
from xsched._errors import XschedError
from xsched._hints import VARIABLES
from xsched._paths import socket_path
from xsched._terminal import warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add_program_options(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _check_hints(environment: dict[str, str]) -> None:
    """Points out once what each of the program's processes would otherwise be told."""
    environment.pop("XSCHED_HINTS_CHECKED", None)
    if environment.keys() & VARIABLES.values():
        ours = {name: text[:200] for name, text in environment.items() if name[:7] == "XSCHED_"}
        with contextlib.suppress(XschedError):  # the shim says what is wrong with the server
            if warning := request("check", None, 0.25, environment=ours).get("warning"):
                warn(warning)
            environment["XSCHED_HINTS_CHECKED"] = "1"


def _original_environment() -> dict[str, str]:
    """Not os.environ, to which Python may have added a locale of its own."""
    items = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(item.split("=", 1) for item in items if "=" in item[1:] and item[0] != "=")


def run(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        warn("name a program to run, as in `xsched run -- ./program`")
        return 2
    environment = _original_environment() | program_variables(options)
    program = shutil.which(command[0])
    shims = find_shims(options.platform, Path(program) if program else None)
    try:
        is_self_managed = environment.get("XSCHED_SCHEDULER", "").upper() == "APP"
        if environment.get("XSCHED_POLICY") or not is_self_managed:
            ensure_server()
            _check_hints(environment)
        if environment.get("XSCHED_SOCKET"):
            environment["XSCHED_SOCKET"] = str(socket_path())  # the program may change folder
        environment |= shim_variables(shims, environment)
    except (XschedError, OSError) as error:
        warn(f"running unscheduled: {error}")

    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        warn(f"cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
