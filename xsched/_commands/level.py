"""Change the preemption level of a running program's queues.

A newcomer waits for the commands in flight at Level 1, for the piece now running at Level 2, and
for a context switch at Level 3.

example:
  xsched level 2 --queue 7
"""

import argparse

from xsched._commands._options import add_target_options, steer_targets


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("level", type=int, choices=(1, 2, 3))
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    steer_targets(options, "level", level=options.level)
    return 0
