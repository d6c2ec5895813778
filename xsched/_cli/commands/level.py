"""Change the preemption level of a running program's queues.

A newcomer waits for the commands in flight at Level 1, for the piece now running at Level 2, and
for a context switch at Level 3.

example:
  xsched level 2 --queue 7
"""

import argparse

from xsched._cli.commands._targets import add_target_options, steer_targets

_LEVELS = (1, 2, 3)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("level", type=int, choices=_LEVELS, nargs="?")
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    numbers = options.pid or options.queue or []
    if options.level is None and len(numbers) > 1 and numbers[-1] in _LEVELS:
        options.level = numbers.pop()  # as in `level --pid 4321 2`
    if options.level is None:
        options.usage_error("give a level: 1, 2 or 3")
    steer_targets(options, "level", level=options.level)
    return 0
