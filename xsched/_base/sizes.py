"""Amounts of memory, as people write and read them."""

import ctypes
import errno

from xsched._base.errors import XschedError
from xsched._base.settings import library

MEMORY_VARIABLE = "XSCHED_MEMORY"
MAX_BYTES = 2**60
_PREFIXES = "KMGT"


def parse_size(text: str) -> int:
    count = ctypes.c_uint64()
    error = library().xs_parse_size(ascii(text.strip())[1:-1].encode(), ctypes.byref(count))
    if error == errno.ERANGE:
        raise XschedError(f"a size must be 0, or from 1B to {format_size(MAX_BYTES)}, not {text}")
    if error:
        raise XschedError(f"{text[:40]!r} is not a size: give one such as 512MiB or 2GiB")
    return count.value


def parse_cap(text: str) -> int:
    """As on the command line or in a rule, where a small bare number has lost its unit."""
    count = parse_size(text)
    if 0 < count < 2**20 and not text.strip()[-1].isalpha():
        raise XschedError(f"give {text} a unit, such as MiB or GiB")
    return count


def format_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, len(_PREFIXES))
    unit = f"{_PREFIXES[power - 1]}iB" if power else "B"
    return f"{count / 1024**power:.1f}".removesuffix(".0") + unit
