"""Reads a description's [implicit] table: the queues that no call of the program's makes."""

from __future__ import annotations

from fnmatch import fnmatchcase

from xsched_autogen._model import Function, Type
from xsched_autogen._names import Names
from xsched_autogen._port import Implicit
from xsched_autogen._table import Table

KEYS = ("null", "context", "context_type", "per_thread", "device", "ends", "independent")


def read_implicit(table: Table, names: Names, variables: dict[str, Type]) -> Implicit:
    """`variables` has `queue`, and `context` if there are contexts."""

    def code(key: str, known: dict[str, Type]) -> str | None:
        return names.expression(table, key, table.text(key), known) if key in table else None

    return Implicit(
        context=code("context", {"queue": variables["queue"]}),
        per_thread=code("per_thread", variables),
        device=names.device(table, variables),
        keeps_order=not table.flag("independent", default=False),
    )


def default_queue(table: Table, names: Names, function: Function, handle: Type) -> str:
    """C for the word of the queue that NULL stands for in this function."""
    nulls = table.table("null")
    for pattern in nulls.names():
        if fnmatchcase(function.name, names.symbol(pattern)):
            code = names.expression(nulls, pattern, nulls.text(pattern), {})
            return f"XS_WORD(({handle})({code}))"
    return "0"
