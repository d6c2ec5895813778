"""Hold a running job's queues until `xsched resume`, or until the server ends.

Work already on the device stops as soon as the queue's level allows. Nothing is lost.

example:
  xsched suspend --pid 4321
"""

import argparse

from xsched._cli.commands._targets import add_target_options, steer_targets


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    steer_targets(options, "suspend", suspended=True)
    return 0
