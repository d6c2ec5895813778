"""Takes from a header the declarations that cffi needs for some of its names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator

from xsched_autogen._errors import AutogenError
from xsched_autogen._header import parse
from xsched_autogen._preprocess import expand, preprocess

_KNOWN_TO_CFFI = re.compile(r"u?int(\d+|ptr)_t|size_t")
_CAST = re.compile(r"\(\s*[A-Za-z_]\w*\s*\)")
_TAGGED = c_ast.Struct | c_ast.Union | c_ast.Enum


def declarations(header: Path, names: Sequence[str], flags: Sequence[str]) -> str:
    source = preprocess([header], flags)
    nodes = [node for node in parse(source, [header], flags).ext if hasattr(node, "type")]
    declaring: dict[str, list[int]] = {}
    for position, node in enumerate(nodes):
        for name in _names_declared(node):
            declaring.setdefault(name, []).append(position)
    constants = [name for name in names if name not in declaring]
    if missing := [name for name in constants if name not in source.macros]:
        raise AutogenError(f"{header} does not declare {missing[0]}")

    texts: dict[int, str] = {}
    wanted = set(names)
    while wanted:
        name = wanted.pop()
        if _KNOWN_TO_CFFI.fullmatch(name):
            continue
        for position in set(declaring.get(name, ())) - texts.keys():
            texts[position] = _text(nodes[position], nodes)
            wanted.update(re.findall(r"\w+", texts[position]))
    values = expand([header], flags, constants)
    enums = [f"enum {{ {name} = {_CAST.sub('', values[name])} }}" for name in constants]
    return "".join(f"{text};\n" for text in (*map(texts.get, sorted(texts)), *enums))


def _names_declared(node: Any) -> Iterator[str]:
    inner = _innermost(node)
    if node.name:
        yield node.name
    if isinstance(inner, c_ast.Enum) and inner.values:
        yield from (item.name for item in inner.values.enumerators)
    if _has_body(inner) and inner.name not in (None, node.name):
        yield inner.name


def _innermost(node: Any) -> Any:
    while hasattr(node, "type"):
        node = node.type
    return node


def _has_body(node: Any) -> bool:
    return isinstance(node, _TAGGED) and bool(node.children())


def _text(node: Any, nodes: list[Any]) -> str:
    """A pointer to a struct that the header never shows is a handle, and becomes an integer."""
    inner = _innermost(node)
    is_pointer = isinstance(node, c_ast.Typedef) and isinstance(node.type, c_ast.PtrDecl)
    if is_pointer and isinstance(inner, c_ast.Struct):
        structs = filter(_has_body, map(_innermost, nodes))
        if all(struct.name != inner.name for struct in structs):
            return f"typedef uintptr_t {node.name}"
    return str(c_generator.CGenerator().visit(node))
