"""How `list`, `top` and `metrics` word a row."""

import re
from collections.abc import Mapping
from typing import Any

from xsched._base.sizes import format_size
from xsched._base.spans import format_span


def command(row: Mapping[str, Any]) -> str:
    """From the name on: `train.py --fast` for `/opt/bin/python -u src/train.py --fast`."""
    name: str = row["name"]
    found = re.search(rf"(?s)(?:^|[/ ])({re.escape(name)}(?: .*)?)\Z", row["command"])
    return found[1] if found else name


def job(row: Mapping[str, Any]) -> str:
    return "-" if row["job"] is None else f"{row['job']}#{row['job_id']}"


def memory(row: Mapping[str, Any]) -> str:
    """Its job's, with the cap if it has one, and how much of it is swapped out."""
    used, cap = row["job_memory_bytes"] or row["memory_bytes"], row["memory_cap_bytes"]
    text = ("-" if used is None else format_size(used)) + (f"/{format_size(cap)}" if cap else "")
    return f"{text} ({format_size(out)} out)" if (out := row.get("job_swapped_bytes")) else text


def staying(row: Mapping[str, Any]) -> list[str]:
    """What cannot be swapped."""
    return [f"{format_size(count)} stays: {why}" for why, count in row["staying_bytes"].items()]


def swapping(row: Mapping[str, Any]) -> list[str]:
    """What swapping has cost the process, and what has kept its memory in place."""
    moves = [
        f"{format_size(row[f'swapped_{way}_bytes'])} {way} "
        f"({format_span(row[f'swapping_{way}_us'])})"
        for way in ("out", "in")
        if row[f"swaps_{way}"]
    ]
    count = row["swaps_out"] + row["swaps_in"]
    cost = [f"{count} move{'s' * (count > 1)}: {', '.join(moves)}"] if count else []
    failure = [f"it could not move: {row['swap_failure']}"] if row["swap_failure"] else []
    return [*cost, *staying(row), *failure]


def or_dash(value: object, form: str = "{}") -> str:
    return "-" if value is None else form.format(value)
