"""What a program's file says about the libraries that it will load."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

_BYTES_BEFORE_LIBRARY_NAMES = 4 << 20


def _head(program: Path) -> bytes:
    with contextlib.suppress(OSError), program.open("rb") as file:
        return file.read(_BYTES_BEFORE_LIBRARY_NAMES)
    return b""


def _dynamic_texts(program: Path, globs: Sequence[str]) -> dict[str, list[str]]:
    """Reads what it needs and its run paths, unless it mentions no library that fits a glob."""
    head = _head(program)
    mentioned = [name.decode() for name in re.findall(rb"\0(lib[\w.+-]+)(?=\0)", head)]
    if not head.startswith(b"\x7fELF") or not any(fnmatch.filter(mentioned, g) for g in globs):
        return {}  # and so most starts are spared loading the ELF reader
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    texts = {}
    with contextlib.suppress(ELFError), program.open("rb") as file:
        for segment in ELFFile(file).iter_segments("PT_DYNAMIC"):
            for kind in ("needed", "rpath", "runpath"):
                tags = segment.iter_tags(f"DT_{kind.upper()}")  # type: ignore[attr-defined]
                texts[kind] = [getattr(tag, kind) for tag in tags]
    return texts


def links_to(program: Path, globs: Sequence[str]) -> list[str]:
    """Lists the libraries that it is linked to, if any of them may fit one of the globs."""
    return _dynamic_texts(program, globs).get("needed", [])


def run_paths(program: Path, soname: str) -> tuple[list[Path], list[Path]]:
    """Where it has the loader look for the library: before LD_LIBRARY_PATH, and after it."""
    texts = _dynamic_texts(program, [soname])
    origin = str(program.resolve().parent)
    folders = ":".join(texts.get("runpath") or texts.get("rpath", ())).split(":")
    expanded = [re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: origin, item) for item in folders]
    paths = [Path(folder, soname) for folder in expanded if folder]
    return ([], paths) if texts.get("runpath") else (paths, [])


def why_out_of_reach(program: Path) -> str | None:
    """Why the loader will pass over the shims, which it does in silence."""
    if _gains_privileges(program):
        return f"{program} gains privileges, and then loads no shim: put `xsched run` after it"
    if _head(program).startswith(b"\x7fELF\x01"):
        return f"{program} is a 32-bit program, and the shims are 64-bit"
    return None


def has_own_sanitizer_options(program: Path) -> bool:
    """Tells whether its defaults for AddressSanitizer would hide those of attach.c."""
    head = _head(program)
    return b"\0libasan.so" in head and b"\0__asan_default_options\0" in head


def _gains_privileges(program: Path) -> bool:
    status = program.stat()
    if status.st_mode & stat.S_ISUID and status.st_uid != os.getuid():
        return True
    if status.st_mode & stat.S_ISGID and status.st_gid != os.getgid():
        return True
    with contextlib.suppress(OSError):
        return os.getuid() != 0 and bool(os.getxattr(program, "security.capability"))
    return False
