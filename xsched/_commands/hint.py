"""Change the hints of a running program. With --pid they hold for its future queues too.

example:
  xsched hint --pid 4321 --priority 2
"""

import argparse

from xsched._client import steer
from xsched._commands._options import add_hint_options, add_target_options, hints_of, target_of
from xsched._errors import XschedError


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)
    add_hint_options(parser)
    parser.add_argument("--focus", action="store_true", help="for AWF: it owns the active window")


def run(options: argparse.Namespace) -> int:
    hints = hints_of(options)
    if not hints and not options.focus:
        raise XschedError("give a hint, such as --priority 1")
    if options.focus and options.pid is None:
        raise XschedError("a window belongs to a process: give --pid with --focus")
    if hints:
        steer("hint", hints=hints, **target_of(options))
    if options.focus:
        steer("focus", pid=options.pid)
    return 0
