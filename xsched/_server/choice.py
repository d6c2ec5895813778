"""Keeps the policy that the user chose, beside the socket, for the server that comes next."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Literal

import msgspec
import safer

from xsched._base.paths import open_own


class _Record(msgspec.Struct):
    version: Literal[1]
    policy: str


class PolicyChoice:
    def __init__(self, socket: Path) -> None:
        self._path = f"{socket}.policy"
        self._name: str | None = None

    def recall(self) -> str | None:
        unreadable = contextlib.suppress(OSError, ValueError, msgspec.DecodeError)
        with unreadable, open(self._path, "rb", opener=open_own) as file:
            self._name = msgspec.json.decode(file.read(4096), type=_Record).policy
        return self._name

    def keep(self, name: str) -> None:
        os.close(open_own(self._path, os.O_CREAT))  # which refuses a link, or another user's file
        with safer.open(self._path, "wb", temp_file=True) as file:
            file.write(msgspec.json.encode(_Record(1, name)))
        self._name = name

    def restore(self) -> None:
        """Keeps the choice again, after a cleaner."""
        if self._name:
            self.keep(self._name)

    def forget(self) -> None:
        self._name = None
        with contextlib.suppress(OSError):
            os.unlink(self._path)
