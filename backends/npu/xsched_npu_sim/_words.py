"""Files of 32-bit words: one in hex on each line, or little-endian binary when named *.bin."""

from __future__ import annotations

import array
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xsched_npu_sim._errors import NpuError

MAX_FILE_BYTES = 1 << 30

Words = NDArray[np.uint32]
FileName = str | os.PathLike[str]


def read_words(file_name: FileName) -> Words:
    path = Path(file_name)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise NpuError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB")
    if path.suffix.lower() == ".bin":
        content = bytearray(path.read_bytes())
        if len(content) % 4:
            raise NpuError(f"{path} has {len(content)} bytes, which is no whole number of words")
        return np.frombuffer(content, np.uint32)
    words = array.array("I")
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                words.append(int(line, 16))
            except (ValueError, OverflowError):
                if line.strip():
                    raise NpuError(
                        f"{path}:{number}: expected one 32-bit word in hex on each line of UTF-8 "
                        f"text, not {line.strip()[:40]!a}"
                    ) from None
    return np.frombuffer(words, np.uint32)


def format_words(words: ArrayLike) -> str:
    digits = np.asarray(words).astype(">u4").tobytes().hex("\n", 4)
    return digits + "\n" if digits else ""
