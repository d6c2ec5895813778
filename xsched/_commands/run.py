"""Run a program, and the programs that it starts, under the scheduler.

The program replaces this process, so its pid, signals, streams and exit status are its own. If it
cannot be scheduled, a line on stderr says why and it runs anyway.

example:
  xsched run --priority 1 -- python infer.py
"""

import argparse
import os
import signal
from collections.abc import Callable
from pathlib import Path

from xsched._client import ensure_server
from xsched._environment import find_shims, shim_variables
from xsched._errors import XschedError
from xsched._hints import VARIABLES, parse_hint
from xsched._paths import socket_path
from xsched._terminal import warn


def _hint(name: str) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            return parse_hint(name, text)
        except XschedError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add = parser.add_argument
    add(
        "--priority",
        type=_hint("priority"),
        metavar="N",
        help="-255 to 255, default 0; larger wins, and -256 never runs",
    )
    add("--utilization", type=_hint("utilization"), metavar="PERCENT", help="its share, 0 to 100")
    add("--level", type=int, choices=(1, 2, 3), help="how deeply the program may be preempted")
    add("--platform", action="append", default=[], metavar="NAME", help="only this API; repeatable")
    add("--verbose", action="store_true", help="say on stderr which queues are taken over")
    add("--trace-calls", action="store_true", help="print each driver call's name on stderr")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _original_environment() -> dict[str, str]:
    """Not os.environ, to which Python may have added a locale of its own."""
    items = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(item.split("=", 1) for item in items if "=" in item[1:] and item[0] != "=")


def run(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        warn("name a program to run, as in `xsched run -- ./program`")
        return 2
    settings = {
        VARIABLES["priority"]: options.priority,
        VARIABLES["utilization"]: options.utilization,
        "XSCHED_AUTO_XQUEUE_LEVEL": options.level,
        "XSCHED_VERBOSE": 1 if options.verbose else None,
        "XSCHED_TRACE_CALLS": 1 if options.trace_calls else None,
    }
    environment = _original_environment()
    environment |= {name: str(value) for name, value in settings.items() if value is not None}
    shims = find_shims(options.platform)
    try:
        if environment.get("XSCHED_SCHEDULER", "").upper() != "APP":
            ensure_server()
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
