"""Builds shims on first use, and keeps them in the user's cache under a hash of their inputs."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xsched._errors import XschedError
from xsched._paths import cache_folder

__all__ = ["INCLUDE_FOLDER", "LIBRARY", "cached", "compile_library", "library_paths"]

INCLUDE_FOLDER = Path(__file__).with_name("native")
LIBRARY = INCLUDE_FOLDER / "libxsched.so"


def cached(name: str, inputs: Iterable[Path | str], make: Callable[[Path], None]) -> Path:
    """The folder that `make` filled, calling it only if these inputs have not been seen.

    A Path stands for its content, and a str for itself. Racing callers get one build.
    """
    digest = hashlib.sha256()
    for item in (str(LIBRARY), *_user_flags(), *sorted(INCLUDE_FOLDER.glob("*.h")), *inputs):
        digest.update(item.read_bytes() if isinstance(item, Path) else os.fsencode(item))
        digest.update(b"\0")
    try:
        folder = cache_folder() / f"{name}-{digest.hexdigest()[:20]}"
        if not folder.exists():
            _fill(folder, make)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT):
            raise
        cure = "set XSCHED_CACHE_DIR to a folder that you can write"
        raise XschedError(f"cannot build in the cache: {error.strerror}: {cure}") from None
    return folder


def _fill(folder: Path, make: Callable[[Path], None]) -> None:
    import tempfile

    with (folder.parent / "build.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            make(draft)
            draft.rename(folder)


def library_paths(soname: str) -> Iterator[Path]:
    """Where the dynamic loader would look for a library, in order. Some may not exist."""
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        yield Path(folder, soname)
    cache = Path("/etc/ld.so.cache")
    names = cache.read_bytes() if cache.exists() else b""
    for before in names.split(os.fsencode(f"/{soname}\0"))[:-1]:
        yield Path(os.fsdecode(before.rpartition(b"\0")[2]), soname)


def _user_flags() -> list[str]:
    return shlex.split(os.environ.get("XSCHED_CFLAGS", ""))


def compile_library(output: Path, sources: Iterable[Path], flags: Iterable[str] = ()) -> None:
    """Compile C (or C++, by its suffix) into a shared library that is linked to libxsched."""
    import subprocess

    sources = list(sources)
    is_cxx = any(source.suffix == ".cpp" for source in sources)
    variable, default, package = ("CXX", "c++", "g++") if is_cxx else ("CC", "cc", "gcc")
    compiler = shlex.split(os.environ.get(variable, default))
    command = [*compiler, "-O2", "-Wall", "-Wextra", "-fPIC", "-shared", "-pthread"]
    command += [f"-I{INCLUDE_FOLDER}", "-o", str(output), *map(str, sources), *flags, str(LIBRARY)]
    # $ORIGIN lets a bundle carry its own copy. Our threads outlive a dlclose, hence nodelete.
    command += [f"-Wl,-rpath,$ORIGIN:{LIBRARY.parent}", "-Wl,-z,nodelete", *_user_flags()]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        cure = f"install {package}, or set {variable}"
        raise XschedError(f"the compiler {compiler[0]} is missing: {cure}") from None
    if result.returncode:
        lines = result.stderr.splitlines() or ["the compiler gave no reason"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise XschedError(f"cannot compile {output.name}: {cause}")
