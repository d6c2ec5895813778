"""Reads one config.toml. Every complaint names the file and the line."""

from __future__ import annotations

import io
import os
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import rtoml

from xsched._base.errors import XschedError
from xsched._base.sizes import parse_cap
from xsched._base.spans import parse_span_s
from xsched._plugins import registry
from xsched._queues.hints import HINTS, parse_flag, parse_swap_after
from xsched._server.rules import MATCHERS, Rule

VERSION = 1
MAX_FILE_BYTES, MAX_RULES, MAX_CLASSES = 1 << 20, 5000, 64
# Reading takes time by these, so they keep a file of any shape to a fraction of a second.
MAX_PATTERNS, MAX_MARKS = 50_000, 200_000
_MARKS = "=,.[{"
_MAX_WORD_LENGTH = 256
# What both the Container Device Interface and Kubernetes take for a name.
_CLASS_NAME = re.compile(r"[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?")
_LONGEST_WAIT_S = 1e6  # epoll counts milliseconds in 31 bits
# A table's header or a key, at the start of a line. No part gives back what it has matched.
_START = re.compile(
    r"""(?m)^[ \t]*+(?:\[\[?+[ \t]*+["']?+(?P<header>[^\]"'.\s]++)(?P<part>[^\]\n]*+)"""
    r"""|["']?+(?P<key>[^\s"'=.#]++)[^=#\n]*+=)"""
)


class Config(NamedTuple):
    settings: Mapping[str, Any] = {}
    rules: Sequence[Rule] = ()
    classes: Mapping[str, Mapping[str, int]] = {}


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
    if len(str(value)) > _MAX_WORD_LENGTH:
        raise XschedError(f"a value may have {_MAX_WORD_LENGTH} characters at most")
    return str(value)


def _hint(name: str, value: object) -> int:
    return parse_flag(name, _word(value))


def _ceiling(value: object) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,3}\s*", word := _word(value)) or abs(int(word)) > 255:
        raise XschedError(f"give a whole number from -255 to 255, not {word}")
    return int(word)


def _size(value: object) -> int:
    return parse_cap(_word(value))


def _per(value: object) -> str:
    if (word := _word(value).lower()) not in ("job", "user"):
        raise XschedError(f'give "job" or "user", not {word}')
    return word


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise XschedError("give true or false, without quotes")
    return value


def _patterns(value: object) -> list[str]:
    return [_word(item) for item in (value if value and isinstance(value, list) else [value])]


def _commands(value: object) -> list[str]:
    patterns = _patterns(value)
    if any("/" in pattern for pattern in patterns):
        raise XschedError("give the name of the program or its script, without the folder")
    return patterns


def _canonical(key: str) -> str:
    return key.lower().replace("-", "_")


_Readers = Mapping[str, Callable[[object], Any]]
_CEILINGS: _Readers = {
    "max_priority": _ceiling,
    "max_utilization": partial(_hint, "utilization"),
    "max_memory": _size,
}
_SETTINGS: _Readers = {
    "policy": lambda value: registry.choose("policy", _word(value), registry.policies()).name,
    **_CEILINGS,
    "history": _switch,
    "group": _word,
    "idle_exit": lambda value: min(parse_span_s(_word(value)), _LONGEST_WAIT_S),
}
_HINT_OF_KEY = {_canonical(hint.flag.removeprefix("--")): name for name, hint in HINTS.items()}
_CLASS_KEYS: _Readers = {
    **{key: partial(_hint, name) for key, name in _HINT_OF_KEY.items()},
    "memory": _size,
    "swap": _switch,
    "swap_after": lambda value: parse_swap_after(_word(value)),
}
_RULE_KEYS: _Readers = {
    **dict.fromkeys(MATCHERS, _patterns),
    "command": _commands,
    "per": _per,
    **_CLASS_KEYS,
    **_CEILINGS,
}
_PER_USER = ("utilization", "limit", "memory", "max_utilization", "max_memory")


class _Place(NamedTuple):
    """Where a table starts, and each of its keys. The TOML parser keeps no such record."""

    line: int
    keys: dict[str, int]

    def of(self, key: str) -> int:
        return self.keys.get(key, self.line)


