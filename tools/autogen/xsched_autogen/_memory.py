"""Reads the [memory] table of a port description (see docs/port-memory.md)."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from xsched_autogen._model import WORD, Function, Piece
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import gives_status
from xsched_autogen._table import Table

_POINTED_TO = re.compile(r"\* *(\w+)")


class Place(NamedTuple):
    """Where a call leaves a value, and the condition under which it has."""

    code: str
    exists: str


class Allocate(NamedTuple):
    bytes: str
    handle: Place
    context: str
    device: list[Piece]
    part_of: str
    span: str
    status: str | None
    exhausted: str | None
    device_bytes: str | None
    template: str = "allocate"


class Retain(NamedTuple):
    handle: str
    context: str
    when: str
    template: str = "retain"


class Free(NamedTuple):
    handle: str
    context: str
    length: str | None
    """With one, `handle` is over `i`."""
    span: str | None
    when: str
    template: str = "free"


class Size(NamedTuple):
    total: Place | None
    free: Place | None
    when: str
    context: str
    device: list[Piece]
    template: str = "size"


class Swap(NamedTuple):
    """The driver's two calls, as expressions that give a status."""

    move_out: str
    move_in: str
    no_room: str
    unless: str | None
    needed_by: frozenset[str]
    stays_after: dict[str, str]
    """For each function after which the process must not move, the reason."""


MemoryUse = Allocate | Retain | Free | Size


def read_memory(top: Table, names: Names, ok: str) -> dict[str, MemoryUse]:
    """What each function does to memory. That is apart from its role, which it may have too."""
    readers: dict[str, Callable[[_Entry], MemoryUse]]
    readers = {"allocate": _allocate, "retain": _retain, "free": _free, "size": _size}
    memory = top.table("memory").allow("exhausted", "device", "device_bytes", "swap", *readers)
    uses: dict[str, MemoryUse] = {}
    for kind, read in readers.items():
        for table, function in names.described(memory.table(kind)):
            if other := uses.get(function.name):
                raise table.error("", f"{function.name} is already under memory.{other.template}")
            uses[function.name] = read(_Entry(memory, table, function, names, ok))
    if "memory" in top and not (memory.table("allocate").names() and memory.table("free").names()):
        cure = "name the functions that allocate and free, as allocate.NAME and free.NAME"
        raise top.error("memory", cure)
    return uses


def read_swap(top: Table, names: Names) -> Swap | None:
    memory = top.table("memory")
    if "swap" not in memory:
        return None
    if "dispatch" in top:
        raise memory.error("swap", "a layer moves its memory by hand: see xsched/shim/swap.h")
    table = memory.table("swap").allow("out", "in", "unless", "needed_by", "stays_after")
    variables = {"device": WORD}

    def call(key: str) -> str:
        text = table.text(key).strip()
        if text.isidentifier():
            function = names.function(table, key, text)
            if function.parameters or not gives_status(function):
                raise table.error(
                    key, f"write the call out, so that it gives a status: {text}(...)"
                )
            text += "()"
        return names.expression(table, key, text, variables)

    needed_by = frozenset(function.name for function in names.matching(table, "needed_by"))
    no_room = names.expression(memory, "exhausted", memory.text("exhausted"), {})
    unless = None
    if "unless" in table:
        unless = names.expression(table, "unless", table.text("unless"), variables)
    reasons = table.table("stays_after")
    stays_after = {function.name: reasons.text(key) for key, function in names.keyed(reasons)}
    return Swap(call("out"), call("in"), no_room, unless, needed_by, stays_after)


class _Entry:
    """One function's table."""

    def __init__(
        self, memory: Table, table: Table, function: Function, names: Names, ok: str
    ) -> None:
        self.table = table
        self.function = function
        self.names = names
        self.succeeded = f"xs_result == ({ok})" if gives_status(function) else "true"
        self._memory = memory
        self._variables = variables_of(function)

    def _with(self, key: str) -> Table:
        """This table, or [memory] if only that has the key."""
        return self._memory if key in self._memory and key not in self.table else self.table

    def code(self, key: str, *counters: str) -> str:
        table, variables = self._with(key), dict.fromkeys(counters, WORD) | self._variables
        return self.names.expression(table, key, table.text(key), variables)

    def inherited(self, key: str) -> str | None:
        return self.code(key) if key in self._with(key) else None

    def optional(self, key: str) -> str | None:
        return self.code(key) if key in self.table else None

    def word(self, key: str, *counters: str) -> str:
        return f"XS_WORD({self.code(key, *counters)})" if key in self.table else "XS_ANY"

    def device(self) -> list[Piece]:
        return self.names.device(self._with("device"), self._variables)

    def pointer(self, key: str, name: str) -> str:
        target = self.names.parameter(self.table, key, self.function, name).target
        if not target or target.is_const or target.kind in ("void", "function"):
            raise self.table.error(key, f"{self.function.name} cannot leave a value in {name}")
        return name

    def place(self, key: str) -> Place | None:
        if key not in self.table:
            return None
        found = _POINTED_TO.fullmatch(self.table.text(key))
        return Place(self.code(key), self.pointer(key, found[1]) if found else "true")


def _allocate(entry: _Entry) -> Allocate:
    table, function = entry.table, entry.function
    keys = ("bytes", "handle", "device", "context", "part_of", "span", "exhausted", "status")
    table.allow(*keys, "device_bytes")
    kind, text = function.returns.kind, table.text("handle")
    if "span" in table and kind == "integer":
        handle = Place(entry.code("handle"), entry.succeeded)
    elif text == "result" and kind in ("pointer", "integer"):
        handle = Place("xs_result", "xs_result" if kind == "pointer" else "(int64_t)xs_result >= 0")
    elif (found := _POINTED_TO.fullmatch(text)) and kind == "integer":
        pointer = entry.pointer("handle", found[1])
        handle = Place(f"*{pointer}", f"{pointer} && {entry.succeeded}")
    else:
        cure = 'say handle = "*NAME" for an argument that it fills, or handle = "result"'
        raise table.error("handle", f"{function.name} leaves no handle there: {cure}")
    status = entry.pointer("status", table.text("status")) if "status" in table else None
    return Allocate(
        bytes=entry.code("bytes"),
        handle=handle,
        context=entry.word("context"),
        device=entry.device(),
        part_of=entry.word("part_of"),
        span=entry.optional("span") or "0",
        status=status,
        exhausted=entry.code("exhausted") if status or kind == "integer" else None,
        device_bytes=entry.inherited("device_bytes"),
    )


def _retain(entry: _Entry) -> Retain:
    entry.table.allow("handle", "context").text("handle")
    return Retain(entry.word("handle"), entry.word("context"), entry.succeeded)


def _free(entry: _Entry) -> Free:
    table = entry.table.allow("handle", "context", "count", "span")
    if "handle" not in table and "context" not in table:
        raise table.error("handle", "give the handle, or a context to free all that it has")
    if "span" in table and ("count" in table or "handle" not in table):
        raise table.error("span", "it goes with one handle, which is the first address")
    handle = entry.word("handle", *(["i"] if "count" in table else []))
    count, span = entry.optional("count"), entry.optional("span")
    return Free(handle, entry.word("context"), count, span, entry.succeeded)


def _size(entry: _Entry) -> Size:
    table = entry.table.allow("total", "free", "when", "device", "context")
    total, free = entry.place("total"), entry.place("free")
    if not total and not free:
        raise table.error("total", "say where it leaves the total, the free bytes, or both")
    when = f"{entry.succeeded} && ({entry.optional('when') or 'true'})"
    return Size(total, free, when, entry.word("context"), entry.device() if free else [])
