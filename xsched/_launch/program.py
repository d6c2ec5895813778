"""What a program's file says about the libraries that it will load."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from xsched._plugins.platform import Shim

_BYTES_BEFORE_LIBRARY_NAMES = 4 << 20


def _head(program: Path) -> bytes:
    with contextlib.suppress(OSError), program.open("rb") as file:
        return file.read(_BYTES_BEFORE_LIBRARY_NAMES)
    return b""


def run_paths(program: Path, soname: str) -> tuple[list[Path], list[Path]]:
    """Where it has the loader look for the library: before LD_LIBRARY_PATH, and after it."""
    head = _head(program)
    if not head.startswith(b"\x7fELF") or os.fsencode(soname) not in head:
        return [], []  # and so most starts are spared loading the ELF reader
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    texts = {}
    with contextlib.suppress(ELFError), program.open("rb") as file:
        for segment in ELFFile(file).iter_segments("PT_DYNAMIC"):
            for kind in ("rpath", "runpath"):
                for tag in segment.iter_tags(f"DT_{kind.upper()}"):  # type: ignore[attr-defined]
                    texts[kind] = getattr(tag, kind)
    origin = str(program.resolve().parent)
    folders = (texts.get("runpath") or texts.get("rpath", "")).split(":")
    expanded = [re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: origin, item) for item in folders]
    paths = [Path(folder, soname) for folder in expanded if folder]
    return ([], paths) if "runpath" in texts else (paths, [])


def why_out_of_reach(program: Path, shims: Sequence[Shim]) -> str | None:
    """Why the loader will pass over a shim, which it does in silence."""
    if _gains_privileges(program):
        return f"{program} gains privileges, and then loads no shim: put `xsched run` after it"
    if _head(program).startswith(b"\x7fELF\x01"):
        return f"{program} is a 32-bit program, and the shims are 64-bit"
    preloaded = {path.parent for variable, path in shims if variable == "LD_PRELOAD"}
    for variable, folder in shims:
        if variable == "LD_LIBRARY_PATH" and folder not in preloaded:
            for library in folder.glob("*.so*"):
                if any(path.exists() for path in run_paths(program, library.name)[0]):
                    cure = "link it with -Wl,--enable-new-dtags, or try --platform"
                    return f"{program} finds {library.name} by DT_RPATH, before the shim: {cure}"
    return None


def _gains_privileges(program: Path) -> bool:
    status = program.stat()
    if status.st_mode & stat.S_ISUID and status.st_uid != os.getuid():
        return True
    if status.st_mode & stat.S_ISGID and status.st_gid != os.getgid():
        return True
    with contextlib.suppress(OSError):
        return os.getuid() != 0 and bool(os.getxattr(program, "security.capability"))
    return False
