"""What users tell a policy about a queue."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.sizes import MEMORY_VARIABLE, parse_size
from xsched._base.spans import parse_span_s

SWAP_VARIABLE, SWAP_AFTER_VARIABLE = "XSCHED_SWAP", "XSCHED_SWAP_AFTER"
_PERCENTAGES = ("utilization", "limit")
_UNITS_US = {"us": 1, "µs": 1, "ms": 1000, "s": 1_000_000, "min": 60_000_000}


class Hints(NamedTuple):
    """None stands for a hint that nobody gave."""

    priority: int | None = None
    utilization: int | None = None
    timeslice_us: int | None = None
    deadline_us: int | None = None
    laxity_us: int | None = None
    lax_priority: int | None = None
    critical_priority: int | None = None
    k: int | None = None
    limit: int | None = None


class Hint(NamedTuple):
    """A row of native/hints.h."""

    number: int
    constant: str
    flag: str
    variable: str
    lowest: int
    highest: int


def _read_table() -> dict[str, Hint]:
    table = (Path(__file__).parents[1] / "native/include/xsched/shim/hints.h").read_text()
    rows = re.findall(r" HINT\((\w+), (\w+), (\w+), (-?\d+), (\d+)\)", table)
    hints = {}
    for number, (constant, name, word, lowest, highest) in enumerate(rows):
        flag, variable = f"--{word.replace('_', '-')}", f"XSCHED_AUTO_XQUEUE_{word.upper()}"
        hints[name] = Hint(number, constant, flag, variable, int(lowest), int(highest))
    return hints


HINTS = _read_table()
VARIABLES = {name: hint.variable for name, hint in HINTS.items()}
NEVER_PRIORITY = HINTS["priority"].lowest


def check_hint(name: str, value: object) -> int:
    if name not in HINTS:
        raise XschedError(f"no hint is called {name!r}: choose from {', '.join(HINTS)}")
    lowest, highest = HINTS[name].lowest, HINTS[name].highest
    if type(value) is not int or not lowest <= value <= highest:
        allowed = f"a whole number from {lowest} to {highest}"
        raise XschedError(f"{name} must be {allowed}, not {value!r}")
    return value


def check_hints(hints: Mapping[str, object]) -> dict[str, int]:
    return {name: check_hint(name, value) for name, value in hints.items()}


def parse_hint(name: str, text: str) -> int:
    """Durations are microseconds unless they have a unit. A percentage may end in %."""
    try:
        value = int(text.strip().removesuffix("%") if name in _PERCENTAGES else text)
    except ValueError:
        return parse_duration(name, text) if name.endswith("_us") else check_hint(name, text)
    return check_hint(name, value)


def parse_flag(name: str, text: str) -> int:
    """As on the command line or in a rule, where a bare 5 could mean any unit."""
    needs_unit = name.endswith("_us") and text != "0"
    return parse_duration(name, text) if needs_unit else parse_hint(name, text)


def format_hint(name: str, value: int) -> str:
    """Its flag's name and its value, as in "deadline 5ms"."""
    text = f"{value}%" if name in _PERCENTAGES else str(value)
    if name.endswith("_us"):
        unit = next(unit for unit in ("s", "ms", "us") if value % _UNITS_US[unit] == 0)
        text = f"{value // _UNITS_US[unit]}{unit}"
    return f"{HINTS[name].flag.removeprefix('--')} {text}"


def parse_duration(name: str, text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) *([a-zµ]+)", text.strip().lower())
    if not found or found[2] not in _UNITS_US:
        raise XschedError(f"{text!r} is not a duration: give a number with us, ms, s or min")
    value_us = round(float(found[1]) * _UNITS_US[found[2]])
    lowest, highest = HINTS[name].lowest, HINTS[name].highest
    if not lowest <= value_us <= highest:
        allowed = f"from {lowest}us to {highest // 1_000_000}s"
        raise XschedError(f"{name.removesuffix('_us')} must be {allowed}, not {text}")
    return value_us


def only_hints(settings: Mapping[str, int]) -> dict[str, int]:
    return {name: value for name, value in settings.items() if name in HINTS}


def parse_swap_after(text: str) -> int:
    """In milliseconds."""
    return math.ceil(parse_span_s(text) * 1000)


def _parse_switch(text: str) -> bool:
    if text not in ("0", "1"):
        raise XschedError(f"give 1 or 0, not {text[:40]!r}")
    return text == "1"


_READERS: dict[str, tuple[str, Callable[[str], int]]] = {
    **{name: (variable, partial(parse_hint, name)) for name, variable in VARIABLES.items()},
    "memory": (MEMORY_VARIABLE, parse_size),
    "swap": (SWAP_VARIABLE, _parse_switch),
    "swap_after": (SWAP_AFTER_VARIABLE, parse_swap_after),
}


def hints_from(environment: Mapping[str, str]) -> tuple[dict[str, int], list[str]]:
    """The hints and settings of memory in a program's variables, and a complaint for each one
    that is ignored."""
    hints, complaints = {}, []
    for name, (variable, parse) in _READERS.items():
        if text := environment.get(variable):
            try:
                hints[name] = parse(text)
            except XschedError as error:
                complaints.append(f"ignoring {variable}: {error}")
    return hints, complaints
