"""Reads the description of a layer whose objects each have their own table of functions."""

from __future__ import annotations

from xsched_autogen._copies import plan_copies
from xsched_autogen._model import WORD, Function, Type
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import Dispatch, Handled, Record, Role
from xsched_autogen._table import Table

KEYS = ("dispatch", "handled", "tape", "record")
_POINTER = Type("void *@", "pointer")


def read_layer(top: Table, names: Names) -> tuple[Dispatch, dict[str, Role]]:
    roles: dict[str, Role] = {item.name: Handled() for item in names.matching(top, "handled")}
    tape = top.table("tape").allow("of", "allocate", "null")
    for table in top.tables("record"):
        table.allow("functions", "copy", "keep", "before", "after")
        for function in names.matching(table, "functions"):
            if function.name not in roles:
                roles[function.name] = _record(table, tape, function, names)
    allocate = None
    if "record" in top:
        variables = {"tape": _POINTER, "size": WORD}
        allocate = names.expression(tape, "allocate", tape.text("allocate"), variables)
    finder = names.expression(top, "dispatch", top.text("dispatch"), {"object": _POINTER})
    return Dispatch(finder, allocate), roles


def _record(table: Table, tape: Table, function: Function, names: Names) -> Record:
    if function.returns.kind != "void" or not function.parameters:
        why = "only a call that takes its target first, and returns nothing, can be recorded"
        raise table.error("functions", f"{function.name}: {why}")
    variables = {"name": WORD} | variables_of(function)
    before = None
    if "before" in table:
        before = names.expression(table, "before", table.text("before"), variables)
    return Record(
        tape=names.expression(tape, "of", tape.text("of"), variables),
        copies=plan_copies(table, function, names, function.names[:1], tape.texts("null")),
        before=before,
        after=names.expression(table, "after", table.text("after"), {"record": WORD} | variables),
    )
