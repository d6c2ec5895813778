"""Builds shims on first use, and keeps them in the user's cache under a hash of their inputs."""

from __future__ import annotations

import errno
import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import cache_folder
from xsched._base.settings import LIBRARY
from xsched._base.terminal import progress
from xsched._launch import store
from xsched._launch.inputs import depend_on
from xsched._launch.program import run_paths

__all__ = ["INCLUDE_FOLDER", "LIBRARY", "cached", "compile_library", "library_paths"]

INCLUDE_FOLDER = LIBRARY.with_name("include")
library_folder = str(LIBRARY.parent)
"""Where a shim looks for libxsched, unless it is in a copy of the store."""
_OLD_GLIBC = [LIBRARY.parent / "host" / f"old_glibc.{suffix}" for suffix in "hc"]
# By whether the source is C++: the variable that names the compiler, its default, and its package.
_COMPILERS = {False: ("CC", "cc", "gcc"), True: ("CXX", "c++", "g++")}


def cached(name: str, inputs: Iterable[Path | str], make: Callable[[Path], None]) -> Path:
    """The folder that `make` filled, calling it only for new inputs or another compiler.

    A Path stands for its content, and a str for itself. Racing callers get one build. A folder
    that has not been asked for in 30 days is removed, unless a running program depends on it.
    """
    inputs = [*sorted(INCLUDE_FOLDER.rglob("*.h")), *_OLD_GLIBC, *inputs]
    depend_on(*(item for item in inputs if isinstance(item, Path)))
    flags = [flag for flag in _user_flags() if flag != "-Werror"]  # which changes no output
    stem = f"{name}-{store.digest([*flags, *inputs])[:12]}{store.digest([str(LIBRARY)])[:4]}"
    compilers = [_identify(_compiler(is_cxx)) for is_cxx in _COMPILERS]
    entry_name = f"{stem}{store.digest(compilers)[:4]}"
    if store.prebuilt(entry_name).exists():
        return store.prebuilt(entry_name)
    try:
        cache = cache_folder()
        store.check_loadable(cache)
    except (OSError, XschedError) as error:
        raise _unusable_cache(error) from None
    folder = cache / entry_name
    if not compilers[0]:  # as in a container: then any compiler's build is better than none
        folder = next(cache.glob(f"{stem}*"), folder)
    store.note_use(folder)  # before looking, so that it is not evicted in between
    if not folder.exists():
        try:
            store.evict_unused(cache)
            with progress(f"building for {name}, which is done once"):
                store.fill(folder, make)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES, errno.ENOSPC, errno.EDQUOT):
                raise
            raise _unusable_cache(error) from None
    return folder


def _unusable_cache(error: OSError | XschedError) -> XschedError:
    if isinstance(error, XschedError):
        return XschedError(f"{error}: set XSCHED_CACHE_DIR")
    cure = "set XSCHED_CACHE_DIR to a folder that you can write"
    return XschedError(f"cannot build in the cache: {error.strerror}: {cure}")


def _compiler(is_cxx: bool) -> list[str]:
    variable, default, _ = _COMPILERS[is_cxx]
    depend_on(variable)
    return shlex.split(os.environ.get(variable, "")) or [default]


def _identify(compiler: list[str]) -> str:
    """By its files, since asking for its version would slow every start. Empty if it is missing."""
    files = [shutil.which(word) for word in compiler]  # several, as in `ccache gcc`
    depend_on(*(Path(file) for file in files if file))
    found = [os.stat(file) for file in files if file]
    return f"{compiler} {[(item.st_size, item.st_mtime_ns) for item in found]}" if files[0] else ""


def library_paths(soname: str, program: Path | None = None) -> Iterator[Path]:
    """Where the dynamic loader would look for a program's library, in order. Some may not exist."""
    cache = Path("/etc/ld.so.cache")
    depend_on(cache, "LD_LIBRARY_PATH")
    paths, after = run_paths(program, soname) if program else ([], [])
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    paths += [*(Path(folder, soname) for folder in folders), *after]
    names = cache.read_bytes() if cache.exists() else b""
    for entry in names.split(os.fsencode(f"/{soname}\0"))[:-1]:
        paths.append(Path(os.fsdecode(entry.rpartition(b"\0")[2]), soname))
    for path in paths:
        depend_on(path)
        yield path


def _user_flags() -> list[str]:
    return shlex.split(os.environ.get("XSCHED_CFLAGS", ""))


def compile_library(output: Path, sources: Iterable[Path], flags: Iterable[str] = ()) -> None:
    """Compile C (or C++, by its suffix) into a shared library that is linked to libxsched."""
    # Our threads outlive a dlclose, hence nodelete.
    linking = [str(LIBRARY), f"-Wl,-rpath,$ORIGIN/..:{library_folder}", "-Wl,-z,nodelete"]
    compile_alone(output, sources, [*flags, *linking, *_user_flags()])


def compile_alone(output: Path, sources: Iterable[Path], flags: Iterable[str]) -> None:
    """Compiles a shared library with neither libxsched nor the user's flags."""
    import subprocess

    sources = list(sources)
    is_cxx = any(source.suffix == ".cpp" for source in sources)
    compiler, (_, _, package) = _compiler(is_cxx), _COMPILERS[is_cxx]
    command = [*compiler, "-O2", "-Wall", "-Wextra", "-fPIC", "-shared", "-pthread"]
    command += [f"-I{INCLUDE_FOLDER}", "-o", str(output), *map(str, sources), *flags]
    # So that it loads in a container with an older C library. As C, even beside C++.
    command += ["-include", str(_OLD_GLIBC[0]), "-x", "c", str(_OLD_GLIBC[1]), "-x", "none"]
    command += ["-Wl,--no-as-needed", "-l:libpthread.so.0", "-l:libdl.so.2"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise XschedError(f"{compiler[0]} is missing: install {package}") from None
    if result.returncode:
        lines = result.stderr.splitlines() or ["the compiler gave no reason"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise XschedError(f"cannot compile {output.name}: {cause}")
