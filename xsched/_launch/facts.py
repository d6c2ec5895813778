"""Notes each file and variable that this process looks at, as a build tool notes dependencies.

A plugin may choose its shims by anything, and does not say by what. Watching is what lets the
launcher tell when a plan is out of date. It is only done in the process that makes the plan.
"""

from __future__ import annotations

import functools
import os
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

# After one of these, Python's word counts for one start only: what it went by cannot be seen, or
# the user should be told again.
_UNREPEATABLE = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "xsched.warn"}
_stat, _access = os.stat, os.access


class Facts:
    def __init__(self) -> None:
        self._facts: dict[tuple[str, str], str] = {}
        self._is_repeatable = self._is_watching = True
        sys.addaudithook(self._audit)
        for name in ("stat", "lstat", "access"):  # which raise no audit event
            self._watch_calls(name, lambda path=None, *_: self._note_file(path))
        self._watch_calls("getcwd", lambda: self._note("folder", os.fsdecode(os.getcwdb()), ""))
        self._watch_variables()

    def finish(self, more: Iterable[Path]) -> list[tuple[str, str, str]] | None:
        """Each fact's kind, name and value. None if they do not cover what was decided."""
        sources = [vars(module).get("__file__") for module in list(sys.modules.values())]
        for path in (sys.executable, *sources, *more):
            self._note_file(path, listed=True)
        self._is_watching = False
        return (
            [(*key, value) for key, value in self._facts.items()] if self._is_repeatable else None
        )

    def _note(self, kind: str, name: str, value: str) -> None:
        """The first sight counts, unless a later one says more of the same."""
        if self._is_watching and value.startswith(self._facts.get((kind, name), "")):
            self._facts[kind, name] = value

    def _note_file(self, path: object, listed: bool = False) -> None:
        if self._is_watching and isinstance(path, str | bytes | os.PathLike):
            name = os.fsdecode(path)
            if listed or ("file", name) not in self._facts:
                self._note("file", name, _describe(name, listed))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _UNREPEATABLE:
            self._is_repeatable = False
        elif event in ("os.listdir", "os.scandir"):
            self._note_file(arguments[0] or ".", listed=True)
        elif event == "open" and arguments[2] & os.O_ACCMODE == os.O_RDONLY:
            self._note_file(arguments[0])

    def _watch_calls(self, name: str, note: Callable[..., None]) -> None:
        original = getattr(os, name)

        @functools.wraps(original)
        def watched(*arguments: object, **options: object) -> object:
            note(*arguments)
            return original(*arguments, **options)

        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(watched)
        setattr(os, name, watched)

    def _watch_variables(self) -> None:
        note = self._note

        class Watched(os._Environ[str]):
            def __getitem__(self, name: str) -> str:
                value = os.environb.get(os.fsencode(name))
                note("absent" if value is None else "present", name, os.fsdecode(value or b""))
                return super().__getitem__(name)

        os.environ.__class__ = Watched


def _describe(path: str, listed: bool) -> str:
    """As the launcher's file_is_as does. What a folder holds counts only if it was listed."""
    try:
        file = _stat(path)
    except (OSError, ValueError):
        return "missing"
    may_run = int(_access(path, os.X_OK))  # which a noexec mount forbids
    identity = f"{file.st_dev} {file.st_ino} {file.st_mode} {file.st_uid} {may_run};"
    return (
        f"{identity} {file.st_ctime_ns:010};" if listed or stat.S_ISREG(file.st_mode) else identity
    )
