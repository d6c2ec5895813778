"""Schedule every later program of yours, or with --system everyone's, with no `xsched run`.

It copies the shims to a lasting folder, and names them in the start-up files of shells and of
systemd. A program that uses no accelerator loads nothing. The simulated devices are left out,
as are Python's SDKs without --python. It then tries your shell, and says what it found.
`xsched disable` undoes it.

example:
  xsched enable
"""

import argparse
import stat
import sys
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import SHARED_SOCKET
from xsched._base.terminal import printable, warn
from xsched._launch.enable import changes
from xsched._launch.enable.login import try_login
from xsched._launch.enable.record import load_record


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", action="store_true", help="for every user and service")
    python = "Python's SDKs too, for which every program loads a small library"
    parser.add_argument("--python", action="store_true", help=python)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--platform", action="append", default=[], metavar="NAME", help="only this API; repeatable")
    again = "only renew the copies, if xsched has been upgraded; a server does this as it starts"
    add("--renew", action="store_true", help=again)


def run(options: argparse.Namespace) -> int:
    system = options.system
    if options.renew:
        done = changes.renew(system)
    else:
        done = changes.enable(system, options.platform, options.python)
    for line in done:
        print(printable(line), flush=True)
    if not options.renew and (record := load_record(system)):
        try:
            print(printable(try_login(record, system)))
            print(f"Programs are scheduled from {_WHEN[system]}.")
        except (XschedError, OSError) as error:
            warn(f"your programs may not be scheduled: {error}")
    if options.system and not options.renew and not SHARED_SOCKET.exists():
        result = "each user's programs compete only among themselves"
        if not _all_may_run(sys.executable):
            result = f"other users go unscheduled, since they may not run {sys.executable}"
        warn(f"until a shared server runs, {result}: see `xsched server --help`")
    return 0


_WHEN = {
    False: "your next terminal or login",
    True: "each user's next login, and services from the next boot",
}


def _all_may_run(program: str) -> bool:
    paths = (Path(program), Path(program).resolve())
    return all(each.stat().st_mode & stat.S_IXOTH for path in paths for each in path.parents)
