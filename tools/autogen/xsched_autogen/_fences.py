"""Reads a description's [fence] table: the shim's own events, which tell it of a command's end."""

from __future__ import annotations

from xsched_autogen._model import Type
from xsched_autogen._names import Names
from xsched_autogen._port import Fence
from xsched_autogen._table import Table

_REQUIRED = ("create", "record", "destroy")
_WAYS_TO_WAIT = ("wait", "done")


def read_fence(table: Table, names: Names, variables: dict[str, Type]) -> Fence:
    table.allow("type", *_REQUIRED, *_WAYS_TO_WAIT)
    type_ = names.handle_type(table, "type")
    ways = [key for key in _WAYS_TO_WAIT if key in table]
    if len(ways) != 1:
        raise table.error("wait", "give either this, or `done` for the shim to poll")
    variables = variables | {"fence": type_}
    calls = {
        key: names.expression(table, key, table.text(key), variables) for key in (*_REQUIRED, *ways)
    }
    return Fence(type_, calls)
