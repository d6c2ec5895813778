"""How `list`, `top` and `metrics` word a row."""

import re
from collections.abc import Mapping
from typing import Any

from xsched._base.sizes import format_size


def command(row: Mapping[str, Any]) -> str:
    """From the name on: `train.py --fast` for `/opt/bin/python -u src/train.py --fast`."""
    name: str = row["name"]
    found = re.search(rf"(?s)(?:^|[/ ])({re.escape(name)}(?: .*)?)\Z", row["command"])
    return found[1] if found else name


def job(row: Mapping[str, Any]) -> str:
    return "-" if row["job"] is None else f"{row['job']}#{row['job_id']}"


def memory(row: Mapping[str, Any]) -> str:
    """Its job's, with the cap if it has one."""
    used, cap = row["job_memory_bytes"] or row["memory_bytes"], row["memory_cap_bytes"]
    return ("-" if used is None else format_size(used)) + (f"/{format_size(cap)}" if cap else "")


def or_dash(value: object, form: str = "{}") -> str:
    return "-" if value is None else form.format(value)
