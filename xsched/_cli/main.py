"""The `xsched` command: runs a subcommand, and reports its failure in one line."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from xsched._base.errors import XschedError
from xsched._base.terminal import encode_stdout, warn
from xsched._cli import parser as command_line
from xsched._cli.spelling import mistyped_variables
from xsched._launch.plan import Planner, add_python_path
from xsched._plugins import registry


def _dispatch(arguments: Sequence[str], planner: Planner | None) -> int:
    if "_ARGCOMPLETE" in os.environ and not arguments:
        from xsched._cli.commands.completion import answer_the_shell

        answer_the_shell()
    parser, subparser = command_line.build(arguments[0] if arguments else None)
    if subparser is None:
        parser.parse_args(arguments)
        parser.print_help()
        return 2
    options = subparser.parse_args(arguments[1:], argparse.Namespace(planner=planner))
    if not getattr(options, "detach", False):  # whoever starts a server has already been told
        for complaint in mistyped_variables(os.environ):
            warn(complaint)
    status: int = command_line.load(registry.commands()[arguments[0]]).run(options)
    if sys.stdout is not None:
        sys.stdout.flush()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    request = os.environ.pop("XSCHED_PLANNING", None)
    planner = Planner(request) if request else None
    add_python_path()
    status = _report(sys.argv[1:] if arguments is None else arguments, planner)
    if planner:
        planner.finish(status)
    return status


def _report(arguments: Sequence[str], planner: Planner | None) -> int:
    encode_stdout("backslashreplace")
    try:
        return _dispatch(arguments, planner)
    except SystemExit as ending:  # as after --help
        if planner:
            planner.finish(ending.code if isinstance(ending.code, int) else 1)
        raise
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (XschedError, OSError) as error:
        warn(error)
        return 1
