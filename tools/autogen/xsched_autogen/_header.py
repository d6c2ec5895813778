"""Parses headers into the model."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator, c_parser

from xsched_autogen._blame import blame
from xsched_autogen._errors import AutogenError
from xsched_autogen._model import NAME, Function, Header, Kind, Parameter, Type
from xsched_autogen._preprocess import Preprocessed, expand_macros, preprocess
from xsched_autogen._tools import compiler, run_tool

# Types that GCC knows without a declaration.
_BUILT_IN = {
    "char *": "__builtin_va_list",
    "long": "__int128_t, __uint128_t",
    "double": "__float128, __float80, __fp16, __bf16",
}
# These are keywords in GCC and typedefs elsewhere, and may follow `_Complex`.
_FLOAT_N = re.compile(r"(?:_Complex\s+)?\b_Float\d+x?\b")


def parse_header(paths: Sequence[Path], flags: Sequence[str]) -> Header:
    try:
        source = preprocess(paths, flags)
        reader = _Reader(source)
        for node in parse(source, paths, flags).ext:
            reader.read(node)
    except AutogenError as error:
        raise blame(error) from None
    except RecursionError:
        raise AutogenError(f"{paths[0]}: its declarations are nested too deeply") from None
    renames = {
        name: source.labels.get(target, target)
        for name, target in expand_macros(paths, flags, source.macros).items()
    }
    renames = {
        name: symbol
        for name, symbol in (source.labels | renames).items()
        if symbol in reader.functions and name != symbol
    }
    constants = frozenset({*reader.enumerators, *reader.typedefs, *source.macros})
    return Header(
        reader.functions, renames, reader.structs, constants, source.files, reader.methods
    )


def parse(source: Preprocessed, paths: Sequence[Path], flags: Sequence[str]) -> Any:
    floats = {name.split()[-1] for name in _FLOAT_N.findall(source.text)}
    prelude = "".join(f"typedef {kind} {names};" for kind, names in _BUILT_IN.items())
    prelude += "".join(f"typedef double {name};" for name in sorted(floats))
    prelude += "".join(f"typedef long {name};" for name in source.typeofs)
    text = _FLOAT_N.sub(lambda match: match[0].split()[-1], source.text)
    try:
        return c_parser.CParser().parse(f"{prelude}\n{text}", str(paths[0]))
    except (c_parser.ParseError, AssertionError) as error:
        # The compiler explains a real mistake better, and always with its line.
        check = [*compiler(), "-fsyntax-only", "-w", "-x", "c", "-std=gnu11", *flags]
        includes = [part for path in paths[:-1] for part in ("-include", str(path.absolute()))]
        run_tool([*check, *includes, str(paths[-1].absolute())], "gcc")
        raise AutogenError(f"{error}: this is an extension of C that cannot be read") from None


class _Reader:
    """Collects top-level declarations, in order, since each may use the earlier ones."""

    def __init__(self, source: Preprocessed) -> None:
        self._source = source
        self._generator: Any = c_generator.CGenerator()
        self.functions: dict[str, Function] = {}
        self.typedefs: dict[str, Any] = {}
        self.structs: dict[str, tuple[Parameter, ...]] = {}
        self.methods: dict[str, dict[str, Function]] = {}
        self.enumerators: set[str] = set()
        self._keys: dict[int, str] = {}

    def read(self, node: Any) -> None:
        has_body = isinstance(node, c_ast.FuncDef)
        declaration = node.decl if has_body else node
        if not isinstance(declaration, c_ast.Typedef | c_ast.Decl):
            return
        self._read_definitions(declaration.type)
        if isinstance(declaration, c_ast.Typedef):
            self.typedefs.setdefault(declaration.name, declaration.type)
            return
        signature = self._resolve(declaration.type)[0]
        if isinstance(signature, c_ast.FuncDecl):
            name = self._source.labels.get(declaration.name, declaration.name)
            inline = has_body or "static" in declaration.storage
            inline |= name in self.functions and self.functions[name].inline
            self.functions[name] = self._function(name, signature)._replace(inline=inline)

    def _read_definitions(self, node: Any) -> None:
        while hasattr(node, "type"):
            node = node.type
        if isinstance(node, c_ast.Enum) and node.values:
            self.enumerators.update(item.name for item in node.values.enumerators)
        elif isinstance(node, c_ast.Struct | c_ast.Union) and node.decls is not None:
            self.structs[self._key(node)] = tuple(self._members(node))
            if methods := {function.name: function for function in self._methods(node)}:
                self.methods[self._key(node)] = methods

    def _methods(self, struct: Any) -> Iterable[Function]:
        for member in struct.decls:
            if not isinstance(member, c_ast.Decl) or not member.name:
                continue
            pointer = self._resolve(member.type)[0]
            if isinstance(pointer, c_ast.PtrDecl):
                signature = self._resolve(pointer.type)[0]
                if isinstance(signature, c_ast.FuncDecl):
                    yield self._function(member.name, signature)

    def _members(self, struct: Any) -> Iterable[Parameter]:
        for member in struct.decls:
            if not isinstance(member, c_ast.Decl):
                continue
            self._read_definitions(member.type)
            if member.name:
                yield Parameter(member.name, self._type(member.type))
            elif getattr(member.type, "decls", None):
                yield from self._members(member.type)

    def _key(self, struct: Any) -> str:
        name: str | None = struct.name
        return name or self._keys.setdefault(id(struct), f"<unnamed {len(self._keys)}>")

    def _function(self, name: str, signature: Any) -> Function:
        listed = signature.args.params if signature.args else []
        typed = [item for item in listed if isinstance(item, c_ast.Decl | c_ast.Typename)]
        taken = {item.name for item in typed}
        parameters = []
        for position, item in enumerate(typed, start=1):
            made_up = f"arg{position}" + "_" * (f"arg{position}" in taken)
            parameters.append(Parameter(item.name or made_up, self._passed(item.type)))
        return Function(
            name,
            returns=self._type(_unqualified(signature.type)),
            parameters=tuple(item for item in parameters if item.type.kind != "void"),
            variadic=any(isinstance(item, c_ast.EllipsisParam) for item in listed),
            prototyped=bool(typed),
        )

    def _passed(self, node: Any) -> Type:
        """A parameter's type as the callee gets it: arrays and functions become pointers."""
        if isinstance(node, c_ast.ArrayDecl):
            return self._type(c_ast.PtrDecl([], node.type))
        if isinstance(self._resolve(node)[0], c_ast.FuncDecl):
            return self._type(c_ast.PtrDecl([], node))
        is_array = isinstance(self._resolve(node)[0], c_ast.ArrayDecl)
        return self._type(node if is_array else _unqualified(node))

    def _resolve(self, node: Any) -> tuple[Any, bool]:
        """Follows typedefs, and says whether any step was const."""
        is_const = False
        while True:
            is_const |= "const" in getattr(node, "quals", ())
            names = getattr(node.type, "names", []) if isinstance(node, c_ast.TypeDecl) else []
            if len(names) != 1 or names[0] not in self.typedefs:
                return node, is_const
            node = self.typedefs[names[0]]

    def _type(self, node: Any) -> Type:
        pattern = self._pattern(node)
        resolved, is_const = self._resolve(node)
        if isinstance(resolved, c_ast.PtrDecl):
            return Type(pattern, "pointer", self._type(resolved.type), is_const)
        if isinstance(resolved, c_ast.ArrayDecl):
            element = self._type(resolved.type)
            element = element._replace(is_const=element.is_const or is_const)
            return Type(pattern, "pointer", element, element.is_const, is_array=True)
        if isinstance(resolved, c_ast.FuncDecl):
            return Type(pattern, "function")
        base = getattr(resolved, "type", resolved)
        if isinstance(base, c_ast.Struct | c_ast.Union):
            return Type(pattern, "struct", None, is_const, self._key(base))
        names = set(getattr(base, "names", ()))
        kind: Kind = "float" if names & {"float", "double"} else "integer"
        return Type(pattern, "void" if "void" in names else kind, None, is_const)

    def _pattern(self, node: Any) -> str:
        text: str = self._generator.visit(c_ast.Typedef(NAME, [], [], _named(node)))
        text = re.sub(r"xs_typeof_\d+_", lambda match: self._source.typeofs[match[0]], text)
        # Generated code includes <stdbool.h>, and may be compiled as C++.
        return re.sub(r"\b_Bool\b", "bool", text).strip()


def _named(node: Any) -> Any:
    """A copy of a declarator, declaring the placeholder, with no struct's body spelled out."""
    node = copy.copy(node)
    if not isinstance(node, c_ast.TypeDecl):
        node.type = _named(node.type)
        return node
    node.declname = NAME
    if isinstance(node.type, c_ast.Struct | c_ast.Union | c_ast.Enum):
        keyword = type(node.type).__name__.lower()
        node.type = c_ast.IdentifierType([keyword, node.type.name or "{...}"])
    return node


def _unqualified(node: Any) -> Any:
    """`const int` as `int`: the same to a caller, and a value that can be stored."""
    if getattr(node, "quals", None):
        node = copy.copy(node)
        node.quals = []
    return node
