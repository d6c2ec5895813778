"""Priorities, shares and deadlines for programs that share an accelerator.

example:
  xsched run --priority 0 -- ./batch-job &
  xsched run --priority 1 -- ./urgent-job
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from xsched import _plugins
from xsched._errors import XschedError
from xsched._plan import Planner, add_python_path
from xsched._terminal import encode_stdout, warn


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        options.setdefault("allow_abbrev", False)
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        warn(f"{message} (see `{self.prog} --help`)")
        sys.exit(2)


class _Version(argparse.Action):
    def __call__(self, *arguments: Any, **options: Any) -> None:
        from importlib.metadata import version

        print("xsched", version("xsched"))
        sys.exit(0)


def _dispatch(arguments: Sequence[str], planner: Planner | None) -> int:
    parser = _Parser(prog="xsched", description=__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    module = None
    for name, command in _plugins.commands().items():
        subparser = subparsers.add_parser(name, help=command.summary)
        if name in arguments[:1]:
            try:
                module = importlib.import_module(command.module)
            except ImportError as error:
                raise XschedError(f"cannot load the command {name}: {error}") from None
            subparser.description = module.__doc__
            module.configure(subparser)
            options = subparser.parse_args(arguments[1:], argparse.Namespace(planner=planner))
    if module is None:
        parser.parse_args(arguments)
        parser.print_help()
        return 2
    status: int = module.run(options)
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
