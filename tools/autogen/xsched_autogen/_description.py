"""Reads a port description (see docs/port-description.md), and checks it against the header."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from xsched_autogen import _layers
from xsched_autogen._gates import GateReader
from xsched_autogen._lookups import read_lookups
from xsched_autogen._memory import read_memory, read_swap
from xsched_autogen._model import WORD, Function, Header
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import Around, Port, Role
from xsched_autogen._queues import QueueReader
from xsched_autogen._table import Table, nearest
from xsched_autogen._work import read_call

VERSION = "1"
_GENERAL = (
    "version",
    "ok",
    "include",
    "table",
    "keep_errno",
    "around",
    "lookup",
    "function_tables",
    "bypassed_by",
    "memory",
)
_REPLAYING = ("queue", "launch", "wait", "context", "drain", "ignore", "implicit", "fence")
_GATING = ("queue", "gate", "enqueue", "drain")


def load(path: Path) -> Table:
    top = Table.load(path)
    if top.text("version", "0") != VERSION:
        raise top.error("version", f"this xsched reads descriptions that say version = {VERSION}")
    if "dispatch" in top:
        return top.allow("version", "include", "around", "memory", *_layers.KEYS)
    return top.allow(
        *_GENERAL, *(_GATING if "gate" in top or "enqueue" in top else (*_REPLAYING, "call"))
    )


def table_members(top: Table, header: Header) -> list[str]:
    """The functions that a loader hands its layers in a struct, if the description names one."""
    if "table" not in top:
        return []
    name = top.text("table")
    if name not in header.structs:
        raise top.error("table", f"the header has no struct {name}{nearest(name, header.structs)}")
    return [member.name for member in header.structs[name]]


def read_port(top: Table, folder: Path, header: Header, wrapped: Collection[str]) -> Port:
    includes = [folder / name for name in top.texts("include")]
    for include in includes:
        if not re.fullmatch(r'[^"\0\n]+', str(include)) or not include.is_file():
            raise top.error("include", f"{include} is not a file")
    words = re.findall(r"\w+", " ".join(item.read_text(errors="replace") for item in includes))
    names = Names(header, wrapped, words)
    ok = names.expression(top, "ok", top.text("ok", "0"), {})

    roles: dict[str, Role] = {}
    queues = gates = dispatch = None
    if "dispatch" in top:
        dispatch, roles = _layers.read_layer(top, names)
    elif "gate" in top or "enqueue" in top:
        reader = GateReader(top, names, ok)
        queues, roles = reader.read(wrapped)
        gates = reader.gates()
    elif any(key in top for key in _REPLAYING):
        queues, roles = QueueReader(top, names, ok).read(wrapped)
    else:
        for table, function in names.described(top.table("call")):
            if "queue" in table:
                raise table.error("queue", "the description has no [queue] table")
            roles[function.name] = read_call(table, function, names)
    lookups, versions = read_lookups(top, names)
    roles |= lookups
    for table in top.tables("around"):
        for function in names.matching(table.allow("functions", "before", "after"), "functions"):
            if function.name not in roles:
                roles[function.name] = _around(table, function, names)
    memory = read_memory(top, names, ok)
    roles = dict.fromkeys(memory, Around(None, None, keeps_call=False)) | roles
    struct = top.text("table") if "table" in top else None
    keep_errno = top.flag("keep_errno", default=False)
    port = Port(ok, includes, queues, roles, gates, struct, keep_errno, dispatch, versions, memory)
    return port._replace(swap=read_swap(top, names))


def _around(table: Table, function: Function, names: Names) -> Around:
    variables = {"name": WORD} | variables_of(function)
    before = after = None
    if "before" in table:
        before = names.expression(table, "before", table.text("before"), variables)
        variables = {"call": WORD} | variables
    if "after" in table:
        variables = {"result": function.returns} | variables
        after = names.expression(table, "after", table.text("after"), variables)
    keeps_call = bool(before and after and re.search(r"\bcall\b", after))
    return Around(before, after, keeps_call and "call" not in function.names)
