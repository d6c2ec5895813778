"""What users tell a policy about a queue."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from xsched._errors import XschedError

NEVER_PRIORITY = -256
_HOUR_US = 3_600_000_000
_UNITS_US = {"us": 1, "µs": 1, "ms": 1000, "s": 1_000_000, "min": 60_000_000}


class Hints(NamedTuple):
    """None stands for a hint that nobody gave."""

    # In the order of XsHint, in native/engine.h.
    priority: int | None = None
    utilization: int | None = None
    timeslice_us: int | None = None
    deadline_us: int | None = None
    laxity_us: int | None = None
    lax_priority: int | None = None
    critical_priority: int | None = None
    k: int | None = None


_RANGES = {
    "priority": (NEVER_PRIORITY, 255),
    "utilization": (0, 100),
    "timeslice_us": (100, 10_000_000),
    "deadline_us": (0, _HOUR_US),
    "laxity_us": (0, _HOUR_US),
    "lax_priority": (-255, 255),
    "critical_priority": (-255, 255),
    "k": (1, 4096),
}

VARIABLES = {
    "priority": "XSCHED_AUTO_XQUEUE_PRIORITY",
    "utilization": "XSCHED_AUTO_XQUEUE_UTILIZATION",
    "timeslice_us": "XSCHED_AUTO_XQUEUE_TIMESLICE",
    "deadline_us": "XSCHED_AUTO_XQUEUE_DEADLINE",
    "laxity_us": "XSCHED_AUTO_XQUEUE_LAXITY",
    "lax_priority": "XSCHED_AUTO_XQUEUE_LAX_PRIORITY",
    "critical_priority": "XSCHED_AUTO_XQUEUE_CRITICAL_PRIORITY",
    "k": "XSCHED_AUTO_XQUEUE_KDEADLINE",
}


def check_hint(name: str, value: object) -> int:
    if name not in _RANGES:
        raise XschedError(f"no hint is called {name!r}: choose from {', '.join(_RANGES)}")
    lowest, highest = _RANGES[name]
    if type(value) is not int or not lowest <= value <= highest:
        allowed = f"a whole number from {lowest} to {highest}"
        raise XschedError(f"{name} must be {allowed}, not {value!r}")
    return value


def check_hints(hints: Mapping[str, object]) -> dict[str, int]:
    return {name: check_hint(name, value) for name, value in hints.items()}


def parse_hint(name: str, text: str) -> int:
    """Durations are microseconds unless they have a unit. A utilization may end in %."""
    try:
        value = int(text.strip().removesuffix("%") if name == "utilization" else text)
    except ValueError:
        return parse_duration(name, text) if name.endswith("_us") else check_hint(name, text)
    return check_hint(name, value)


def parse_duration(name: str, text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) *([a-zµ]+)", text.strip().lower())
    if not found or found[2] not in _UNITS_US:
        raise XschedError(f"{text!r} is not a duration: give a number with us, ms, s or min")
    value_us = round(float(found[1]) * _UNITS_US[found[2]])
    lowest, highest = _RANGES[name]
    if not lowest <= value_us <= highest:
        allowed = f"from {lowest}us to {highest // 1_000_000}s"
        raise XschedError(f"{name.removesuffix('_us')} must be {allowed}, not {text}")
    return value_us


def hints_from(environment: Mapping[str, str]) -> tuple[dict[str, int], list[str]]:
    """The hints in a program's variables, and a complaint for each one that was ignored."""
    hints, complaints = {}, []
    for name, variable in VARIABLES.items():
        if text := environment.get(variable):
            try:
                hints[name] = parse_hint(name, text)
            except XschedError as error:
                complaints.append(f"ignoring {variable}: {error}")
    return hints, complaints
