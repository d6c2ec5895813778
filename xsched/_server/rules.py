"""What a rule matches, and what a program gets from the rules that match it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from xsched._server import processes

MATCHERS = ("command", "user", "group", "cgroup")
_WILDCARDS = re.compile(r"(?s)\[.*\]|[*?]")


class Program:
    """For each matcher but `command`, the words that a process answers to, read when needed."""

    def __init__(self, pid: int, uid: int, user: str, group_name: Callable[[int], str]) -> None:
        self._pid, self._group_name = pid, group_name
        self.user = {str(uid), user}

    @cached_property
    def group(self) -> set[str]:
        numbers = processes.group_ids(self._pid)
        return {*map(str, numbers), *map(self._group_name, numbers)}

    @cached_property
    def cgroup(self) -> set[str]:
        """Its own and those above it, each by its path and by its last part."""
        own = [PurePosixPath(path) for path in processes.cgroups(self._pid)]
        paths = {above for path in own for above in (path, *path.parents)}
        return {word for path in paths for word in (str(path), str(path)[1:], path.name) if word}


class Rule(NamedTuple):
    place: str
    matches: dict[str, list[str]]
    gives: dict[str, int]
    """Hints under their names, `memory`, and the ceilings."""
    per: str = "job"
    """With "user", what it gives is for all of one user's jobs that fit, together."""


class Grant(NamedTuple):
    settings: Mapping[str, int] = {}
    sources: Mapping[str, str] = {}
    """The place of the rule that gave each setting."""
    is_users: bool = False

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.sources.values()))


class _Matcher:
    """One matcher of all the rules at once, since a program waits while they are tried."""

    def __init__(self, key: str, rules: Sequence[Rule]) -> None:
        self._key = key
        self._unasked = {number for number, rule in enumerate(rules) if key not in rule.matches}
        self._by_pattern: dict[str, list[int]] = {}
        for number, rule in enumerate(rules):
            for written in rule.matches.get(key, ()):
                pattern = (written.rstrip("/") or "/") if key == "cgroup" else written
                self._by_pattern.setdefault(pattern, []).append(number)
        # Looking for its longest plain part rules a glob out quickly, and spares compiling it.
        self._globs = [
            (max(parts, key=len), pattern)
            for pattern in self._by_pattern
            if len(parts := _WILDCARDS.split(pattern)) > 1
        ]

    def passed_by(self, program: Program, names: Collection[str]) -> set[int]:
        """The numbers of the rules."""
        if not self._by_pattern:
            return self._unasked
        words = names if self._key == "command" else getattr(program, self._key)
        text = " ".join(words)
        likely = [glob for part, glob in self._globs if part in text]
        fitting = [glob for glob in likely if any(fnmatchcase(word, glob) for word in words)]
        return self._unasked.union(*(self._by_pattern.get(each, ()) for each in (*words, *fitting)))


class RuleSet:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = list(rules)
        self._matchers = [_Matcher(key, self.rules) for key in MATCHERS]
        self._per_user = {number for number, rule in enumerate(self.rules) if rule.per == "user"}
        self._per_job = set(range(len(self.rules))) - self._per_user

    def grant(self, program: Program, names: Collection[str], is_users: bool = False) -> Grant:
        """Each setting comes from the first rule that fits and has it.

        `names` are those of the process and of its ancestors in the job.
        """
        settings: dict[str, int] = {}
        sources = {}
        fitting = self._per_user if is_users else self._per_job
        for matcher in self._matchers:
            fitting = fitting and fitting & matcher.passed_by(program, names)
        for rule in map(self.rules.__getitem__, sorted(fitting)):
            for name in [name for name in rule.gives if name not in settings]:
                settings[name], sources[name] = rule.gives[name], rule.place
        return Grant(settings, sources, is_users)
