"""Show the rules of config.toml, and which of them each running program got.

The server reads ~/.config/xsched/config.toml and /etc/xsched/config.toml, or else XSCHED_CONFIG,
and follows edits. The status is 1 if a file is bad; its last good version then stays in force.

  version = 1

  [[rule]]
  command = "train*.py"    # or user, group, cgroup
  priority = -5            # or any other hint, memory, or a ceiling such as max_memory

examples:
  xsched rules
  xsched rules --check draft.toml
"""

import argparse
import grp
import json
import os
import pwd
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from xsched._base.paths import config_paths
from xsched._base.sizes import format_size
from xsched._base.terminal import print_table, printable, warn
from xsched._cli.commands import _cells
from xsched._plugins import registry
from xsched._queues.hints import HINTS, format_hint
from xsched._server import remarks
from xsched._server.client import NoServerError, request
from xsched._server.rulebook import Rulebook

_Record = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--check", type=Path, metavar="FILE", help="read this file, and leave the server alone")
    add("--json", action="store_true", help="print one object")


def run(options: argparse.Namespace) -> int:
    book = _read([options.check], True) if options.check else _in_force()
    if options.json:
        print(json.dumps(book, indent=2))
    elif book["rules"] or not book["errors"]:
        _show(book)
    for complaint in dict.fromkeys([*_doubts(book), *book["errors"]]):
        warn(complaint)
    return 1 if book["errors"] else 0


def _read(paths: list[Path], must_exist: bool) -> _Record:
    book = Rulebook(paths, must_exist=must_exist).describe()
    return book | {"policy": book["settings"].get("policy", "default"), "programs": []}


def _in_force() -> _Record:
    paths, is_chosen = config_paths(), bool(os.environ.get("XSCHED_CONFIG"))
    try:
        book = request("rules")
    except NoServerError:
        return _read(paths, is_chosen)
    for path in paths:
        if str(path) not in book["files"] and (is_chosen or os.path.exists(path)):
            warn(f"the running server does not read {path}, but {' and '.join(book['files'])}")
    return book


def _settings(settings: Mapping[str, Any]) -> str:
    def one(name: str, value: Any) -> str:
        if name in HINTS:
            return format_hint(name, value)
        if name in ("memory", "max_memory"):
            return f"{name} {format_size(value) if value else 'uncapped'}"
        if name in ("idle_exit", "swap_after"):
            return f"{name} {value / 1000 if name == 'swap_after' else value:g}s"
        return f"{name} {json.dumps(value) if isinstance(value, bool) else value}"

    return ", ".join(one(*setting) for setting in settings.items())


def _show(book: _Record) -> None:
    if not book["rules"]:
        print(printable(f"There is no rule in {' or '.join(book['files'])}."))
    print(printable(f"Settings: {_settings(book['settings'])}"))
    for name, values in book["classes"].items():
        print(printable(f"Class {name}: {_settings(values) or 'nothing'}"))
    if not book["rules"]:
        return
    numbers = {rule["place"]: number for number, rule in enumerate(book["rules"], 1)}
    rows = []
    for number, rule in enumerate(book["rules"], 1):
        matches = ", ".join(f"{key} {' or '.join(words)}" for key, words in rule["matches"].items())
        gives = _settings(rule["gives"]) + (", per user" if rule["per"] == "user" else "")
        rows.append([number, matches or "everything", gives, rule["place"]])
    print()
    print_table(["RULE", "MATCHES", "GIVES", "FROM"], rows)
    if book["programs"]:
        print()
        rows = [_program_row(program, numbers) for program in book["programs"]]
        print_table(["PID", "JOB", "USER", "NAME", "RULE", "GETS", "BUT"], rows)


def _program_row(program: _Record, numbers: Mapping[str, int]) -> list[object]:
    gets, ceiling = program["gets"], program["max_priority"]
    overrides = {name: value for name, value in program["overrides"].items() if name in gets}
    buts = [f"was given {_settings(overrides)}"] if overrides else []
    if (gets | program["overrides"]).get("priority", ceiling) > ceiling:
        buts.append(f"is held to priority {ceiling}")
    rules = ", ".join(str(numbers[place]) for place in program["rules"])
    who = program["pid"], _cells.job(program), program["user"], program["name"]
    return [*who, rules or "-", _settings(gets), "; ".join(buts)]


def _doubts(book: _Record) -> Iterator[str]:
    """What is allowed, and yet probably not what was meant."""
    policy = registry.policies().get(book["policy"])
    for rule in book["rules"]:
        hints = {name: value for name, value in rule["gives"].items() if name in HINTS}
        for remark in remarks.on_policy(hints, policy) if policy else ():
            yield f"{rule['place']}: {remark}"
        for key, look_up in (("user", pwd.getpwnam), ("group", grp.getgrnam)):
            for name in rule["matches"].get(key, ()):
                try:
                    if not name.isdecimal() and not set(name) & set("*?["):
                        look_up(name)
                except (KeyError, ValueError):
                    yield f"{rule['place']}: there is no {key} {name!r}"
