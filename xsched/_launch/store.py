"""The store of built shims. Each entry is a folder, named for what it was built from.

`xsched run` uses entries where they were built. `env`, `--bundle` and `enable` use a copy of some
of them, which has its own libxsched, so that neither a cleared cache nor an upgrade touches it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import try_lock
from xsched._base.settings import LIBRARY
from xsched._plugins.platform import Shim

PREBUILT = Path(__file__).with_name("prebuilt")
NO_SOURCES = shutil.ignore_patterns("source", "*.[ch]")
_UNUSED_DAYS = 30
_PATIENCE_S = 60  # after which we build beside whoever has the lock
_ENTRY = re.compile(r".+-[0-9a-f]{20}")
_COPY = "shims"


def digest(items: Iterable[Path | str]) -> str:
    """Hashes the items. A Path stands for its content, and a str for itself."""
    hashed = hashlib.sha256()
    for item in items:
        hashed.update(item.read_bytes() if isinstance(item, Path) else os.fsencode(item))
        hashed.update(b"\0")
    return hashed.hexdigest()


def check_loadable(folder: Path) -> None:
    """Refuses a folder whose libraries a loader would skip in silence."""
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise XschedError(f"no library can be loaded from {folder}, which is mounted noexec")
    if re.search("[:;]", str(folder)):
        raise XschedError(f"the loader cannot take a path with a colon or semicolon: {folder}")


def check_preloadable(shims: Sequence[Shim]) -> Sequence[Shim]:
    for variable, path in shims:
        if variable == "LD_PRELOAD" and " " in str(path):
            raise XschedError(f"LD_PRELOAD cannot hold a path with a space: move {path.parents[1]}")
    return shims


def prebuilt(entry_name: str) -> Path:
    """Returns where the package would have this entry, whose last 8 digits are the machine's."""
    return PREBUILT / f"{entry_name[:-8]}00000000"


def fill(entry: Path, make: Callable[[Path], None]) -> None:
    """Makes the entry if it is missing. Racing callers get one build, and never see part of it."""
    import tempfile

    with (entry.parent / ".lock").open("w") as lock:
        deadline = time.monotonic() + _PATIENCE_S
        while not entry.exists() and not try_lock(lock) and time.monotonic() < deadline:
            time.sleep(0.05)
        if entry.exists():
            return
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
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
        os.utime(entry)


def evict_unused(cache: Path) -> None:
    import tempfile

    oldest = time.time() - _UNUSED_DAYS * 86400
    with tempfile.TemporaryDirectory(dir=cache) as bin_folder:
        for entry in [path for path in cache.iterdir() if _ENTRY.fullmatch(path.name)]:
            with contextlib.suppress(OSError):
                if entry.stat().st_mtime < oldest and not _is_in_use(entry):
                    entry.rename(Path(bin_folder, entry.name))


def _is_in_use(entry: Path) -> bool:
    """Looks in variables too, for a process that has loaded nothing yet, such as a script."""
    for process in filter(str.isdecimal, os.listdir("/proc")):
        for name in ("environ", "maps"):
            with contextlib.suppress(OSError):
                if os.fsencode(f"/{entry.name}") in Path("/proc", process, name).read_bytes():
                    return True
    return False


def stable_name(path: str) -> str:
    """Returns what is the same for every build and copy of one shim: its path within a copy."""
    path = re.sub(rf".*/{_COPY}(-[0-9a-f]{{20}})?/", "", path)
    return re.sub(r"(?:.*/)?([^/]+)-[0-9a-f]{20}(?=/|$)", r"\1", path)


def entry_of(path: Path) -> Path | None:
    return next((part for part in (path, *path.parents) if _ENTRY.fullmatch(part.name)), None)


def copy(shims: Sequence[Shim], folder: Path) -> list[Shim]:
    """Copies the shims into the folder, under a name that only equal copies share.

    Returns them at their new paths. What is not in the store stays where it is.
    """
    name = digest([LIBRARY, *(str(shim.path) for shim in shims)])[:20]
    return _moved(shims, _make_copy(shims, folder / f"{_COPY}-{name}"))


def publish(shims: Sequence[Shim], folder: Path) -> list[Shim]:
    """Copies the shims to paths that never change, and that lead to a whole copy at all times."""
    link, draft = folder / _COPY, folder / f".link-{os.getpid()}"
    if link.exists() and not link.is_symlink():
        raise XschedError(f"{link} is in the way: move it, or choose another folder")
    earlier, latest = link.resolve(), _make_copy(shims, folder / f"{_COPY}-{os.urandom(10).hex()}")
    draft.symlink_to(latest.name)
    draft.replace(link)
    if earlier.parent == folder.resolve() and earlier.name != _COPY:
        shutil.rmtree(earlier, ignore_errors=True)
    return _moved(shims, link)


def _make_copy(shims: Sequence[Shim], made: Path) -> Path:
    check_loadable(made.parent)
    entries = sorted({entry for shim in shims if (entry := entry_of(shim.path))})

    def make(draft: Path) -> None:
        shutil.copy(LIBRARY, draft)
        for entry in entries:
            shutil.copytree(entry, draft / stable_name(entry.name), True, NO_SOURCES)
        for path in (draft, *draft.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o755 if path.is_dir() else 0o644)

    if not made.exists():
        fill(made, make)
    return made


def _moved(shims: Sequence[Shim], copy: Path) -> list[Shim]:
    moved = [
        Shim(variable, copy / stable_name(str(path)) if entry_of(path) else path)
        for variable, path in shims
    ]
    return list(check_preloadable(moved))
