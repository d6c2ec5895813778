"""Print the script with which a shell completes commands, flags, policies and running programs.

The script asks xsched each time, so it stays right after an upgrade or a new plugin.

example:
  eval "$(xsched completion bash)"    # in ~/.bashrc
  eval "$(xsched completion zsh)"     # in ~/.zshrc, after compinit
  xsched completion fish | source     # in ~/.config/fish/config.fish
"""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import argcomplete
from argcomplete.completers import FilesCompleter

from xsched._base.errors import XschedError
from xsched._base.terminal import printable
from xsched._cli import parser as command_line
from xsched._plugins import registry
from xsched._queues.hints import HINTS
from xsched._server.client import request

_PATIENCE_S = 0.5
_Offers = Mapping[str, str]
"""Each word, and what zsh and fish show beside it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(options: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["xsched"], shell=options.shell))
    return 0


def answer_the_shell() -> None:
    """Ends the process."""
    line = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
    chosen = next(iter(argcomplete.split_line(line)[3][1:]), None)
    parser, subparser = command_line.build(chosen)
    for action in subparser._actions if subparser else ():
        names = [f"{chosen} {action.dest}", *action.option_strings]
        if completer := next(filter(None, map(_COMPLETERS.get, names)), None):
            action.completer = completer  # type: ignore[attr-defined]
            if action.nargs == argparse.REMAINDER:
                action.help = None  # argcomplete passes over what --help does not show
        elif action.type not in (None, Path) and not action.choices:  # a number is no file
            action.completer = lambda **_: {}  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False)


def _running(word: Callable[[dict[str, Any]], object]) -> Callable[..., _Offers]:
    def complete(**_: object) -> _Offers:
        with contextlib.suppress(XschedError, OSError):
            queues = request("list", None, _PATIENCE_S)["queues"]
            return {printable(word(q)): printable(q["name"]) for q in queues}
        return {}

    return complete


def _policies(**_: object) -> _Offers:
    policies = registry.policies().items()
    return {name: (policy.__doc__ or "").strip().split("\n")[0] for name, policy in policies}


def _programs(prefix: str) -> Iterator[str]:
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            names = (name for name in os.listdir(folder) if name.startswith(prefix))
            yield from (name for name in names if os.access(Path(folder, name), os.X_OK))


def _program_words(prefix: str, parsed_args: argparse.Namespace, **_: object) -> list[str]:
    is_first = parsed_args.command in (None, [], ["--"])
    if is_first and "/" not in prefix and not prefix.startswith("-"):
        return sorted(set(_programs(prefix)))
    return list(FilesCompleter()(prefix))


_COMPLETERS: dict[str, Callable[..., _Offers | list[str]]] = {
    "--pid": _running(lambda queue: queue["pid"]),
    "--queue": _running(lambda queue: queue["id"]),
    "--user": _running(lambda queue: queue.get("user", queue["uid"])),
    "--job": _running(lambda queue: queue["job_id"]),
    "--name": _running(lambda queue: queue["name"]),
    "--platform": lambda **_: list(registry.platforms()),
    "--policy": _policies,
    "hint reset": lambda **_: ["memory", *(hint.flag[2:] for hint in HINTS.values())],
    "usage by": lambda **_: ["user", "command", "device", "job"],
    "policy name": _policies,
    "help topic": lambda **_: {name: c.summary for name, c in registry.commands().items()},
    "run command": _program_words,
}
