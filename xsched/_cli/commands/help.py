"""Show the commands, or one command's options.

example:
  xsched help run
"""

import argparse

from xsched._cli import parser as command_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("topic", nargs="*", metavar="COMMAND")


def run(options: argparse.Namespace) -> int:
    words = options.topic
    parser, subparser = command_line.build(words[0] if words else None)
    if subparser:
        subparser.parse_args([*words[1:], "--help"])
    parser.parse_args([*words[:1], "--help"])
    return 0
