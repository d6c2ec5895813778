"""Amounts of memory, as people write and read them."""

import re
from fractions import Fraction

from xsched._base.errors import XschedError

MEMORY_VARIABLE = "XSCHED_MEMORY"
MAX_BYTES = 2**60
_PREFIXES = "KMGT"


def parse_size(text: str) -> int:
    """Agrees with the native client, which reads the variable itself when it has no server."""
    pattern = r"([0-9]{1,19}(?:\.[0-9]{0,19})?|\.[0-9]{1,19}) *(?:B|([KMGT])(B|IB)?)?"
    found = re.fullmatch(pattern, text.strip().upper())
    if not found:
        raise XschedError(f"{text[:40]!r} is not a size: give one such as 512MiB or 2GiB")
    power = _PREFIXES.index(found[2]) + 1 if found[2] else 0
    exact = Fraction(found[1]) * (1000 if found[3] == "B" else 1024) ** power
    if exact > MAX_BYTES or 0 < exact < 1:
        raise XschedError(f"a size must be 0, or from 1B to {format_size(MAX_BYTES)}, not {text}")
    return int(exact)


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
