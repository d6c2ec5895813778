"""Measures kernels in a decoded trace, from each INSTR_EVENT_0 to the INSTR_EVENT_1 after it."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

from xsched_npu_sim._words import FileName

__all__ = ["get_cycles", "get_cycles_summary", "pack4bytes", "print_cycles_summary"]


def pack4bytes(b3: int, b2: int, b1: int, b0: int) -> int:
    return int.from_bytes(bytes(int(byte) & 0xFF for byte in (b3, b2, b1, b0)))


def get_cycles_summary(trace_path: FileName) -> list[list[Any]]:
    """Return a list for each unit: its name, and then the cycles of each call."""
    units: dict[int, list[Any]] = {}
    begun: dict[int, int] = {}
    for record in json.loads(Path(trace_path).read_bytes()):
        unit, mark = record["pid"], (record["name"], record["ph"])
        if mark == ("process_name", "M"):
            units[unit] = [record["args"]["name"]]
        elif mark == ("INSTR_EVENT_0", "B"):
            begun.setdefault(unit, record["ts"])
        elif mark == ("INSTR_EVENT_1", "B") and unit in begun:
            units[unit].append(record["ts"] - begun.pop(unit))
    return list(units.values())


def get_cycles(trace_path: FileName) -> float:
    """Return the cycles of the first call, or infinity if the trace has none."""
    return next((unit[1] for unit in get_cycles_summary(trace_path) if unit[1:]), math.inf)


def print_cycles_summary(trace_path: FileName) -> None:
    for name, *calls in get_cycles_summary(trace_path):
        print(f"{name}: {len(calls)} calls of kernels")
        if calls:
            mean = sum(calls) / len(calls)
            print(
                f"  cycles: first {calls[0]}, least {min(calls)}, mean {mean:g}, most {max(calls)}"
            )
