"""The entries of the cache: folders of built shims, each named for what it was built from."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import cache_folder, kept_folder, try_lock

_UNUSED_DAYS = 30
_PATIENCE_S = 60  # after which we build beside whoever has the lock
_LAST_USE = ".used"  # an entry without it is from a release that cannot say what depends on it
_ENTRY = re.compile(r".*/([^/]+)-[0-9a-f]{20}(?=/|$)")


def check_loadable(folder: Path) -> None:
    """Loaders skip in silence what they cannot load."""
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise XschedError(f"no library can be loaded from {folder}, which is mounted noexec")
    if re.search("[:;]", str(folder)):
        raise XschedError(f"the loader cannot take a path with a colon or semicolon: {folder}")


def fill(entry: Path, make: Callable[[Path], None]) -> None:
    """Racing callers get one build, and nobody sees a part of it."""
    import tempfile

    with (entry.parent / "build.lock").open("w") as lock:
        deadline = time.monotonic() + _PATIENCE_S
        while not entry.exists() and not try_lock(lock) and time.monotonic() < deadline:
            time.sleep(0.05)
        if entry.exists():
            return
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            _evict(entry.parent, Path(scratch))
            draft = Path(scratch, "draft")
            draft.mkdir()
            make(draft)
            try:
                draft.rename(entry)
            except OSError:
                if not entry.exists():
                    raise


def note_use(entry: Path) -> None:
    with contextlib.suppress(OSError):  # a read-only cache still serves
        (entry / _LAST_USE).touch()


def _evict(folder: Path, bin_folder: Path) -> None:
    oldest = time.time() - _UNUSED_DAYS * 86400
    for mark in list(folder.glob(f"*/{_LAST_USE}")):
        with contextlib.suppress(OSError):
            if mark.stat().st_mtime < oldest and not _is_in_use(mark.parent):
                mark.parent.rename(bin_folder / mark.parent.name)


def _is_in_use(entry: Path) -> bool:
    """A process that has loaded nothing yet, such as a script, still has it in its variables."""
    for process in filter(str.isdecimal, os.listdir("/proc")):
        for name in ("environ", "maps"):
            with contextlib.suppress(OSError):
                if os.fsencode(f"/{entry.name}") in Path("/proc", process, name).read_bytes():
                    return True
    return False


def keep(path: Path) -> Path:
    """A copy of what is in an entry, that outlasts the cache. Any other path is its own copy."""
    import shutil

    cache = cache_folder()
    if not path.is_relative_to(cache):
        return path
    inside, kept = path.relative_to(cache), kept_folder()
    check_loadable(kept)

    def copy(draft: Path) -> None:
        never_evicted = shutil.ignore_patterns(_LAST_USE)
        shutil.copytree(cache / inside.parts[0], draft, True, never_evicted, dirs_exist_ok=True)

    if not (kept / inside).exists():
        fill(kept / inside.parts[0], copy)
    return kept / inside


def without_version(path: str) -> str:
    """What is the same for every build and copy of one shim."""
    return _ENTRY.sub(r"\1", path)
