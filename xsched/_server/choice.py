"""Keeps the policy that the user chose, beside the socket, for the server that comes next."""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path

from xsched._paths import open_own

_VERSION = 1


class PolicyChoice:
    def __init__(self, socket: Path) -> None:
        self._path = f"{socket}.policy"

    def recall(self) -> str | None:
        with contextlib.suppress(OSError, ValueError), open(self._path, opener=open_own) as file:
            match json.loads(file.read(4096)):
                case {"version": version, "policy": str(name)} if version == _VERSION:
                    return name
        return None

    def keep(self, name: str) -> None:
        draft = f"{self._path}.new"
        with open(draft, "w", opener=open_own) as file:
            json.dump({"version": _VERSION, "policy": name}, file)
        os.replace(draft, self._path)

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)
