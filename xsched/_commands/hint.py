"""Change the hints of a running program.

With --pid they hold for its future queues too, and for a script's later steps.

example:
  xsched hint --pid 4321 --priority 2
"""

import argparse

from xsched._client import steer
from xsched._commands._options import add_hint_options, add_target_options, hints_of, steer_targets
from xsched._errors import XschedError


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)
    add_hint_options(parser)
    parser.add_argument("--focus", action="store_true", help="for AWF: it owns the active window")


def run(options: argparse.Namespace) -> int:
    hints = hints_of(options)
    if not hints and not options.focus:
        raise XschedError("give a hint, such as --priority 1")
    if options.focus and len(options.pid or ()) != 1:
        raise XschedError("a window belongs to one process: give one --pid with --focus")
    if hints:
        steer_targets(options, "hint", hints=hints)
    if options.focus:
        steer("focus", pid=options.pid[0])
    return 0
