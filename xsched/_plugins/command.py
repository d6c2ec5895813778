from typing import NamedTuple


class Command(NamedTuple):
    """A subcommand of `xsched`. Its module is imported only when it is the one that runs.

    The module has `configure(parser)`, which adds its arguments to an argparse parser, and
    `run(options)`, which returns the exit status. `run` reports a user's mistake by raising
    XschedError or OSError. The module's docstring is its `--help`, and ends with an example.
    """

    name: str
    summary: str
    module: str
