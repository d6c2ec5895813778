"""Reads what a description says of one call's work: its kind, its size, and conditions on it."""

from __future__ import annotations

import re

from xsched_autogen._model import WORD, Function, Piece
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import Call
from xsched_autogen._table import Table

CALL_KEYS = ("kind", "units", "pass", "device", "queue")


def number(table: Table, key: str, function: Function, names: Names, text: str) -> str:
    """An expression over the arguments, which is 0 if a pointer that it follows is NULL."""
    code = expression(table, key, function, names, text)
    pointers = [item.name for item in function.parameters if item.type.target]
    followed = [p for p in pointers if re.search(rf"\b{p} ?(->|\[)|[*(] ?{p}\b", code)]
    guard = " && ".join(followed)
    return f"({guard} ? (uint64_t)({code}) : 0)" if guard else f"(uint64_t)({code})"


def expression(table: Table, key: str, function: Function, names: Names, text: str = "") -> str:
    variables = {"name": WORD} | variables_of(function)
    return names.expression(table, key, text or table.text(key), variables)


def read_pass(table: Table, function: Function, names: Names) -> str | None:
    return expression(table, "pass", function, names) if "pass" in table else None


def read_work(table: Table, function: Function, names: Names) -> tuple[list[Piece], str]:
    """The parts of its key, and its units."""
    kind = []
    for text in table.texts("kind"):
        target = variables_of(function).get(text, WORD).target
        if target and target.pattern == "const char @":
            kind.append(Piece(text, is_text=True))
        else:
            kind.append(Piece(number(table, "kind", function, names, text), is_text=False))
    # A list has alternatives, for functions that differ in their arguments.
    *others, last = table.texts("units") or ["1"]
    lacking = names.arguments - set(function.names) if others else set()
    units = next((text for text in others if not lacking & set(re.findall(r"\w+", text))), last)
    return kind, number(table, "units", function, names, units)


def read_call(table: Table, function: Function, names: Names) -> Call:
    """A call that runs to completion, as if it named no queue."""
    table.allow(*CALL_KEYS)
    device = names.device(table, variables_of(function))
    return Call(*read_work(table, function, names), read_pass(table, function, names), device)
