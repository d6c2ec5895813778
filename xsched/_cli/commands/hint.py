"""Change the hints of a running job, or its cap on memory, or take a change back.

They hold for its future queues too, and for a script's later steps, unless --queue names it.

examples:
  xsched hint --pid 4321 --priority 2
  xsched hint --name train.py --reset priority
"""

import argparse

from xsched._base.errors import XschedError
from xsched._cli.commands._options import add_hint_options, hints_of
from xsched._cli.commands._targets import add_target_options, check_targets, steer_targets
from xsched._queues.hints import HINTS
from xsched._server.client import steer

_NAMES = {hint.flag.removeprefix("--"): name for name, hint in HINTS.items()} | {"memory": "memory"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)
    add_hint_options(parser)
    add = parser.add_argument
    back = "go back to what it was started with, or else to its rule; with no HINT, for all"
    add("--reset", nargs="*", choices=_NAMES, metavar="HINT", help=back)
    add("--focus", action="store_true", help="for AWF: it owns the active window")


def run(options: argparse.Namespace) -> int:
    check_targets(options)
    hints = hints_of(options)
    reset = [] if options.reset is None else [_NAMES[name] for name in options.reset or _NAMES]
    is_change = hints or reset or options.memory is not None
    if not is_change and not options.focus:
        raise XschedError("give a hint, such as --priority 1")
    if options.focus and len(options.pid or ()) != 1:
        raise XschedError("a window belongs to one process: give one --pid with --focus")
    if is_change:
        steer_targets(options, "hint", hints=hints, memory=options.memory, reset=reset)
    if options.focus:
        steer("focus", pid=options.pid[0])
    return 0
