"""The settings and rules in force: each file as it last was when it was good."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import safer

from xsched._base.errors import XschedError
from xsched._base.paths import make_state_folder
from xsched._server.config import Config, parse_config, read_config
from xsched._server.rules import Grant, Program, RuleSet

_DEFAULTS = {"max_priority": 0, "history": True}
_CLASSES: Mapping[str, Mapping[str, int]] = {"default": {}, "batch": {"priority": -1}}


class _File:
    def __init__(self, path: Path, must_exist: bool, state: Path | None) -> None:
        self.path, self._must_exist = path, must_exist
        self.config = Config()
        self.error: str | None = None
        self._stamp: tuple[int, ...] | None = None
        name = hashlib.sha256(bytes(path)).hexdigest()[:16]
        self._copy = state and state / f"last-good-{name}.toml"

    def refresh(self) -> bool:
        """Returns whether the file has changed."""
        try:
            file = self.path.stat()
            stamp: tuple[int, ...] = (file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns)
        except OSError:
            stamp = ()
        if stamp == self._stamp:
            return False
        is_first, self._stamp = self._stamp is None, stamp
        try:
            is_wanted = (stamp or self._must_exist) and self.path != Path(os.devnull)
            text = read_config(self.path) if is_wanted else ""
            self.config = parse_config(text, self.path) if is_wanted else Config()
            self.error = None
        except XschedError as error:
            self.error = str(error)
            if is_first and self._copy:
                with contextlib.suppress(XschedError):
                    self.config = parse_config(read_config(self._copy), self.path)
        else:
            self._keep(text)
        return True

    def _keep(self, text: str) -> None:
        """For a server that starts while the file is bad."""
        with contextlib.suppress(OSError):
            if self._copy and not text:
                self._copy.unlink()
            elif self._copy:
                make_state_folder(self._copy.parent)
                self._copy.touch(0o600)
                with safer.open(self._copy, "wb", temp_file=True) as file:
                    file.write(text.encode())


class Rulebook:
    """The server's `flags` beat the files, and earlier files beat later ones.

    `state` is the folder for a copy of each good file.
    """

    def __init__(
        self,
        paths: Iterable[Path] = (),
        flags: Mapping[str, Any] | None = None,
        state: Path | None = None,
        must_exist: bool = False,
    ) -> None:
        self._files = [_File(path, must_exist, state) for path in paths]
        self._flags = flags or {}
        self.settings: dict[str, Any] = {**_DEFAULTS, **self._flags}
        self._rules = RuleSet()
        self.classes = dict(_CLASSES)
        self.refresh()

    @property
    def errors(self) -> list[str]:
        return [file.error for file in self._files if file.error]

    def refresh(self) -> bool:
        """Reads the files that have changed, and returns whether there were any."""
        if not [file for file in self._files if file.refresh()]:
            return False
        self.settings = dict(_DEFAULTS)
        for settings in (*(file.config.settings for file in reversed(self._files)), self._flags):
            self.settings.update(settings)
        rules = [rule for file in self._files for rule in file.config.rules]
        self._rules = RuleSet(rules)
        self.classes = dict(_CLASSES)
        for file in reversed(self._files):
            self.classes |= file.config.classes
        return True

    def grant(self, program: Program, names: Collection[str], is_users: bool = False) -> Grant:
        return self._rules.grant(program, names, is_users)

    def describe(self) -> dict[str, Any]:
        return {
            "files": [str(file.path) for file in self._files],
            "errors": self.errors,
            "settings": self.settings,
            "classes": self.classes,
            "rules": [rule._asdict() for rule in self._rules.rules],
        }
