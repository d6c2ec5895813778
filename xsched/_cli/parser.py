"""The parser of the command line. A mistake gets one line, with the nearest thing that exists."""

import argparse
import importlib
import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NoReturn

from xsched._base.errors import XschedError
from xsched._base.terminal import warn
from xsched._cli.spelling import nearest
from xsched._plugins import registry
from xsched._plugins.command import Command

_ABOUT = "Priorities, shares and deadlines for programs that share an accelerator."
_EXAMPLE = """example:
  xsched run -p 0 -- ./batch-job &
  xsched run -p 1 -- ./urgent-job

`xsched help COMMAND` tells more."""
_GROUPS = {
    "everyday": ["run", "top", "list"],
    "steer running programs": ["hint", "suspend", "resume", "level", "policy"],
    "keep a shared machine": ["enable", "disable", "rules", "usage", "server", "env"],
    "serve containers and clusters": ["cdi", "device-plugin", "slurm-prolog"],
    "measure": ["metrics", "trace", "roofline"],
    "set up": ["doctor", "platforms", "completion", "help"],
    "develop": ["config", "autogen"],
}


class Parser(argparse.ArgumentParser):
    _innermost: ClassVar[tuple["Parser", Sequence[str]]]
    """The last parser to start, and its words. Those around it report the words that it leaves."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        options.setdefault("allow_abbrev", False)
        options.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(*arguments, **options)
        Parser._innermost = self, ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        Parser._innermost = self, args or ()
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        parser, words = Parser._innermost
        if message.startswith("unrecognized arguments: "):
            message = parser._mistyped_flag(message.split()) or message
        elif "required" in message:  # which argparse says first, even of a flag that is mistyped
            message = parser._mistyped_flag(words) or message
        warn(f"{message} (see `{self.prog} --help`)")
        sys.exit(2)

    def _mistyped_flag(self, words: Sequence[str]) -> str | None:
        known = self._option_string_actions
        for word in itertools.takewhile("--".__ne__, words):
            flag = word.partition("=")[0]
            is_unknown = re.match(r"-+[a-zA-Z]{2}", flag) and flag not in known
            if is_unknown and (meant := nearest(flag, known)):
                return f"unrecognized arguments: {flag}: did you mean {meant}?"
        return None

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        choices = action.choices
        if isinstance(value, str) and choices is not None and value not in choices:
            if meant := nearest(value, choices):
                self.error(f"invalid choice: {value!r}: did you mean {meant}?")
            if isinstance(self, _MainParser):
                self.error(f"invalid choice: there is no command {value!r}")
        super()._check_value(action, value)


class _Version(argparse.Action):
    def __call__(self, *arguments: Any, **options: Any) -> None:
        from importlib.metadata import version

        print("xsched", version("xsched"))
        sys.exit(0)


class _MainParser(Parser):
    def format_help(self) -> str:
        return _overview(registry.commands())


def _overview(commands: Mapping[str, Command]) -> str:
    placed = {name for names in _GROUPS.values() for name in names}
    groups = _GROUPS | {"from plugins": [name for name in commands if name not in placed]}
    width = max(map(len, commands))
    parts = ["usage: xsched [--help] [--version] COMMAND ...", _ABOUT]
    for title, names in groups.items():
        if lines := [f"  {n:{width}}  {commands[n].summary}" for n in names if n in commands]:
            parts.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join([*parts, _EXAMPLE]) + "\n"


def build(chosen: str | None) -> tuple[Parser, Parser | None]:
    """The main parser, and that of the chosen command if there is such a one. Loads no other."""
    parser = _MainParser(prog="xsched")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(metavar="COMMAND", parser_class=Parser, prog="xsched")
    found = None
    for name, command in registry.commands().items():
        subparser = subparsers.add_parser(name, help=command.summary)
        if name == chosen:
            module, found = load(command), subparser
            subparser.description = module.__doc__
            module.configure(subparser)
    return parser, found


def load(command: Command) -> Any:
    try:
        return importlib.import_module(command.module)
    except ImportError as error:
        raise XschedError(f"cannot load the command {command.name}: {error}") from None
