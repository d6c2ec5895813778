"""What a rule matches, and what a program gets from the rules that match it."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from xsched._server import processes

MATCHERS = ("command", "user", "group", "cgroup")


class Program:
    """For each matcher, the words that the program answers to. They are looked up when needed."""

    def __init__(self, pid: int, uid: int, name: str) -> None:
        self._pid = pid
        self.command = {name}
        self.user = {str(uid), processes.user_name(uid)}

    @cached_property
    def group(self) -> set[str]:
        numbers = processes.group_ids(self._pid)
        return {*map(str, numbers), *map(processes.group_name, numbers)}

    @cached_property
    def cgroup(self) -> set[str]:
        """Its own and those above it, each by its path and by its last part."""
        own = [PurePosixPath(path) for path in processes.cgroups(self._pid)]
        paths = {above for path in own for above in (path, *path.parents)}
        return {word for path in paths for word in (str(path), str(path)[1:], path.name) if word}


class Rule:
    """`gives` has hints under their names, `memory` and `max_priority`."""

    def __init__(self, place: str, matches: dict[str, list[str]], gives: dict[str, int]) -> None:
        self.place, self.matches, self.gives = place, matches, gives
        self._tests = [(key, *_compile(key, patterns)) for key, patterns in matches.items()]

    def fits(self, program: Program) -> bool:
        for key, plain, glob in self._tests:
            words = getattr(program, key)
            if plain.isdisjoint(words) and not (glob and any(map(glob.match, words))):
                return False
        return True

    def describe(self) -> dict[str, object]:
        return {"place": self.place, "matches": self.matches, "gives": self.gives}


def _compile(key: str, patterns: list[str]) -> tuple[set[str], re.Pattern[str] | None]:
    """Most patterns are plain names, and compiling those would slow the reading of a long file."""
    if key == "cgroup":
        patterns = [pattern.rstrip("/") or "/" for pattern in patterns]
    globs = [fnmatch.translate(pattern) for pattern in patterns if set(pattern) & set("*?[")]
    return set(patterns), re.compile("|".join(globs)) if globs else None


class Grant(NamedTuple):
    settings: Mapping[str, int] = {}
    places: tuple[str, ...] = ()
    """Of the rules that gave them."""


def grant(rules: Iterable[Rule], program: Program) -> Grant:
    """Each setting comes from the first rule that matches and has it."""
    settings: dict[str, int] = {}
    places = []
    for rule in rules:
        if rule.fits(program) and not rule.gives.keys() <= settings.keys():
            settings = rule.gives | settings
            places.append(rule.place)
    return Grant(settings, tuple(places))
