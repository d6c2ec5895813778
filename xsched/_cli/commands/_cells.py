"""How `list`, `top` and `metrics` word a row. One from an older server lacks the newer keys."""

import re
from collections.abc import Mapping
from typing import Any

from xsched._base.sizes import format_size


def program_name(row: Mapping[str, Any]) -> str:
    return str(row.get("name") or row["command"].split(" ")[0].rpartition("/")[2])


def command(row: Mapping[str, Any]) -> str:
    """From the name on: `train.py --fast` for `/opt/bin/python -u src/train.py --fast`."""
    name = program_name(row)
    found = re.search(rf"(?s)(?:^|[/ ])({re.escape(name)}(?: .*)?)\Z", row["command"])
    return found[1] if found else name


def memory(row: Mapping[str, Any]) -> str:
    """With its cap, if it has one."""
    used, cap = row.get("memory_bytes"), row.get("memory_cap_bytes")
    return ("-" if used is None else format_size(used)) + (f"/{format_size(cap)}" if cap else "")


def or_dash(value: object, form: str = "{}") -> str:
    return "-" if value is None else form.format(value)


def hidden_note(count: int) -> str:
    return f"only root can tell whether other users' processes ({count}) use a device unscheduled"
