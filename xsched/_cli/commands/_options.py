"""Options that several commands take."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from xsched._base.errors import XschedError
from xsched._base.sizes import MEMORY_VARIABLE, parse_cap
from xsched._queues.hints import (
    HINTS,
    SWAP_AFTER_VARIABLE,
    SWAP_VARIABLE,
    VARIABLES,
    parse_flag,
    parse_swap_after,
)

_Value = TypeVar("_Value")
_HELP = {
    "priority": (
        "N",
        "-255 to 255; larger wins; below 0 it yields to every program; -256 never runs",
    ),
    "utilization": ("PERCENT", "its share of the device, 0 to 100"),
    "limit": ("PERCENT", "the most of the device's time that it may use, even when that is idle"),
    "timeslice_us": ("TIME", "the round in which sharers take turns, such as 40ms"),
    "deadline_us": ("TIME", "for KEDF: counted from when a queue becomes ready"),
    "k": ("K", "for KEDF: how many queues run at once, default 1"),
    "laxity_us": ("TIME", "for LAX: how long a queue is ready before it is critical"),
    "lax_priority": ("N", "for LAX: until then; default its priority"),
    "critical_priority": ("N", "for LAX: from then on; default 255"),
}


def option_type(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    def convert(text: str) -> _Value:
        try:
            return parse(text)
        except XschedError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def hint_type(name: str) -> Callable[[str], int]:
    return option_type(lambda text: parse_flag(name, text))


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= 1e6:
        raise argparse.ArgumentTypeError(f"give a number above 0, up to a million, not {text!r}")
    return value


def add_hint_options(parser: argparse.ArgumentParser) -> None:
    """Help shows a parser's own options first, so those of rarer policies go into a group."""
    rare = parser.add_argument_group("hints for the policies KEDF and LAX")
    for name, hint in HINTS.items():
        metavar, text = _HELP[name]
        flags = ["-p", hint.flag] if name == "priority" else [hint.flag]
        add = (rare if text.startswith(("for KEDF", "for LAX")) else parser).add_argument
        add(*flags, dest=name, type=hint_type(name), metavar=metavar, help=text)
    cap = "the most that the job may allocate on each device, such as 2GiB; 0 for no cap"
    parser.add_argument("--memory", type=option_type(parse_cap), metavar="SIZE", help=cap)


def hints_of(options: argparse.Namespace) -> dict[str, int]:
    return {name: value for name in HINTS if (value := getattr(options, name)) is not None}


def _add_platform_option(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--platform", action="append", default=[], metavar="NAME", help="only this API; repeatable")


def add_container_options(parser: argparse.ArgumentParser) -> None:
    _add_platform_option(parser)
    where = "where the shims are copied to, and mounted; for root, /var/lib/xsched-shims"
    parser.add_argument("--shims", type=Path, metavar="DIR", help=where)


def add_program_options(parser: argparse.ArgumentParser) -> None:
    add_hint_options(parser)
    add = parser.add_argument
    swap = "let its device memory move to the host when another job needs the room"
    add("--swap", action=argparse.BooleanOptionalAction, help=swap)
    after = "the same, and move it whenever the job has been idle for so long, such as 5min"
    add("--swap-after", type=option_type(parse_swap_after), metavar="TIME", help=after)
    add("--level", type=int, choices=(1, 2, 3), help="how deeply the program may be preempted")
    _add_platform_option(parser)
    add("--verbose", action="store_true", help="say on stderr which queues are taken over")
    add("--trace-calls", action="store_true", help="print each driver call's name on stderr")


def program_variables(options: argparse.Namespace) -> dict[str, str]:
    swap = True if options.swap is None and options.swap_after else options.swap
    settings = {
        **{VARIABLES[name]: value for name, value in hints_of(options).items()},
        MEMORY_VARIABLE: options.memory,
        SWAP_VARIABLE: None if swap is None else int(swap),
        SWAP_AFTER_VARIABLE: options.swap_after and f"{options.swap_after / 1000}s",
        "XSCHED_AUTO_XQUEUE_LEVEL": options.level,
        "XSCHED_VERBOSE": 1 if options.verbose else None,
        "XSCHED_TRACE_CALLS": 1 if options.trace_calls else None,
    }
    return {name: str(value) for name, value in settings.items() if value is not None}
