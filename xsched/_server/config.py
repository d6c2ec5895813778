"""Reads one config.toml. Every complaint names the file and the line."""

from __future__ import annotations

import io
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xsched._base.errors import XschedError
from xsched._base.sizes import parse_cap
from xsched._base.spans import parse_span_s
from xsched._plugins import registry
from xsched._queues.hints import HINTS, parse_flag
from xsched._server.rules import MATCHERS, Rule

VERSION = 1
MAX_FILE_BYTES, MAX_RULES = 1 << 20, 5000
_MAX_PATTERN_LENGTH = 256
_LONGEST_WAIT_S = 1e6  # epoll counts milliseconds in 31 bits
_HEADER = re.compile(r"""\s*\[\[?\s*["']?([^\]"'.\s]+)""")
_KEY = re.compile(r"""\s*["']?([^\s"'=.#]+)[^=#]*=""")


class Config(NamedTuple):
    settings: Mapping[str, Any]
    rules: list[Rule]


def read_config(path: Path) -> str:
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            content = file.read(MAX_FILE_BYTES + 1) or b""
    except OSError as error:
        raise XschedError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise XschedError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        if "\0" in text:
            raise UnicodeDecodeError("utf-8", content, content.index(0), 0, "UTF-16")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise XschedError(f"{path}, line {line}: this is not UTF-8: save it as that") from None
    return text


def _without_waiting(path: str, flags: int) -> int:
    """A named pipe must not stall the server."""
    return os.open(path, flags | os.O_NONBLOCK)


def parse_config(text: str, path: Path) -> Config:
    try:
        return _Parser(text, path).parse()
    except _MistakeError as mistake:
        raise XschedError(f"{path}, line {mistake.line}: {mistake}") from None


class _MistakeError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause[:300])
        self.line = line


