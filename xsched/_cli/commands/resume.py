"""Undo `xsched suspend`.

example:
  xsched resume --pid 4321
"""

import argparse

from xsched._cli.commands._targets import add_target_options, steer_targets


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    steer_targets(options, "suspend", suspended=False)
    return 0
