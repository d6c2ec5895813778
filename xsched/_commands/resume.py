"""Undo `xsched suspend`.

example:
  xsched resume --pid 4321
"""

import argparse

from xsched._client import steer
from xsched._commands._options import add_target_options, target_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    steer("suspend", suspended=False, **target_of(options))
    return 0
