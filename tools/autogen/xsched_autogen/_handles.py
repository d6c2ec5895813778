"""Finds which of a function's parameters name a queue or a context."""

from __future__ import annotations

import re
from typing import NamedTuple

from xsched_autogen._model import Function, Parameter, Type
from xsched_autogen._names import Names, variables_of
from xsched_autogen._table import Table

_PLAIN_TYPE = re.compile(r"(?:(?:un)?signed|void|char|short|int|long|u?int\w+_t|s?size_t|[ *@])+")


def _identity(type_: Type) -> str:
    if type_.target and type_.target.struct:
        return f"{type_.target.struct} *"
    return type_.pattern.replace("const ", "")


class Handle(NamedTuple):
    """A kind of handle. A type such as `int` does not tell, so then the name must agree too."""

    type: Type
    name: str

    def among(self, function: Function) -> list[str]:
        typed = [item.name for item in function.parameters if self._fits(item.type)]
        if not _PLAIN_TYPE.fullmatch(_identity(self.type)):
            return typed
        return [name for name in typed if name == self.name]

    def _fits(self, type_: Type) -> bool:
        return _identity(type_) == _identity(self.type)


def named_handle(type_: Type, user: Function | None) -> Handle:
    """A kind of handle that nothing creates. `user` is a function that takes it."""
    parameters = user.parameters if user else ()
    names = [item.name for item in parameters if _identity(item.type) == _identity(type_)]
    return Handle(type_, names[0] if names else "")


def created_handle(
    table: Table, create: Function, user: Function | None, names: Names
) -> tuple[str, Handle]:
    """Where `create` leaves its handle, and what kind it is. `user` is a function that takes it."""
    places = {
        f"*{parameter.name}": parameter.type.target
        for parameter in create.parameters
        if parameter.type.target and not parameter.type.target.is_const
    }
    places["result"] = create.returns

    def takers(place: str) -> list[Parameter]:
        parameters = user.parameters if user else ()
        return [item for item in parameters if _identity(item.type) == _identity(places[place])]

    if "handle" in table:
        place = table.text("handle").replace(" ", "")
        if place != "result":
            names.parameter(table, "handle", create, place.lstrip("*"))
            place = f"*{place.lstrip('*')}"
        found = [place] if place in places else []
    else:
        found = [place for place in places if takers(place)]
        # A status has the same type as an integer handle.
        found = [place for place in found if place != "result"] or found
    if len(found) != 1 or places[found[0]].kind in ("void", "function", "float"):
        cure = 'say handle = "*NAME" for an argument that it fills, or handle = "result"'
        raise table.error("handle", f"cannot tell where {create.name} leaves the handle: {cure}")
    own = variables_of(create)
    candidates = [item.name for item in takers(found[0])]
    candidates.sort(key=lambda name: (name != found[0][1:], name in own))
    return found[0], Handle(places[found[0]], candidates[0] if candidates else found[0][1:])
