"""Lengths of time from seconds to years, as people write and read them."""

import re

from xsched._base.errors import XschedError

_DAY_S = 86400
_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": _DAY_S, "w": 7 * _DAY_S, "y": 365 * _DAY_S}


def parse_span_s(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?) *([a-z]+)", text.strip().lower())
    if not found or found[2] not in _UNITS_S or not float(found[1]):
        cure = "give a number above 0 with s, min, h, d, w or y"
        raise XschedError(f"{text[:40]!r} is not a length of time: {cure}")
    return float(found[1]) * _UNITS_S[found[2]]


def format_span(span_us: int) -> str:
    if span_us < 59_995_000:
        return f"{span_us / 1e6:.2f}s"
    minutes, seconds = divmod(round(span_us / 1e6), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"
