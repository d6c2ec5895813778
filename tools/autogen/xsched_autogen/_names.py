"""Checks the names and C expressions of a port description against the header."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from xsched_autogen._model import WORD, Function, Header, Piece, Type
from xsched_autogen._table import Table, nearest

_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\d[\w.]*|\w+|->|/[*/]|\s+|.""")
_OPERATORS = frozenset("+-*/%&|^~!<>=?:,.()[]") | {"->"}
_C_WORDS = frozenset(
    """sizeof struct union enum const void char short int long signed unsigned float double bool
    true false NULL size_t intptr_t uintptr_t int8_t int16_t int32_t int64_t uint8_t uint16_t
    uint32_t uint64_t INT32_MAX INT64_MAX UINT32_MAX UINT64_MAX SIZE_MAX strcmp strlen XS_ANY
    XS_EVENT_FAILED XS_EVENT_ENDED XS_EVENT_BEGUN XS_EVENT_QUEUED
    xs_event_ended xs_map_get xs_map_put""".split()  # noqa: SIM905
)


class Names:
    """What a description may mention: the header's names, and the words of its own includes."""

    def __init__(self, header: Header, wrapped: Collection[str], included: Iterable[str]) -> None:
        self.header = header
        self._wrapped = wrapped
        self._included = frozenset(included)
        self._members = {member.name for struct in header.structs.values() for member in struct}

    def symbol(self, name: str) -> str:
        return name if name in self._wrapped else self.header.renames.get(name, name)

    def function(self, table: Table, key: str, name: str) -> Function:
        symbol = self.symbol(name)
        if symbol not in self.header.functions:
            known = [*self._wrapped, *self.header.renames]
            raise table.error(key, f"the header has no function {name}{nearest(name, known)}")
        function = self.header.functions[symbol]
        if symbol not in self._wrapped or function.variadic:
            why = "it is variadic" if function.variadic else "the shim leaves it out"
            raise table.error(key, f"{name} cannot be described, since {why}")
        return function

    def matching(self, table: Table, key: str) -> list[Function]:
        """Globs may match nothing, since a header's versions differ. Plain names must exist."""
        return [item for pattern in table.texts(key) for item in self._match(table, key, pattern)]

    def _match(self, table: Table, key: str, pattern: str) -> list[Function]:
        if not _is_glob(pattern):
            return [self.function(table, key, pattern)]
        symbols = [name for name in self._wrapped if fnmatchcase(name, pattern)]
        functions = (self.header.functions[name] for name in symbols)
        return [function for function in functions if not function.variadic]

    def keyed(self, table: Table) -> Iterator[tuple[str, Function]]:
        """For a table whose keys are functions. A name wins over globs, a glob over later ones."""
        seen = set()
        for key in sorted(table.names(), key=_is_glob):
            for function in self._match(table, key, key):
                if function.name not in seen or not _is_glob(key):
                    yield key, function
                seen.add(function.name)

    def described(self, table: Table) -> Iterator[tuple[Table, Function]]:
        return ((table.table(key), function) for key, function in self.keyed(table))

    @functools.cached_property
    def arguments(self) -> set[str]:
        """The names of every function's arguments."""
        return {name for item in self.header.functions.values() for name in item.names}

    def argument_type(self, table: Table, key: str) -> Type:
        name = table.text(key)
        functions = self.header.functions.values()
        types = {str(item.type): item.type for f in functions for item in f.parameters}
        if name not in types:
            raise table.error(key, f"no function takes a {name}{nearest(name, types)}")
        return types[name]

    def handle_type(self, table: Table, key: str) -> Type:
        type_ = self.argument_type(table, key)
        if type_.kind not in ("pointer", "integer") or type_.is_array:
            raise table.error(key, f"a handle is a pointer or an integer, and {type_} is neither")
        return type_

    def device(self, table: Table, variables: dict[str, Type]) -> list[Piece]:
        """The parts of a device's key."""
        if "device" not in table:
            return []
        text = table.text("device")
        parts = re.split(r"\{([^{}]+)\}", text)
        if text in variables or any(set(part) & set("{}(") for part in parts[::2]):
            raise table.error("device", 'put C expressions in braces, as in "card:{index}"')
        pieces = []
        for position, part in enumerate(parts):
            if position % 2:
                code = self.expression(table, "device", part, variables | {"xs_text": WORD})
                pieces.append(Piece(code, is_text=False))
            elif part:
                pieces.append(Piece(part, is_text=True))
        return pieces

    def parameter(self, table: Table, key: str, function: Function, name: str) -> Type:
        for parameter in function.parameters:
            if parameter.name == name:
                return parameter.type
        hint = nearest(name, function.names)
        raise table.error(key, f"{function.name} has no argument {name}{hint}")

    def members(self, type_: Type) -> dict[str, Type]:
        return {item.name: item.type for item in self.header.structs.get(type_.struct or "", ())}

    def expression(self, table: Table, key: str, text: str, variables: dict[str, Type]) -> str:
        """The expression, calling the driver directly. It cannot reach outside its brackets."""
        tokens: list[str] = []
        brackets: list[str] = []
        current: Type | None = None  # of the name or member just read, where that is known
        for token in _TOKEN.findall(text):
            previous = next((item for item in reversed(tokens) if item != " "), "")
            if token.isspace():
                token = " "
            elif token.isidentifier() and previous in (".", "->"):
                current = self._member(table, key, current, token)
            elif token.isidentifier():
                current = variables.get(token)
                token = self._name(table, key, token, variables)
            elif token not in _OPERATORS and not re.match(r"""[0-9]|["'].""", token):
                raise table.error(key, f"{token} cannot be part of a C expression")
            elif token not in (".", "->"):
                current = None
                if token in ("(", "["):
                    brackets.append(")" if token == "(" else "]")
                elif token in (")", "]") and (not brackets or brackets.pop() != token):
                    raise table.error(key, f"its {token} closes nothing")
            tokens.append(token)
        if brackets:
            raise table.error(key, f"a {brackets[-1]} is missing")
        return "".join(tokens)

    def _member(self, table: Table, key: str, owner: Type | None, name: str) -> Type | None:
        members = self.members(owner.target or owner) if owner else {}
        known = members or self._members
        if name not in known and (members or name not in self._included):
            raise table.error(key, f"there is no member {name}{nearest(name, known)}")
        return members.get(name)

    def _name(self, table: Table, key: str, name: str, variables: dict[str, Type]) -> str:
        if name in variables:
            return name
        if self.symbol(name) in self._wrapped:
            return f"xs_real({name})"
        header = self.header
        groups = (_C_WORDS, header.constants, header.functions, header.structs, self._included)
        if any(name in group for group in groups):
            return name
        lookalikes = header.constants if name.isupper() else [*variables, *self._wrapped]
        raise table.error(key, f"there is no argument or name {name}{nearest(name, lookalikes)}")


def _is_glob(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def variables_of(function: Function) -> dict[str, Type]:
    return {parameter.name: parameter.type for parameter in function.parameters}
