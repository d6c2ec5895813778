"""Files of 32-bit words: one in hex on each line, or little-endian binary when named *.bin."""

from __future__ import annotations

import array
import functools
import os
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import safer
from numpy.typing import ArrayLike, NDArray

from xsched_npu_sim._errors import NpuError

MAX_TRACE_WORDS = 1 << 27
MAX_LINE_CHARACTERS = 256

Words = NDArray[np.uint32]
FileName = str | os.PathLike[str]


def read_at_most(path: Path, limit: int) -> bytes:
    """Counts what it reads, since a pipe has no size."""
    with path.open("rb") as file:
        too_large = os.fstat(file.fileno()).st_size > limit
        content = b"" if too_large else file.read(limit + 1)
    if too_large or len(content) > limit:
        raise NpuError(f"{path} is larger than {limit >> 20} MiB")
    return content


def replacing(path: Path, mode: str) -> IO[Any]:
    """A file that takes the path's place once it is whole, unless that is a pipe or a terminal."""
    target = path.resolve()
    is_plain = path.is_file() or not path.exists()
    if is_plain and not target.parent.is_dir():
        raise NpuError(f"there is no folder {target.parent}")
    draft = f"{target}.{os.getpid()}"
    return cast("IO[Any]", safer.open(path, mode, temp_file=draft, enabled=is_plain))


def read_words(file_name: FileName, max_words: int) -> Words:
    path = Path(file_name)
    if path.suffix.lower() == ".bin":
        content = bytearray(read_at_most(path, 4 * max_words))
        if len(content) % 4:
            raise NpuError(f"{path} has {len(content)} bytes, which is no whole number of words")
        return np.frombuffer(content, np.uint32)
    if path.stat().st_size > max_words * len("0x12345678\r\n"):
        raise NpuError(f"{path} is larger than {max_words:,} lines of one word each")
    words = array.array("I")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = iter(functools.partial(file.readline, MAX_LINE_CHARACTERS), "")
        for number, line in enumerate(lines, 1):
            if number > max_words:
                raise NpuError(f"{path} has more than {max_words:,} lines")
            try:
                words.append(int(line, 16))
            except (ValueError, OverflowError):
                if line.strip():
                    raise NpuError(
                        f"{path}:{number}: expected one 32-bit word in hex on each line of UTF-8 "
                        f"text, not {line.strip()[:40]!a}"
                    ) from None
            if len(line) == MAX_LINE_CHARACTERS:
                raise NpuError(f"{path}:{number}: the line is too long for one word")
    return np.frombuffer(words, np.uint32)


def pack_words(words: ArrayLike) -> bytes:
    return np.asarray(words).astype("<u4").tobytes()


def format_words(words: ArrayLike) -> str:
    digits = np.asarray(words).astype(">u4").tobytes().hex("\n", 4)
    return digits + "\n" if digits else ""
