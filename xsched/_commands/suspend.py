"""Hold a running program's queues until `xsched resume`, or until the server ends.

Work already on the device stops as soon as the queue's level allows. Nothing is lost.

example:
  xsched suspend --pid 4321
"""

import argparse

from xsched._client import steer
from xsched._commands._options import add_target_options, target_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    steer("suspend", suspended=True, **target_of(options))
    return 0
