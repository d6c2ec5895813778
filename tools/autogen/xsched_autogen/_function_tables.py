"""Function tables: structs of pointers that a driver hands out, in place of exporting them."""

from __future__ import annotations

from typing import NamedTuple

from xsched_autogen._model import Function, Header, Type
from xsched_autogen._table import Table, nearest


class FunctionTable(NamedTuple):
    name: str
    type: Type
    functions: dict[str, Function]
    """By member. The function in the member Run of the table OrtApi is named OrtApi_Run."""


class Handover(NamedTuple):
    """Where a function leaves a table."""

    table: str
    place: str
    """A parameter, or "xs_result"."""
    is_filled: bool
    """The table is the caller's own, and the driver fills it in."""


def _name_of(type_: Type) -> str:
    return str(type_).split()[-1]


def _pointed_at(function: Function) -> list[Type]:
    types = [function.returns.target, *(item.type.target for item in function.parameters)]
    return [found for type_ in types if type_ and (found := type_.target or type_).struct]


def read_tables(top: Table, header: Header) -> list[FunctionTable]:
    if "function_tables" not in top:
        return []
    members = (item for struct in header.methods.values() for item in struct.values())
    known = {
        _name_of(type_): type_
        for function in (*header.functions.values(), *members)
        for type_ in _pointed_at(function)
        if type_.struct in header.methods
    }
    tables = []
    for name in dict.fromkeys(top.texts("function_tables")):
        if name not in known:
            message = f"no function gives a struct of functions named {name}"
            raise top.error("function_tables", message + nearest(name, known))
        type_ = known[name]._replace(pattern=known[name].pattern.replace("const ", ""))
        functions = {
            member: function._replace(name=f"{name}_{member}")
            for member, function in header.methods[type_.struct or ""].items()
            if function.prototyped and not function.variadic
        }
        for function in functions.values():
            if function.name in header.functions:
                raise top.error("function_tables", f"the header has a use for {function.name}")
        tables.append(FunctionTable(name, type_, functions))
    return tables


def handovers(function: Function, tables: list[FunctionTable]) -> list[Handover]:
    found = []
    for table in tables:
        returned = function.returns.target
        if returned and returned.struct == table.type.struct:
            found.append(Handover(table.name, "xs_result", is_filled=False))
        for parameter in function.parameters:
            if not (target := parameter.type.target) or target.is_const:
                continue
            if (target.target or target).struct == table.type.struct:
                found.append(Handover(table.name, parameter.name, is_filled=not target.target))
    return found
