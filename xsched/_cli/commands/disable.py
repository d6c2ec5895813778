"""Undo `xsched enable`, and nothing else. Your config.toml and the history stay.

Programs that are running stay scheduled.

example:
  xsched disable
"""

import argparse

from xsched._base.terminal import printable, warn
from xsched._launch.enable import changes
from xsched._launch.enable.record import folder_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", action="store_true", help="undo `xsched enable --system`")


def run(options: argparse.Namespace) -> int:
    whom = "the system" if options.system else "this user"
    for line in changes.disable(options.system) or [f"xsched is not enabled for {whom}."]:
        print(printable(line))
    if not options.system and folder_for(True).exists():
        warn("it is still enabled for every user: see `xsched disable --system`")
    return 0