def _word(value: object) -> str:
    """As it would be typed after a flag."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        raise XschedError("give one number, or one word in quotes")
    return str(value)


def _hint(name: str, value: object) -> int:
    return parse_flag(name, _word(value))


def _ceiling(value: object) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,3}\s*", word := _word(value)) or abs(int(word)) > 255:
        raise XschedError(f"give a whole number from -255 to 255, not {word}")
    return int(word)


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise XschedError("give true or false, without quotes")
    return value


def _patterns(value: object) -> list[str]:
    patterns = [_word(item) for item in (value if value and isinstance(value, list) else [value])]
    if max(map(len, patterns)) > _MAX_PATTERN_LENGTH:
        raise XschedError(f"a pattern may have {_MAX_PATTERN_LENGTH} characters at most")
    return patterns


def _commands(value: object) -> list[str]:
    if any("/" in pattern for pattern in _patterns(value)):
        raise XschedError("give the name of the program or its script, without the folder")
    return _patterns(value)


def _canonical(key: str) -> str:
    return key.lower().replace("-", "_")


_Readers = Mapping[str, Callable[[object], Any]]
_SETTINGS: _Readers = {
    "policy": lambda value: registry.choose("policy", _word(value), registry.policies()).name,
    "max_priority": _ceiling,
    "history": _switch,
    "group": _word,
    "idle_exit": lambda value: min(parse_span_s(_word(value)), _LONGEST_WAIT_S),
}
_HINT_OF_KEY = {_canonical(hint.flag.removeprefix("--")): name for name, hint in HINTS.items()}
_RULE_KEYS: _Readers = {
    **dict.fromkeys(MATCHERS, _patterns),
    "command": _commands,
    **{key: partial(_hint, name) for key, name in _HINT_OF_KEY.items()},
    "memory": lambda value: parse_cap(_word(value)),
    "max_priority": _ceiling,
}


class _Place(NamedTuple):
    """Where a table starts, and each of its keys. tomllib keeps no such record."""

    line: int
    keys: dict[str, int]

    def of(self, key: str) -> int:
        return self.keys.get(key, self.line)


class _Parser:
    def __init__(self, text: str, path: Path) -> None:
        self._text, self._path = text, path
        self._top = place = _Place(1, {})
        self._rules: list[_Place] = []
        for number, line in enumerate(text.split("\n"), 1):
            if header := _HEADER.match(line):
                self._top.keys.setdefault(header[1], number)
                place = _Place(number, {})
                self._rules += [place] if _canonical(header[1]) == "rule" else []
            elif key := _KEY.match(line):
                place.keys.setdefault(key[1], number)

    def parse(self) -> Config:
        table = self._load()
        self._check_version(table)
        settings = _read(table, {"version": _word, **_SETTINGS, "rule": _tables}, self._top)
        del settings["version"]
        return Config(settings, list(self._make_rules(settings.pop("rule", []))))

    def _load(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text)
        except RecursionError:
            lines = self._text.split("\n")
            deepest = max(lines, key=lambda line: line.count("[") + line.count("{"))
            raise _MistakeError(lines.index(deepest) + 1, "this is nested too deeply") from None
        except ValueError as error:
            cause, _, place = str(error).partition(" (at ")
            found = re.match(r"line (\d+)", place)
            line = int(found[1]) if found else self._text.rstrip().count("\n") + 1
            shown = self._text.split("\n")[line - 1].strip(" \t")[:60]
            if foreign := re.search(r"[^\0-~]", shown.partition("#")[0]):  # as from a web page
                cause += f" (it has a {unicodedata.name(foreign[0], 'control character').lower()})"
            raise _MistakeError(line, f"not valid TOML: {cause}, in {shown!r}") from None

    def _check_version(self, table: Mapping[str, object]) -> None:
        """First, since a later version may have any other keys."""
        key = next((key for key in table if _canonical(key) == "version"), None)
        if key is None:
            raise _MistakeError(1, f"begin the file with `version = {VERSION}`")
        if str(table[key]) != str(VERSION):
            cause = f"this xsched reads version {VERSION}, not {table[key]!r}"
            raise _MistakeError(self._top.of(key), cause)

    def _make_rules(self, tables: list[dict[str, object]]) -> Iterator[Rule]:
        places = self._rules
        if len(places) != len(tables):  # as when they are written as one array
            places = [_Place(self._top.of("rule"), {})] * len(tables)
        if len(tables) > MAX_RULES:
            raise _MistakeError(places[MAX_RULES].line, f"there may be {MAX_RULES} rules at most")
        for table, place in zip(tables, places, strict=True):
            values = _read(table, _RULE_KEYS, place)
            matches = {key: values.pop(key) for key in MATCHERS if key in values}
            if not values:
                raise _MistakeError(place.line, "this rule gives nothing: add `priority`, say")
            gives = {_HINT_OF_KEY.get(key, key): value for key, value in values.items()}
            yield Rule(f"{self._path}:{place.line}", matches, gives)


def _tables(value: object) -> list[dict[str, object]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise XschedError("start each rule with [[rule]], in two pairs of brackets")
    return value


def _read(table: Mapping[str, object], readers: _Readers, place: _Place) -> dict[str, Any]:
    values = {}
    for written, value in table.items():
        key, line = _canonical(written), place.of(written)
        if key not in readers:
            raise _MistakeError(line, _why_unknown(written[:40], readers))
        if key in values:
            raise _MistakeError(line, f"{key} is given twice")
        try:
            values[key] = readers[key](value)
        except (XschedError, ValueError) as error:
            cause = str(error)
            raise _MistakeError(line, cause if key in cause else f"{key}: {cause}") from None
    return values


def _why_unknown(written: str, readers: _Readers) -> str:
    from difflib import get_close_matches

    key = _canonical(written)
    if key in _RULE_KEYS:
        return f"{written} belongs under a [[rule]]"
    if key in _SETTINGS or key == "version":
        return f"{written} is the server's, and belongs above the first [[rule]]"
    near = get_close_matches(key, readers, 1)
    cure = f"did you mean {near[0]}?" if near else f"choose from {', '.join(readers)}"
    return f"there is no key {written!r}: {cure}"
