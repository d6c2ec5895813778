"""The files and variables that a plan depends on. The launcher follows it while they stay the same.

Plugins declare theirs in `Platform.inputs`, and xsched.build declares what it is given.
"""

from __future__ import annotations

import os
from pathlib import Path

declared: dict[Path | str, str | None] = {}
"""How each file, and the value of each variable, was when it was first declared."""


def depend_on(*inputs: Path | str) -> None:
    """Declares files or folders (a Path) and variables (a str). Call it before reading them."""
    for item in inputs:
        if item not in declared:
            declared[item] = _describe(item) if isinstance(item, Path) else os.environ.get(item)


def _describe(path: Path) -> str:
    """Describes it as the launcher's file_is_as does. A folder changes with the names in it."""
    try:
        file = path.stat()
    except (OSError, ValueError):
        return "missing"
    may_run = int(os.access(path, os.X_OK))  # which a noexec mount forbids
    return f"{file.st_dev} {file.st_ino} {file.st_ctime_ns:010} {may_run}"