class _Parser:
    def __init__(self, text: str, path: Path) -> None:
        self._text, self._path = text, path
        self._top = place = _Place(1, {})
        self._rules: list[_Place] = []
        self._classes: dict[str, _Place] = {}
        if sum(map(text.count, _MARKS)) > MAX_MARKS:
            cause = f"a file may have {MAX_MARKS} of the marks {' '.join(_MARKS)} at most"
            raise _MistakeError(1, cause)
        number, counted_to = 1, 0
        for found in _START.finditer(text):
            number += text.count("\n", counted_to, found.start())
            counted_to = found.start()
            if header := found["header"]:
                self._top.keys.setdefault(header, number)
                place = _Place(number, {})
                self._rules += [place] if _canonical(header) == "rule" else []
                self._classes[found["part"].strip(" \t.\"'")] = place
            else:
                place.keys.setdefault(found["key"], number)

    def parse(self) -> Config:
        table = self._load()
        self._check_version(table)
        readers = {"version": _word, **_SETTINGS, "rule": _tables, "class": _named_tables}
        settings = _read(table, readers, self._top)
        del settings["version"]
        rules = list(self._make_rules(settings.pop("rule", [])))
        return Config(settings, rules, dict(self._make_classes(settings.pop("class", {}))))

    def _load(self) -> dict[str, Any]:
        try:
            return rtoml.loads(self._text)
        except rtoml.TomlParsingError as error:
            cause, _, place = str(error).partition(" at line ")
            last = self._text.rstrip().count("\n") + 1
            line = min(int(place.split()[0]), last) if place else last
            if "recurs" in cause:
                raise _MistakeError(line, "this is nested too deeply") from None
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
            cause = f"this xsched reads version {VERSION}, not {reprlib.repr(table[key])}"
            raise _MistakeError(self._top.of(key), cause)

    def _make_rules(self, tables: list[dict[str, object]]) -> Iterator[Rule]:
        places = self._rules
        if len(places) != len(tables):  # as when they are written as one array
            places = [_Place(self._top.of("rule"), {})] * len(tables)
        if len(tables) > MAX_RULES:
            raise _MistakeError(places[MAX_RULES].line, f"there may be {MAX_RULES} rules at most")
        patterns = 0
        for table, place in zip(tables, places, strict=True):
            values = _read(table, _RULE_KEYS, place)
            matches = {key: values.pop(key) for key in MATCHERS if key in values}
            if (patterns := patterns + sum(map(len, matches.values()))) > MAX_PATTERNS:
                raise _MistakeError(place.line, f"there may be {MAX_PATTERNS} patterns at most")
            per = values.pop("per", "job")
            if not values:
                raise _MistakeError(place.line, "this rule gives nothing: add `priority`, say")
            if per == "user" and (odd := [key for key in values if key not in _PER_USER]):
                cause = f"{odd[0]} is for one job: per user, give {', '.join(_PER_USER)}"
                raise _MistakeError(place.of(odd[0]), cause)
            yield Rule(f"{self._path}:{place.line}", matches, _by_hint(values), per)

    def _make_classes(
        self, tables: Mapping[str, dict[str, object]]
    ) -> Iterator[tuple[str, dict[str, int]]]:
        seen = set()
        for written, table in tables.items():
            place = self._classes.get(written) or _Place(self._top.of("class"), {})
            if not _CLASS_NAME.fullmatch(name := written.lower()) or name == "share":
                cause = "name a class with up to 40 letters, digits, - and _, and not `share`"
                raise _MistakeError(place.line, cause)
            if name in seen:
                raise _MistakeError(place.line, f"the class {name} is given twice")
            seen.add(name)
            yield name, _by_hint(_read(table, _CLASS_KEYS, place))


def _by_hint(values: Mapping[str, int]) -> dict[str, int]:
    return {_HINT_OF_KEY.get(key, key): value for key, value in values.items()}


def _tables(value: object) -> list[dict[str, object]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise XschedError("start each rule with [[rule]], in two pairs of brackets")
    return value


def _named_tables(value: object) -> dict[str, dict[str, object]]:
    if not isinstance(value, dict) or not all(isinstance(item, dict) for item in value.values()):
        raise XschedError("start each class with [class.NAME]")
    if len(value) > MAX_CLASSES:
        raise XschedError(f"there may be {MAX_CLASSES} at most")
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
