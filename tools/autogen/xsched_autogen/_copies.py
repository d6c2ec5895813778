"""Works out what a held launch must copy, and refuses one whose pointers are not all described."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from xsched_autogen._model import Function, Type
from xsched_autogen._names import Names, variables_of
from xsched_autogen._table import Table, nearest

_INDEXES = "ijklmn"
_INDEX = Type("size_t @", "integer")


class Copy(NamedTuple):
    """A pointer to redirect to a copy, or with no `size` an array that was copied with its struct.

    With a `counter`, the inner copies are made for each element.
    """

    path: str
    length: str
    size: str | None
    counter: str | None
    inner: list[Copy]
    must_be_null: bool = False


def plan_copies(
    table: Table,
    function: Function,
    names: Names,
    handles: Collection[str],
    null_members: Collection[str] = (),
) -> list[Copy]:
    planner = _Planner(table, function, names, null_members)
    copies = [
        copy
        for parameter in function.parameters
        if parameter.name not in handles
        for copy in planner.visit(parameter.name, parameter.type, 0, is_parameter=True)
    ]
    planner.check()
    return copies


def _is_handle(pointer: Type, names: Names) -> bool:
    """Whether it leads to nothing that the caller could overwrite."""
    target = pointer.target
    if target is None or target.kind == "function":
        return True
    if target.kind == "void":
        return "*" not in pointer.pattern and not target.is_const
    return target.kind == "struct" and target.struct not in names.header.structs


class _Planner:
    def __init__(
        self, table: Table, function: Function, names: Names, null_members: Collection[str]
    ) -> None:
        self._null_ends = tuple(dot + name for name in null_members for dot in (".", "->"))
        self._table = table
        self._function = function
        self._names = names
        self._lengths = table.table("copy").flattened()
        self._kept = table.texts("keep")
        self._seen: list[str] = []
        self._undescribed: list[str] = []

    def visit(
        self, path: str, type_: Type, depth: int, *, is_parameter: bool = False
    ) -> list[Copy]:
        if type_.kind == "struct":
            return self._visit_members(f"{path}.", type_, depth)
        if type_.target is None:
            return []
        if type_.is_array and not is_parameter:
            count = f"sizeof {path} / sizeof *{path}"
            index, inner = self._visit_elements(path, type_.target, depth)
            return [Copy(path, count, None, index, inner)] if inner else []
        self._seen.append(path)
        if path in self._lengths and path not in self._kept:
            return [self._copy(path, type_.target, depth)]
        if path.endswith(self._null_ends):
            return [Copy(path, "0", None, None, [], must_be_null=True)]
        if path not in self._kept and not _is_handle(type_, self._names):
            self._undescribed.append(path)
        return []

    def _visit_members(self, prefix: str, struct: Type, depth: int) -> list[Copy]:
        members = self._names.members(struct).items()
        return [copy for name, type_ in members for copy in self.visit(prefix + name, type_, depth)]

    def _visit_elements(self, path: str, element: Type, depth: int) -> tuple[str, list[Copy]]:
        free = [index for index in _INDEXES if index not in self._function.names]
        if depth >= len(free):
            raise self._table.error("copy", f"{path} is nested too deeply")
        return free[depth], self.visit(f"{path}[{free[depth]}]", element, depth + 1)

    def _copy(self, path: str, target: Type, depth: int) -> Copy:
        length = self._lengths.text(path)
        size = "1" if target.kind == "void" else f"sizeof *{path}"
        if target.kind in ("struct", "function") and not self._names.members(target):
            raise self._lengths.error(path, "the header does not show what this points to")
        if length == "string":
            return Copy(path, f"strlen((const char *){path}) + 1", "1", None, [])
        if length == "1" and target.kind == "struct":
            return Copy(path, "1", size, None, self._visit_members(f"{path}->", target, depth))
        variables = dict.fromkeys(_INDEXES, _INDEX) if depth else {}
        variables |= variables_of(self._function)
        count = self._names.expression(self._lengths, path, length, variables)
        return Copy(path, count, size, *self._visit_elements(path, target, depth))

    def check(self) -> None:
        name = self._function.name
        for key, paths in (("copy", self._lengths.names()), ("keep", self._kept)):
            for path in paths:
                if path not in self._seen:
                    hint = nearest(path, self._seen)
                    raise self._table.error(key, f"{name} has no pointer {path}{hint}")
        if self._undescribed:
            path = self._undescribed[0]
            raise self._table.error(
                "",
                f'{path} is a pointer: give its length, as in copy = {{ "{path}" = "COUNT" }}, or '
                f'keep = ["{path}"] if callers must leave it valid until the command ends',
            )
